"""Undoing swaps of left and right, and flips of front and back.

Either shows as a jump when it starts and another when it ends, while a real turn or a real
crossing of the legs is continuous. So the cheapest path through each frame's possible readings
is the true one.
"""

from collections.abc import Sequence
from itertools import product

import torch
from torch import Tensor

from remove_diffusers.body.skeleton import other_side

_LEG = ("knee", "ankle", "ball", "heel", "toe")
_ARM = ("elbow", "wrist", "hand", "index", "pinky", "thumb")
_JUDGED = ("hip", "knee", "ankle", "shoulder", "elbow", "wrist")
# A flip exchanges every pair, and mirrors the body along the view or not at all.
_MIRRORS = {"x": (-1, 1, 1), "z": (1, 1, -1)}
_UNSEEN_STEP = 0.04  # metres that a hidden joint is taken to move
_SWITCH = 0.05  # metres of movement that a change of reading must save,
_SWITCH_A_SECOND = 1.5  # and more where frames are far apart or the body is quick
_DOUBT_A_SECOND = 0.4  # what it costs to go on overruling the input


def untangle(points: Tensor, names: Sequence[str], fps: float, views: str) -> tuple[Tensor, Tensor]:
    """For points (T, n, 3) from between the hips, NaN where missing: how to read each frame.

    `views` names the axes along which a camera may have looked. Returns the index (T, n) of the point that
    each name should have, and signs (T, 1, 3).
    """
    orders, signs, overruled = _readings(names, views)
    judged = [i for i, name in enumerate(names) if name.rpartition("_")[2] in _JUDGED]
    frames = points[:, judged].isfinite().any(-1).any(-1).nonzero()[:, 0]
    if len(frames) < 2:
        return orders[0].expand(len(points), -1), signs[0].expand(len(points), 1, 3)

    choices = points[frames][:, orders[:, judged]].float() * signs  # (t, readings, 12, 3)
    different = 1 - torch.eye(len(orders))
    cost, steps = torch.zeros(len(orders)), []
    for before, after, seconds in zip(choices, choices[1:], frames.diff() / fps, strict=False):
        moves = (after[:, None] - before).norm(dim=-1).nan_to_num(_UNSEEN_STEP).sum(-1)
        switch = (_SWITCH + _SWITCH_A_SECOND * seconds + 0.3 * moves.min()) * different
        cost, best = (cost + moves + switch + _DOUBT_A_SECOND / fps * overruled).min(1)
        steps.append(best)
    path = [int((cost + _DOUBT_A_SECOND / fps * overruled).argmin())]
    for best in reversed(steps):
        path.append(int(best[path[-1]]))
    reading = torch.zeros(len(points), dtype=torch.long)
    reading[frames] = torch.tensor(path[::-1])
    return orders[reading], signs[reading]


def _readings(names: Sequence[str], views: str) -> tuple[Tensor, Tensor, Tensor]:
    """Each reading's order (R, n) and signs (R, 1, 3), and how many faults it supposes (R,)."""
    orders, signs, faults = [], [], []
    flips = (None, (1, 1, 1), *(_MIRRORS[axis] for axis in views))
    for flip, legs, arms in product(flips, (False, True), (False, True)):
        parts = _LEG * legs + _ARM * arms
        exchanged = [(name.rpartition("_")[2] in parts) != bool(flip) for name in names]
        orders.append(
            [names.index(other_side(n) if x else n) for n, x in zip(names, exchanged, strict=True)]
        )
        signs.append([flip or (1, 1, 1)])
        faults.append(bool(flip) + legs + arms)
    return torch.tensor(orders), torch.tensor(signs), torch.tensor(faults)
