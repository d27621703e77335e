"""Spans of time that a user marks as broken, or wants left alone."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from remove_diffusers.errors import InputError
from remove_diffusers.faults import settings
from remove_diffusers.faults.fault import LIMBS

_SECONDS = r"(\d{1,9}\.?\d{0,9}|\.\d{1,9})"


class Span(NamedTuple):
    """Seconds. With no `person`, a marked span is the subject's and a kept span everyone's."""

    start: float
    end: float
    person: int | None = None
    part: str = "body"  # or a limb, such as "left leg"

    @classmethod
    def of(cls, span: str | Sequence[Any]) -> "Span":
        """From a tuple, or from text such as "1.2-1.5", "1.2-1.5@1" or "1.2-1.5:left-leg"."""
        if not isinstance(span, str):
            return cls(*span)
        match = re.fullmatch(rf"{_SECONDS}-{_SECONDS}(?:@(\d{{1,3}}))?(?::(.+))?", span.strip())
        if not match:
            raise InputError(f"{span!r} is no span; give seconds from and to, as in 1.2-1.5")
        start, end, person, part = match.groups()
        number = None if person is None else int(person)
        return cls(float(start), float(end), number, (part or "body").replace("-", " "))

    def frames(self, fps: float, length: int) -> tuple[int, int]:
        """The start and stop of at least one frame."""
        start = min(round(self.start * fps), length - 1)
        return start, max(round(min(self.end * fps, length)), start + 1)


Spans = Sequence[str | Sequence[Any]]
"""Each is a `Span`, or what `Span.of` takes."""


def check_spans(mark: Spans, keep: Spans, duration: float) -> tuple[list[Span], list[Span]]:
    marked, kept = ([Span.of(span) for span in spans] for spans in (mark, keep))
    for start, end, person, part in marked + kept:
        if not 0 <= start < min(end, duration) or (person or 0) < 0:
            raise InputError(
                f"The span {start:g} to {end:g} s must run forwards from within the video's "
                f"{duration:.2f} s, and people are numbered from 0."
            )
        if part not in ("body", *LIMBS):
            raise InputError(f"There is no part {part!r}; choose among {', '.join(LIMBS)}.")
    for span in marked:
        if min(span.end, duration) - span.start > settings.LONGEST_MARK:
            raise InputError(
                f"The span {span.start:g} to {span.end:g} s is too long to fill from the frames "
                f"around it; mark at most {settings.LONGEST_MARK:g} s."
            )
        for other in kept:
            same = other.person in (None, span.person or 0) and other.part in ("body", span.part)
            if same and span.start < other.end and other.start < span.end:
                raise InputError(f"The span {span.start:g} to {span.end:g} s is marked and kept.")
    return marked, kept


def spans_within(spans: Sequence[Span], frames: slice, fps: float, length: int) -> list[Span]:
    """The parts of `spans` in these frames of a video, in seconds from the first of them."""
    parts = []
    for span in spans:
        start, stop = span.frames(fps, length)
        start, stop = max(start, frames.start), min(stop, frames.stop)
        if start < stop:
            begin, end = ((frame - frames.start) / fps for frame in (start, stop))
            parts.append(span._replace(start=begin, end=end))
    return parts
