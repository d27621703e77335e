"""`mend_video` and `fix_video`: a clip with its faults mended, by no video model."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from remove_diffusers import progress
from remove_diffusers.errors import InputError
from remove_diffusers.faults import Spans, check_spans, find_faults, listed, spans_within
from remove_diffusers.files import PathLike, refuse_overwrite
from remove_diffusers.motion import recover_motion
from remove_diffusers.motion.fitting.result import check_duration
from remove_diffusers.motion.recover import check_subject
from remove_diffusers.reposing.reposer import Frame, Reposer
from remove_diffusers.scene import find_shots
from remove_diffusers.tracking import LandmarkModels, track_people
from remove_diffusers.video import Video, VideoSource, VideoWriter, read_video

_RED, _GREEN = (235, 60, 50), (60, 200, 90)


@dataclass(frozen=True, eq=False)
class MendedVideo:
    """Get one from `mend_video`. Its frames are made as they are read."""

    source: Video
    people: int  # the most in one shot
    _shots: list[tuple[int, Reposer]]  # each with its first frame

    def __iter__(self) -> Iterator[Frame]:
        frames = chain.from_iterable(reposer.frames() for _, reposer in self._shots)
        return progress.track(frames, "Re-posing", len(self.source))

    @property
    def report(self) -> dict[str, Any]:
        """The "people", "repairs" and "unsure". A repair is not "mended" if beyond re-posing."""
        report: dict[str, Any] = {"people": self.people, "repairs": [], "unsure": []}
        for start, reposer in self._shots:
            for fault in reposer.faults:
                moved = replace(fault, start=fault.start + start, stop=fault.stop + start)
                mended = {"mended": reposer.can_mend(fault)} if fault.sure else {}
                for key, items in listed([moved], self.source.fps).items():
                    report[key] += [item | mended for item in items]
        return report

    def write(
        self, out: PathLike, compare: PathLike | None = None, redrawn: Video | None = None
    ) -> None:
        """With the source's sound. `compare` is a second file: before and after, side by side.

        `redrawn` is a model's version of the mended frames, to write in their place.
        """
        frames = iter(self)
        if redrawn is not None:
            frames = (x._replace(after=new) for x, new in zip(frames, redrawn, strict=True))
        writers = fixed_writers(self.source, out, compare, generated=redrawn is not None)
        with ExitStack() as stack:
            fixed, *both = map(stack.enter_context, writers)
            for frame in frames:
                fixed.write([frame.after])
                for writer in both:
                    writer.write([side_by_side(*frame)])


def mend_video(
    video: VideoSource,
    mark: Spans = (),
    keep: Spans = (),
    models: LandmarkModels | None = None,
    subject: int | None = None,
) -> MendedVideo:
    """Find the faults in each shot of `video`, and repair the motion of those who have any.

    `mark` spans are mended whatever is found there, and `keep` spans are left alone; see `Span`.
    With a `subject` (0 is the largest in each shot), nobody else is touched.
    """
    source, models = read_video(video, exact=True), models or LandmarkModels()
    check_duration(source.duration)
    spans = check_spans(mark, keep, source.duration)
    shots, most = [], 0
    for cut in find_shots(source):
        clip = source[cut.frames]
        tracking = track_people(clip, models)
        mark, keep = (spans_within(x, cut.frames, source.fps, len(source)) for x in spans)
        faults = find_faults(clip, tracking, None if subject is None else [subject], mark, keep)
        bridged = {fault.person for fault in faults if fault.sure and fault.slide is None}
        motions = {
            person: recover_motion(clip, True, person, tracking=tracking, faults=faults).motion
            for person in bridged
        }
        shots.append((cut.frames.start, Reposer(clip, faults, motions)))
        most = max(most, len(tracking.people))
    if subject is not None:
        check_subject(subject, most, source.name)
    return MendedVideo(source, most, shots)


def fix_video(
    video: VideoSource,
    out: PathLike,
    mark: Spans = (),
    keep: Spans = (),
    compare: PathLike | None = None,
    models: LandmarkModels | None = None,
    subject: int | None = None,
) -> dict[str, Any]:
    """`mend_video` and its `write`, with the paths checked first. Returns the report."""
    source = read_video(video, exact=True)
    fixed_writers(source, out, compare)
    mended = mend_video(source, mark, keep, models, subject)
    mended.write(out, compare)
    return mended.report


def fixed_writers(
    source: Video, out: PathLike, compare: PathLike | None, generated: bool = False
) -> list[VideoWriter]:
    """Not yet opened, so making them only checks the paths."""
    paths = [out] if compare is None else [out, compare]
    refuse_overwrite(paths, [source.name])
    if len({Path(path).resolve() for path in paths}) < len(paths):
        raise InputError(f"The fixed video and the comparison cannot both be {out}.")
    return [VideoWriter.like(source, path, generated) for path in paths]


def side_by_side(before: np.ndarray, after: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Two frames (H, W, 3) as one, with the outline of `mask` (H, W) drawn on each."""
    outlines, _ = cv2.findContours(
        mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    width = max(1, round(len(before) / 360))
    halves = (
        cv2.drawContours(frame.copy(), outlines, -1, colour, width, cv2.LINE_AA)
        for frame, colour in ((before, _RED), (after, _GREEN))
    )
    return np.hstack(list(halves))
