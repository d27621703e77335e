"""Jobs: calls of the pipeline whose inputs and results are files."""

from remove_diffusers.jobs.job import Job, read_jobs
from remove_diffusers.jobs.running import run_job

__all__ = ["Job", "read_jobs", "run_job"]
