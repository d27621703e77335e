"""Undoing swaps of left and right, and flips of front and back.

Either shows as a jump when it starts and another when it ends, while a real turn or a real
crossing of the legs is continuous. So the cheapest path through each frame's possible labellings
is the true one.
"""

from collections.abc import Sequence
from itertools import product

import torch
from torch import Tensor

from remove_diffusers.body.skeleton import other_side
from remove_diffusers.motion.prior.network import KEY_NAMES, LIMB_KEYS

_LEG = ("knee", "ankle", "ball", "heel", "toe")
_ARM = ("elbow", "wrist", "hand", "index", "pinky", "thumb")
# A flip exchanges every pair, and mirrors the body along the view or not at all.
_MIRRORS = {"x": (-1, 1, 1), "z": (1, 1, -1)}
_UNSEEN_STEP = 0.04  # metres that a hidden joint is taken to move
_SWITCH = 0.05  # metres of movement that a change of labelling must save,
_SURGE = 45.0  # and more where frames are far apart, in m/s²
_RELABEL_COST = 0.4  # metres a second, for each swap that a labelling assumes
_STRAIN_COST = 15.0  # metres a second, for each metre by which a bone is too long or short


def resolve_swaps(
    points: Tensor, names: Sequence[str], fps: float, views: str, foreshortened: bool = False
) -> tuple[Tensor, Tensor]:
    """For points (T, n, 3) from between the hips, NaN where missing: the labels of each frame.

    `views` names the axes along which a camera may have looked. In `foreshortened` points a
    short bone is no fault. Returns the index (T, n) of the point that each name should have, and
    signs (T, 1, 3).
    """
    orders, signs, relabelled = _labellings(names, views)
    judged = [names.index(name) for name in KEY_NAMES[:LIMB_KEYS]]
    frames = points[:, judged].isfinite().any(-1).any(-1).nonzero()[:, 0]
    if len(frames) < 2:
        return orders[0].repeat(len(points), 1), signs[0].repeat(len(points), 1, 1)

    choices = points[frames][:, orders[:, judged]].float() * signs  # (t, labellings, 12, 3)
    # A limb that hangs from the wrong hip or shoulder also has the wrong length.
    bones = (choices[:, :, [2, 3, 8, 9]] - choices[:, :, [0, 1, 6, 7]]).norm(dim=-1)
    excess = bones - bones[:, 0].nanmedian(0).values
    strain = (excess if foreshortened else excess.abs()).sub(0.03).clamp(min=0).nansum(-1)
    label_cost = (_RELABEL_COST * relabelled + _STRAIN_COST * strain) / fps

    # Mid-turn, switching to the mirror image looks like rest. Charge it the nearby speed.
    speeds = choices.diff(dim=0).norm(dim=-1).nan_to_num(_UNSEEN_STEP)
    speeds = torch.cat([speeds[:1], speeds, speeds[-1:]])
    speeds = speeds[:-2].minimum(speeds[2:])

    staying = torch.eye(len(orders), dtype=torch.bool)
    cost, steps = label_cost[0], []
    for t, seconds in enumerate((frames.diff() / fps).tolist()):
        moves = (choices[t + 1, :, None] - choices[t]).norm(dim=-1).nan_to_num(_UNSEEN_STEP)
        switch = moves.maximum(speeds[t, :, None]).sum(-1) + _SWITCH + _SURGE * seconds**2
        cost, best = (cost + moves.sum(-1).where(staying, switch) + label_cost[t + 1, :, None]).min(
            1
        )
        steps.append(best)
    path = [int(cost.argmin())]
    for best in reversed(steps):
        path.append(int(best[path[-1]]))
    labelling = torch.zeros(len(points), dtype=torch.long)
    labelling[frames] = torch.tensor(path[::-1])
    return orders[labelling], signs[labelling]


def _labellings(names: Sequence[str], views: str) -> tuple[Tensor, Tensor, Tensor]:
    """Each labelling's order (R, n) and signs (R, 1, 3), and how many faults it assumes (R,)."""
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
