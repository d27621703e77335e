"""Costly steps whose results are kept on disk, so that a stopped run does not repeat them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from remove_diffusers import storage

_saved: ContextVar[tuple[Path, bool] | None] = ContextVar("saved_steps", default=None)


@contextmanager
def saving_steps(folder: Path, write: bool = True) -> Iterator[None]:
    """Keep each `resumable` step of this block, on this thread, in `folder`."""
    token = _saved.set((folder, write))
    try:
        yield
    finally:
        _saved.reset(token)


def resumable[Value](name: str, kind: type[Value], compute: Callable[[], Value]) -> Value:
    """`compute()`, unless this run has saved its result. A name is used once in a run."""
    if (saved := _saved.get()) is None:
        return compute()
    folder, write = saved
    if (path := folder / f"{name}.safetensors").exists():
        return storage.load(kind, path)
    value = compute()
    if write:
        storage.save(value, path)
    return value
