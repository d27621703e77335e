"""How long work reports its progress and its time, whichever interface is listening."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

Listener = Callable[[str, int, int], None]
"""Called with a task's description, the units done and their total. Raising cancels the work."""

_listener: ContextVar[Listener | None] = ContextVar("progress_listener", default=None)
_receiver: ContextVar[Callable[[Any], None] | None] = ContextVar("progress_receiver", default=None)
_muting = threading.RLock()  # overlapping threads would restore each other's muted stream


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Send the progress of all work in this block, on this thread, to `listener`."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def report(description: str, done: int, total: int) -> None:
    if listener := _listener.get():
        listener(description, done, total)


def track[Item](items: Iterable[Item], description: str, total: int) -> Iterator[Item]:
    """Yield `items`, reporting each as one unit of `total`."""
    report(description, 0, total)
    for done, item in enumerate(items, 1):
        yield item
        report(description, done, total)


@contextmanager
def receiving(receiver: Callable[[Any], None]) -> Iterator[None]:
    """Give `receiver` what the work in this block, on this thread, finishes before it returns."""
    token = _receiver.set(receiver)
    try:
        yield
    finally:
        _receiver.reset(token)


def offer(result: Any) -> None:
    if receiver := _receiver.get():
        receiver(result)


@contextmanager
def muted_stderr() -> Iterator[None]:
    """Drop what is written to standard error, as native libraries do when they start."""
    with _muting, Path(os.devnull).open("wb") as nowhere:
        stderr = os.dup(2)
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)


class Timings(dict[str, float]):
    """Wall seconds by step."""

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self[name] = round(self.get(name, 0.0) + time.perf_counter() - start, 4)
