"""Deciding which tracklets are the same person."""

import numpy as np

from remove_diffusers.tracking.tracklets import Tracklet, colour_distance, is_clear, median_colours

_MIN_DURATION = 0.3  # seconds; a shorter track is a false detection
_COLOUR_TOLERANCE = 0.2  # RGB distance, with channels from 0 to 1
_WALKING_PACE = 0.7  # crop sides a second


def join_tracklets(tracklets: list[Tracklet], fps: float, length: int) -> list[Tracklet]:
    """One tracklet for each person, the largest over the clip first."""
    people: list[Tracklet] = []
    appearances: list[np.ndarray] = []
    for tracklet in sorted(tracklets, key=_total_area, reverse=True):
        colours = median_colours(tracklet)
        costs = [
            colour_distance(colours, theirs) / _COLOUR_TOLERANCE
            + _position_cost(tracklet, person, fps)
            for person, theirs in zip(people, appearances, strict=True)
        ]
        if costs and min(costs) < 2:
            match = int(np.argmin(costs))
            people[match] = dict(sorted((tracklet | people[match]).items()))
        else:
            people.append(tracklet)
            appearances.append(colours)
    shortest = min(_MIN_DURATION * fps, length / 2)
    people = sorted((p for p in people if len(p) >= shortest), key=_total_area, reverse=True)
    # A generated body may never be clear, so the largest stays in any case.
    return people[:1] + [person for person in people[1:] if is_clear(person.values())]


def _total_area(tracklet: Tracklet) -> float:
    return sum(int(s.mask.sum()) * s.crop.side**2 for s in tracklet.values())


def _position_cost(tracklet: Tracklet, person: Tracklet, fps: float) -> float:
    """How unlikely the step between two tracklets is, up to 1; infinite if both show at once."""
    if len(tracklet.keys() & person.keys()) > max(1, 0.2 * min(len(tracklet), fps)):
        return np.inf
    ours, theirs = min(
        ((end, index) for end in (min(tracklet), max(tracklet)) for index in person),
        key=lambda pair: abs(pair[0] - pair[1]),
    )
    a, b = tracklet[ours].next_crop, person[theirs].next_crop
    distance = np.hypot(a.x - b.x, a.y - b.y) / b.side + abs(np.log(a.side / b.side))
    return min(1.0, distance / (0.5 + _WALKING_PACE * min(1.0, abs(ours - theirs) / fps)))
