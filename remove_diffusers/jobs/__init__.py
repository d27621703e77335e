"""Jobs: calls of the pipeline whose inputs and results are files."""

from remove_diffusers.jobs.fixing import fix_with_model
from remove_diffusers.jobs.job import Job, read_jobs
from remove_diffusers.jobs.running import run_job

__all__ = ["Job", "fix_with_model", "read_jobs", "run_job"]
