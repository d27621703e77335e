"""The one owner of output folders: it claims, writes, resumes and replaces a run's files."""

from remove_diffusers.results.fingerprints import file_stamps, fingerprint
from remove_diffusers.results.folder import Results, claim, is_mid_run
from remove_diffusers.results.resuming import resumable, saving_steps

__all__ = [
    "Results",
    "claim",
    "file_stamps",
    "fingerprint",
    "is_mid_run",
    "resumable",
    "saving_steps",
]
