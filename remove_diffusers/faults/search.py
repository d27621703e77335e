"""One pass over a video that looks for each person's faults."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import torch

from remove_diffusers import progress
from remove_diffusers.errors import InputError
from remove_diffusers.faults import settings
from remove_diffusers.faults.breaks import BreakFinder
from remove_diffusers.faults.fault import LIMBS, Fault
from remove_diffusers.faults.slides import SlideFinder
from remove_diffusers.faults.spans import Span, Spans, check_spans
from remove_diffusers.faults.steps import Person, Step, Stepper
from remove_diffusers.faults.stretches import StretchFinder
from remove_diffusers.faults.sudden import sudden_faults
from remove_diffusers.series import bridged, spans
from remove_diffusers.tracking import Tracking
from remove_diffusers.video import Video


def find_faults(
    video: Video,
    tracking: Tracking,
    people: Sequence[int] | None = None,
    mark: Spans = (),
    keep: Spans = (),
) -> list[Fault]:
    """The faults of these people, by default everyone, and what we cannot judge, in order of time.

    Each `mark` span is a fault too. Nothing that reaches into a `keep` span is listed.
    """
    marked, kept = check_spans(mark, keep, video.duration)
    if people:
        marked = [x._replace(person=people[0]) if x.person is None else x for x in marked]
    indices = [i for i in range(len(tracking.people)) if people is None or i in people]
    for span in marked:
        _check_in_view(span, tracking, len(video))
        if (span.person or 0) not in indices:
            raise InputError(f"Person {span.person or 0} is marked, but is not the subject.")
    searches = [_Search(Person(tracking, index)) for index in indices]
    if searches and video.fps >= settings.SLOWEST_RATE:
        frames = progress.track(video, "Looking for faults", len(video))
        for frame, (before, after) in enumerate(pairwise(frames), 1):
            for search in searches:
                if search.person.followed[frame - 1 : frame + 1].all():
                    search.update(search.stepper.step(frame, before, after))
    faults = (fault for search in searches for fault in search.finish(marked, kept))
    return sorted(faults, key=lambda fault: (fault.start, fault.person))


def _check_in_view(span: Span, tracking: Tracking, length: int) -> None:
    start, stop = span.frames(tracking.fps, length)
    person = span.person or 0
    if (
        person >= len(tracking.people)
        or not tracking.people[person].seen[max(0, start - 1) : stop + 1].any()
    ):
        raise InputError(f"Person {person} is not in view from {span.start:g} to {span.end:g} s.")


def _as_doubt(fault: Fault) -> Fault:
    return replace(fault, site=None, slide=None)


class _Search:
    def __init__(self, person: Person) -> None:
        self.person, self.stepper = person, Stepper(person)
        self._breaks = BreakFinder(person)
        self._stretches, self._slides = StretchFinder(person), SlideFinder(person)
        self._cuts: list[int] = []

    def update(self, step: Step) -> None:
        for finder in (self._breaks, self._stretches, self._slides):
            finder.update(step)
        if step.is_cut:
            self._cuts.append(step.frame)

    def finish(self, mark: list[Span], keep: list[Span]) -> list[Fault]:
        person = self.person
        found = sudden_faults(self._breaks.finish(), person, self._cuts)
        found += self._slides.finish() + self._stretches.finish()
        found = [fault if self._is_framed(fault) else _as_doubt(fault) for fault in found]
        found += self._unseen()

        faults = [fault for part in ("body", *LIMBS) for fault in self._marked(mark, part)]
        # A broken frame misleads the later searches, so the first sure fault of a span stands.
        for fault in sorted(found, key=lambda fault: not fault.sure):
            taken = [(other.start - 1, other.stop + 1) for other in faults if other.sure]
            across_cut = any(fault.start <= cut <= fault.stop for cut in self._cuts)
            if not across_cut and not any(fault.overlaps(*span) for span in taken):
                faults.append(fault)
        return [fault for fault in faults if not any(self._spares(span, fault) for span in keep)]

    def _unseen(self) -> list[Fault]:
        """Where the tracker loses the person or only guesses, as it does at a body that melts."""
        person, doubts = self.person, []
        unclear = person.followed & (~person.seen | (person.clarity < settings.UNCLEAR_BODY))
        for start, stop in spans(bridged(torch.from_numpy(unclear), settings.ONE_GAP * person.fps)):
            lost = ~person.seen[start:stop]
            if lost.any() or unclear[start:stop].sum() >= settings.UNCLEAR_TIME * person.fps:
                kind = "gap" if lost.mean() > 0.5 else "unclear"
                doubts.append(person.doubt(kind, "body", start, stop))
        return doubts

    def _is_framed(self, fault: Fault) -> bool:
        """Whether the frames that would mend it show a body clearly."""
        ends = (max(0, fault.start - 1), min(fault.stop, len(self.person.seen) - 1))
        return all(map(self.person.is_clear, ends))

    def _marked(self, mark: list[Span], part: str) -> list[Fault]:
        person, faults = self.person, []
        marked = torch.zeros(len(person.seen), dtype=torch.bool)
        for span in mark:
            if (span.person or 0, span.part) == (person.index, part):
                marked[slice(*self._frames(span))] = True
        for start, stop in spans(marked):
            spots = None if part == "body" else person.limb_spots(part, start - 1, stop + 1)
            faults.append(person.fault("marked", part, start, stop, spots))
        return faults

    def _spares(self, keep: Span, fault: Fault) -> bool:
        theirs = keep.person in (None, fault.person) and keep.part in ("body", fault.part)
        return theirs and fault.overlaps(*self._frames(keep))

    def _frames(self, span: Span) -> tuple[int, int]:
        return span.frames(self.person.fps, len(self.person.seen))
