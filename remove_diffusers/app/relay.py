"""Blocking work as a stream of updates, which is what ZeroGPU passes between its processes."""

import threading
from collections.abc import Callable, Generator
from concurrent.futures import CancelledError
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from remove_diffusers import progress
from remove_diffusers.errors import InputError

Update = dict[str, Any]
"""What a job has made, by name. `progress` is (description, done, total)."""
Updates = Generator[Update, None, None]
Emit = Callable[..., None]
"""Takes an update's entries as keyword arguments."""

_PULSE = 0.2  # seconds between updates when nothing happens, so that a cancel is noticed


def relayed(work: Callable[[Emit], None]) -> Updates:
    """Run `work` on a thread, and yield all that is new since the last yield.

    Closing the iterator stops the work at its next report, and returns when it has stopped. An
    `InputError` arrives as `error`, because ZeroGPU would drop its message.
    """
    news: SimpleQueue[Update] = SimpleQueue()
    closed = threading.Event()

    def emit(**update: Any) -> None:
        if closed.is_set():
            raise CancelledError
        news.put(update)

    def run() -> None:
        ending: Update = {"ended": None}
        try:
            with progress.listening(lambda *report: emit(progress=report)):
                work(emit)
        except InputError as error:
            ending["error"] = str(error)
        except Exception as error:
            ending["ended"] = error
        news.put(ending)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        update: Update = {}
        while "ended" not in update:
            yield update
            update = {}
            with suppress(Empty):
                update |= news.get(timeout=_PULSE)
                while True:
                    update |= news.get_nowait()
        failure = update.pop("ended")
        yield update
        if failure:
            raise failure
    finally:
        closed.set()
        thread.join()
