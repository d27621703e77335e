"""Which runs of frames the model draws: all of a long video, or those around its faults."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from remove_diffusers.backbones import Backbone

OVERLAP_LATENTS = 2  # after the first frame's own, that a window shares with the one before
CONTEXT_SECONDS = 0.25  # of sound video on each side of a fault


@dataclass(frozen=True)
class Window:
    start: int
    stop: int
    overlap: int = 0  # its first frames that the window before has drawn

    def __len__(self) -> int:
        return self.stop - self.start

    @property
    def frames(self) -> slice:
        return slice(self.start, self.stop)


def cover(span: slice, longest: int, backbone: Backbone) -> list[Window]:
    """The fewest windows of at most `longest` frames that cover `span`, of about one length."""
    count, step = span.stop - span.start, backbone.temporal_stride
    if count <= longest:
        return [Window(span.start, span.stop)]
    overlap = 1 + step * min(OVERLAP_LATENTS, (longest - 1) // (3 * step))
    windows = math.ceil((count - overlap) / (longest - overlap))
    length = backbone.pad_frames(math.ceil((count - overlap) / windows) + overlap)
    starts = range(span.start, span.stop - overlap, length - overlap)
    return [Window(at, min(at + length, span.stop), overlap * (at > span.start)) for at in starts]


def around(
    broken: np.ndarray, shots: Sequence[slice], fps: float, longest: int, backbone: Backbone
) -> list[Window]:
    """Windows that cover the `broken` frames, bool (T,), with sound ones on each side."""
    context, windows = max(1, round(CONTEXT_SECONDS * fps)), list[Window]()
    for shot in shots:
        numbers = shot.start + np.flatnonzero(broken[shot])
        for run in np.split(numbers, 1 + np.flatnonzero(np.diff(numbers) > 2 * context)):
            done = windows[-1].stop if windows else 0
            if not len(run) or run[-1] < done:
                continue
            start = max(shot.start, int(run[0]) - context)
            count = min(shot.stop, int(run[-1]) + 1 + context) - start
            if 1 < count <= longest:  # Real frames make better padding than a held one.
                count = min(backbone.pad_frames(count), shot.stop - shot.start)
                start = min(start, shot.stop - count)
            first, *others = cover(slice(start, start + count), longest, backbone)
            windows += [replace(first, overlap=max(0, done - start)), *others]
    return windows
