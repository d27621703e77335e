"""Where a video's shots begin, and which part of each is picture and not black bars."""

from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np
from scenedetect import AdaptiveDetector, FrameTimecode

from remove_diffusers import progress
from remove_diffusers.camera import Box
from remove_diffusers.video import Video

_SMALL, _THUMBNAIL = (96, 64), (24, 16)
_GLITCH = 0.4  # seconds; a picture that comes back within this was never cut away from
_RETURNED = 0.5  # of the change at a cut
_SAME_PLACE = 0.8  # correlation of two pictures; only their light or colour differs
_BLACK = 24  # the brightest level of a bar
_BAR_NOISE, _BAR_STEP = 3, 4  # levels: within a bar, and from it to the picture
_THINNEST_BAR = 0.01  # of the picture


@dataclass(frozen=True)
class Cut:
    """One shot, before anything is recovered from it."""

    frames: slice
    picture: Box | None = None  # what lies between black bars, if it has any


def find_shots(video: Video) -> list[Cut]:
    """The stretches between hard cuts. A flash or a glitch of a few frames is no cut."""
    detector = AdaptiveDetector(min_scene_len=0)
    thumbnails, rows, columns = (list[np.ndarray]() for _ in range(3))
    found = []
    for index, frame in enumerate(progress.track(video, "Finding shots", len(video))):
        small = cv2.resize(cv2.resize(frame, (4 * _SMALL[0], 4 * _SMALL[1])), _SMALL, None, 0, 0, 3)
        found += detector.process_frame(FrameTimecode(index, float(video.fps)), small)
        thumbnails.append(cv2.resize(small, _THUMBNAIL, interpolation=cv2.INTER_AREA))
        for levels, lines in ((rows, frame), (columns, frame.swapaxes(0, 1))):
            across = np.sort(lines[:, :: max(1, lines.shape[1] // 32), 1], axis=1)
            levels.append(across[:, [across.shape[1] // 2, -1]])

    reach, starts = max(3, round(_GLITCH * video.fps)), [0]
    for cut in (time.frame_num for time in found):
        if starts[-1] + reach <= cut <= len(video) - reach and _lasts(thumbnails, cut, reach):
            starts.append(cut)
    cuts = []
    for frames in (slice(*ends) for ends in pairwise([*starts, len(video)])):
        (left, right), (top, bottom) = (_between_bars(x[frames]) for x in (columns, rows))
        whole = (right - left, bottom - top) == video.size
        cuts.append(Cut(frames, None if whole else (left, top, right, bottom)))
    return cuts


def _lasts(thumbnails: list[np.ndarray], cut: int, reach: int) -> bool:
    """Whether no frame soon after `cut` looks like one shortly before it."""
    before, after = (
        np.array(thumbnails[start : start + reach], np.float32).reshape(reach, -1)
        for start in (cut - reach, cut)
    )
    changes = np.abs(before[:, None] - after).mean(axis=-1)
    greys = [np.float32(thumbnails[frame]).mean(axis=-1) for frame in (cut - 1, cut)]
    # Bars and vignettes agree across any cut, so it is the pictures' detail that is compared.
    one, other = ((grey - cv2.blur(grey, (5, 5)))[4:-4, 5:-5] for grey in greys)
    likeness = (one * other).sum() / max(np.sqrt((one**2).sum() * (other**2).sum()), 1e-6)
    return bool(changes.min() > _RETURNED * changes[-1, 0] and likeness < _SAME_PLACE)


def _between_bars(levels: list[np.ndarray]) -> tuple[int, int]:
    """The first and last line of picture, from each frame's median and brightest levels (N, 2).

    Unlike a dark stage, bars come in pairs and end at a straight edge.
    """
    median, brightest = np.mean(levels, axis=0).T
    count = len(median)

    def bar(way: int) -> tuple[int, bool]:
        level = median[::way][0]
        lit = (median[::way] > level + _BAR_NOISE) | (brightest[::way] > level + _BLACK)
        width = int(lit.argmax()) if lit.any() and level < _BLACK else 0
        inner = median[::way][width : width + 4]
        edge = width + int((inner - level > (inner[-1] - level) / 2).argmax())
        sharp = inner[-1] > level + _BAR_STEP and width > _THINNEST_BAR * count
        return (edge, True) if sharp else (width, False)

    (first, first_sharp), (last, last_sharp) = bar(1), bar(-1)
    if abs(median[0] - median[-1]) > _BAR_NOISE / 2:
        return 0, count
    slack = 2 + _THINNEST_BAR * count
    if first_sharp and last_sharp and abs(first - last) <= slack:
        return first, count - last
    if (first_sharp and first <= last + slack) or (last_sharp and last <= first + slack):
        width = min(first, last)  # the other one runs on into a dark picture
        return width, count - width
    return 0, count
