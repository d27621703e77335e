"""Writing files so that none is ever half there, and none replaces an input."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from remove_diffusers.errors import InputError

PathLike = str | os.PathLike[str]


@contextmanager
def atomic_path(target: PathLike) -> Iterator[Path]:
    """A scratch path with the target's name, moved into place when the block succeeds.

    The block may make a file there, or a folder if the target does not exist yet.
    """
    target = Path(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=target.parent) as scratch:
        partial = Path(scratch, target.name)
        yield partial
        partial.replace(target)


def refuse_overwrite(outputs: Iterable[PathLike], inputs: Iterable[object]) -> None:
    """Raise if an output is one of the inputs, under any name. Inputs need not all be paths."""
    sources = [Path(item) for item in inputs if isinstance(item, str | os.PathLike)]
    for output in map(Path, outputs):
        if output.exists() and any(path.exists() and path.samefile(output) for path in sources):
            raise InputError(f"{output} is an input and would be overwritten; choose another --out")


def cache_dir() -> Path:
    """Where downloads are kept: $REMOVE_DIFFUSERS_CACHE, or the user's cache folder."""
    default = platformdirs.user_cache_dir("remove-diffusers")
    return Path(os.environ.get("REMOVE_DIFFUSERS_CACHE", default))
