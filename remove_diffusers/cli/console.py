"""What the commands share: progress bars, the closing summary and argument types."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import Progress, TaskID

from remove_diffusers import progress
from remove_diffusers.errors import InputError

# Without markup, a file name with brackets stays text.
output = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
errors = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


@contextmanager
def progress_bars() -> Iterator[None]:
    """Draw a bar for each task that reports progress, when a terminal is watching."""
    if not errors.is_terminal:  # The libraries' own bars would litter a log.
        os.environ.setdefault("TQDM_DISABLE", "1")
    bars = Progress(console=errors, transient=True, disable=not errors.is_terminal)
    tasks: dict[str, TaskID] = {}

    def draw(description: str, done: int, total: int) -> None:
        if description not in tasks:
            bars.start()
            tasks[description] = bars.add_task(description)
        bars.update(tasks[description], completed=done, total=total)

    try:
        with progress.listening(draw):
            yield
    finally:
        if tasks:
            bars.stop()


@contextmanager
def reporting_errors() -> Iterator[None]:
    """End with one line, and no traceback, on an error that the user can act on."""
    try:
        yield
    except (InputError, OSError) as error:
        errors.print("error:", *str(error).split())
        sys.exit(1)


def summarise(written: Iterable[Path]) -> None:
    output.print("Wrote:")
    for path in written:
        output.print(f"  {path}")


def parse_size(text: str | None) -> tuple[int, int] | None:
    """(width, height) from `1280x704`."""
    if text is None:
        return None
    if match := re.fullmatch(r"([1-9]\d{0,8})[xX]([1-9]\d{0,8})", text):
        return int(match[1]), int(match[2])
    raise InputError(f"--size is {text!r}; give the width and height in pixels, as in 1280x704")
