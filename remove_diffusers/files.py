"""Writing files so that none is ever half there, and none replaces an input."""

import os
import platform
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import platformdirs
import psutil
from safetensors import SafetensorError

from remove_diffusers.errors import InputError

PathLike = str | os.PathLike[str]
SCRATCH_PREFIX = ".partial-"


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A folder in `parent` for files that are being written. It is removed after the block."""
    parent.mkdir(parents=True, exist_ok=True)
    prefix = f"{SCRATCH_PREFIX}{platform.node()}-"
    _remove_abandoned(parent.absolute(), prefix)
    with tempfile.TemporaryDirectory(prefix=f"{prefix}{os.getpid()}-", dir=parent) as scratch:
        try:
            yield Path(scratch)
        except SafetensorError as error:  # what safetensors raises when the disk is full
            raise OSError(f"cannot write in {parent}: {error}") from error


@cache
def _remove_abandoned(parent: Path, prefix: str) -> None:
    for folder in parent.glob(f"{prefix}*"):
        pid = folder.name.removeprefix(prefix).partition("-")[0]
        if pid.isdigit() and not psutil.pid_exists(int(pid)):
            shutil.rmtree(folder, ignore_errors=True)


def use_default_modes(scratch: Path) -> None:
    """safetensors writes files that only their owner can read; give them the umask's mode."""
    with (scratch / ".mode").open("w") as probe:
        mode = os.fstat(probe.fileno()).st_mode
    (scratch / ".mode").unlink()
    for path in scratch.rglob("*.safetensors"):
        path.chmod(mode)


@contextmanager
def atomic_path(target: PathLike) -> Iterator[Path]:
    """A scratch path with the target's name, moved into place when the block succeeds.

    The block may make a file there, or a folder if the target is missing or an empty folder.
    """
    target = Path(target).absolute()
    with scratch_folder(target.parent) as scratch:
        yield (partial := scratch / target.name)
        use_default_modes(scratch)
        if partial.is_dir() and target.is_dir():
            target.rmdir()  # Windows cannot replace a folder
        partial.replace(target)


def refuse_overwrite(outputs: Iterable[PathLike], inputs: Iterable[object]) -> None:
    """Raise if an output is one of the inputs, under any name. Inputs need not all be paths."""
    inputs = list(inputs)
    for output in map(Path, outputs):
        if is_one_of(output, inputs):
            raise InputError(f"{output} is an input and would be overwritten; choose another --out")


def is_one_of(path: Path, inputs: Iterable[object]) -> bool:
    sources = (Path(item) for item in inputs if isinstance(item, str | os.PathLike))
    return path.exists() and any(source.exists() and source.samefile(path) for source in sources)


def cache_dir() -> Path:
    """Where downloads and compiled kernels are kept: $REMOVE_DIFFUSERS_CACHE, or the user's."""
    default = platformdirs.user_cache_dir("remove-diffusers")
    return Path(os.environ.get("REMOVE_DIFFUSERS_CACHE", default))
