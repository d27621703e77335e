"""Output folders that a later run goes on in."""

from pathlib import Path

from remove_diffusers.errors import InputError


def claim_folder(folder: Path, mark: str) -> None:
    """Make `folder/mark`. Refuse a folder that holds files but no such mark of an earlier run."""
    if folder.exists() and any(folder.iterdir()) and not (folder / mark).is_dir():
        raise InputError(
            f"{folder} holds other files, which could be overwritten; use a new folder"
        )
    (folder / mark).mkdir(parents=True, exist_ok=True)
