"""Telling runs and files apart."""

import hashlib
import json
from pathlib import Path
from typing import Any

from remove_diffusers.files import PathLike


def fingerprint(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:24]


def file_stamps(source: PathLike | None) -> list[tuple[str, int, int]]:
    """Name, size and time of a file, or of each file in a folder; none if it is not a path."""
    paths = [Path(source), *Path(source).rglob("[!.]*")] if source else []
    files = sorted(path for path in paths if path.is_file())
    return [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]


def digest(path: Path) -> str | None:
    """The SHA-256 of a file's content, which survives copying; None if it is not a file."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
