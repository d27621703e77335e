"""Deciding which trails are the same person."""

import numpy as np

from remove_diffusers.tracking.following import Trail, colour_distance, usual_colours

_SHORTEST = 0.3  # seconds; anything seen for less is taken for a mistake
_SAME_COLOURS = 0.2
_WALKING_PACE = 0.7  # crop sides a second


def join_trails(trails: list[Trail], fps: float, length: int) -> list[Trail]:
    """One trail for each person, the largest over the clip first."""
    people: list[Trail] = []
    looks: list[np.ndarray] = []
    for trail in sorted(trails, key=_prominence, reverse=True):
        colours = usual_colours(trail)
        costs = [
            colour_distance(colours, theirs) / _SAME_COLOURS + _leap(trail, person, fps)
            for person, theirs in zip(people, looks, strict=True)
        ]
        if costs and min(costs) < 2:
            match = int(np.argmin(costs))
            people[match] = dict(sorted((trail | people[match]).items()))
        else:
            people.append(trail)
            looks.append(colours)
    shortest = min(_SHORTEST * fps, length / 2)
    return sorted((p for p in people if len(p) >= shortest), key=_prominence, reverse=True)


def _prominence(trail: Trail) -> float:
    return sum(int(s.mask.sum()) * s.crop.side**2 for s in trail.values())


def _leap(trail: Trail, person: Trail, fps: float) -> float:
    """How unlikely the step between two trails is, up to 1; infinite if both show at once."""
    if len(trail.keys() & person.keys()) > max(1, 0.2 * min(len(trail), fps)):
        return np.inf
    ours, theirs = min(
        ((end, index) for end in (min(trail), max(trail)) for index in person),
        key=lambda pair: abs(pair[0] - pair[1]),
    )
    a, b = trail[ours].next_crop, person[theirs].next_crop
    distance = np.hypot(a.x - b.x, a.y - b.y) / b.side + abs(np.log(a.side / b.side))
    return min(1.0, distance / (0.5 + _WALKING_PACE * min(1.0, abs(ours - theirs) / fps)))
