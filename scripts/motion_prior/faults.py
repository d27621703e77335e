"""What video models and trackers do to motion, dealt out at random."""

import math
from collections.abc import Sequence

import torch
from chance import sometimes, span, span_phase, uniform
from torch import Tensor

from remove_diffusers.body.skeleton import SIDES, other_side

_LEG, _ARM = ("knee", "ankle", "ball", "toe", "heel"), ("elbow", "wrist", "hand", "index")


def limb_masks(names: Sequence[str]) -> Tensor:
    """(4, n) bool: the left and right leg, then the arms, each without its hip or shoulder."""
    return torch.tensor(
        [
            [name in [f"{side}_{part}" for part in limb] for name in names]
            for limb in (_LEG, _ARM)
            for side in SIDES
        ]
    )


def distort(points: Tensor, names: Sequence[str], share: Tensor) -> Tensor:
    """Stretch, swap, flip and displace points (..., T, B, n, 3), seen along z from their middle.

    `share` (B,) is each clip's chance of each fault. Leading axes get the same faults.
    """
    batch, count = len(share), len(names)
    limbs, other = limb_masks(names), [names.index(other_side(name)) for name in names]
    bases = torch.tensor(
        [names.index(f"{s}_{part}") for part in ("hip", "shoulder") for s in SIDES]
    )
    for _ in range(3):
        limb = torch.randint(4, (batch,))
        swell = (math.pi * span_phase(6, 60, batch).clamp(0, 1)).sin() ** 2
        growth = swell * uniform(-0.4, 0.4, batch) * (torch.rand(batch) < share)
        base = points[..., torch.arange(batch), bases[limb], :][..., None, :]
        points = points + (growth[..., None] * limbs[limb])[..., None] * (points - base)
    # Most swaps and flips are undone before a network sees them, so few are dealt here.
    for _ in range(2):
        pair = limbs.view(2, 2, count).any(1)[torch.randint(2, (batch,))]
        swapped = span(0.3 * share, 1, 20, batch)[..., None] & pair
        points = points[..., other, :].where(swapped[..., None], points)
    for _ in range(2):
        depth = torch.where(sometimes(0.8, batch, 1, 1), torch.tensor([1, 1, -1]), 1)
        flipped = span(0.1 * share, 1, 20, batch)[..., None, None]
        points = (points[..., other, :] * depth).where(flipped, points)
    for _ in range(8):
        one = torch.eye(count, dtype=torch.bool)[torch.randint(count, (batch,))]
        part = one.where(sometimes(0.8, batch, 1), limbs[torch.randint(4, (batch,))])
        jump = torch.randn(batch, 1, 3) * uniform(0.05, 0.35, batch, 1, 1)
        points = points + (span(share, 1, 4, batch)[..., None] & part)[..., None] * jump
    return points


def hidden_limbs(names: Sequence[str], share: Tensor) -> Tensor:
    """(T, B, n) bool."""
    batch, limbs = len(share), limb_masks(names)
    spans = [
        span(share, 2, 40, batch)[..., None] & limbs[torch.randint(4, (batch,))] for _ in range(3)
    ]
    return torch.stack(spans).any(0)


def lost_frames(share: Tensor) -> Tensor:
    """(T, B) bool; never the first frame."""
    lost = span(share, 1, 10, len(share)) | span(share / 2, 2, 30, len(share))
    lost[0] = False
    return lost
