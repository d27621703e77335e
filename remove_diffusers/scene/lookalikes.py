"""Finding a thing again where a person's mask has swallowed it, by its colour and its size."""

from collections.abc import Iterator

import cv2
import numpy as np

from remove_diffusers.background import PeopleMasks
from remove_diffusers.scene.sightings import Look, Sighting, small
from remove_diffusers.video import Video

_MOST_LOOKS = 2
_SIZES = (0.75, 1.3)  # a match's thickness over the thing's
_STEADY = 0.8  # of a path's sightings
_COMMON = 6  # times the thing's area; a colour that covers more of the people is that of clothes
_ALIKE = 40  # levels between the colours of one thing


def common_looks(paths: list[list[Sighting]], shortest: float) -> list[Look]:
    """The looks that most sightings share, if any do.

    A look may be a knee's or a frill's, unless it once shows apart from everyone, or holds
    throughout a path of at least `shortest` sightings.
    """
    sure: list[Look] = []
    for path in paths:
        lasts = sum(each.look is not None for each in path) >= max(shortest, _STEADY * len(path))
        sure += [each.look for each in path if each.look and (lasts or not each.touching)]
    sure, common = sure[:: len(sure) // 50 + 1], list[Look]()
    every = (each.look for path in paths for each in path if each.look)
    looks = [look for look in every if any(_alike(look, other) for other in sure)]
    while looks and len(common) < _MOST_LOOKS:
        groups = ([x for x in looks if _alike(x, look)] for look in looks[:: len(looks) // 50 + 1])
        if len(group := max(groups, key=len)) < 2:
            break
        colour = np.median([each.colour for each in group], axis=0)
        common.append(Look(colour, float(np.median([each.thickness for each in group]))))
        looks = [each for each in looks if each not in group]
    return common


def _alike(one: Look, other: Look) -> bool:
    same_size = _SIZES[0] < one.thickness / other.thickness < _SIZES[1]
    return same_size and np.abs(one.colour - other.colour).max() < _ALIKE


def find_lookalikes(video: Video, looks: list[Look], people: PeopleMasks) -> Iterator[Sighting]:
    """In order of frames: each patch that has one of `looks` and overlaps a person's mask."""
    video = small(video)
    for index, frame in enumerate(video if looks else ()):
        mask = people(index, video.size).numpy()
        for look in looks:
            matches = look.matches(frame)
            if np.count_nonzero(matches[mask]) > _COMMON * np.pi * look.thickness**2:
                continue
            depths = cv2.distanceTransform(matches, cv2.DIST_L2, 3)
            cores = (depths > _SIZES[0] * look.thickness).view(np.uint8)
            for core in cv2.findContours(cores, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]:
                # Only what a disc of its thickness fits in, so a shoe that touches it is left out.
                patch = cv2.drawContours(np.zeros_like(cores), [core], 0, 1, cv2.FILLED)
                if depths[patch > 0].max() < _SIZES[1] * look.thickness:
                    for x, y in core[:, 0].tolist():
                        cv2.circle(patch, (x, y), round(depths[y, x]), 1, cv2.FILLED)
                    if (mask & (patch > 0)).any():
                        yield Sighting.of(index, patch, touching=True)
