"""Fingers and wrists from hand landmarks. Hands that were not seen rest."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from remove_diffusers.body.skeleton import FINGERS, SIDES, resting_fingers
from remove_diffusers.motion.fitting import rig, terms
from remove_diffusers.motion.fitting.solver import Term, Window
from remove_diffusers.series import fill_gaps, retime, smooth

_FIRST_LANDMARK = {"thumb": 1, "index": 5, "middle": 9, "ring": 13, "pinky": 17}
_CHAINS = [[0, *range(_FIRST_LANDMARK[name], _FIRST_LANDMARK[name] + 4)] for name in FINGERS]
_KNUCKLES = [_FIRST_LANDMARK["index"], _FIRST_LANDMARK["pinky"]]
_MEMORY = 0.25  # seconds for which one detection of a hand counts
_PALM_LENGTH, _KNUCKLE_ERROR = 0.09, 0.015  # metres
_SLACK = 0.15  # radians of bend that the landmarks of a straight finger show
# The axis about which each left finger closes in the T-pose, and each joint's furthest bend.
_CLOSING = torch.tensor([[0.0, 0, -1]] * 4 + [[0.5, 0.8, -0.3]])[:, None]
_MAX_BEND = torch.tensor([[1.5, 1.8, 1.2]] * 4 + [[0.0, 0.9, 1.2]])


def _filled_and_smoothed(values: Tensor, fps: float) -> tuple[Tensor, Tensor]:
    """Values (T, 2, ...) with NaN filled and smoothed, and (T, 2) how far to trust them."""
    seen = values.flatten(2).isfinite().all(-1)
    trust = smooth(seen.float(), _MEMORY * fps) * max(
        1, fps / 4
    )  # full at four detections a second
    return smooth(fill_gaps(values, seen), 0.08 * fps), trust.clamp(max=1)


def finger_rotations(hands: Tensor, fps: float) -> Tensor:
    """Axis-angle rotations (T, 30, 3) from a track's `hands`."""
    bones = normalize(hands[:, :, _CHAINS].diff(dim=-2), dim=-1)
    bends = (bones[..., :-1, :] * bones[..., 1:, :]).sum(-1).clamp(-1, 1).acos()
    bends, trust = _filled_and_smoothed(bends, fps)
    mirror = torch.tensor([[1.0, 1, 1], [1, -1, -1]])[:, None, None]
    seen = (bends - _SLACK).clamp(min=0).minimum(_MAX_BEND)[..., None] * _CLOSING * mirror
    resting = resting_fingers().view(seen.shape[1:])
    return resting.lerp(seen, trust[..., None, None, None]).flatten(1, 3)


def wrist_term(hands: Tensor, fps: float, rate: float, view: Tensor) -> Term:
    """The knuckles lie from the wrists as seen. `view` (T, 3, 3) is at `rate`, `hands` at `fps`."""
    smoothed = _filled_and_smoothed(hands[:, :, _KNUCKLES] - hands[:, :, :1], fps)
    knuckles, trust = (retime(values, fps, rate) for values in smoothed)
    whiten = (terms.frame_weight(rate) * trust / _KNUCKLE_ERROR)[..., None, None, None].double()
    sides = [
        terms.posture(
            rig.points(f"{side}_index {side}_pinky"),
            rig.points(f"{side}_wrist"),
            _PALM_LENGTH * normalize(knuckles[:, i], dim=-1) @ view,
            whiten[:, i] * view[:, None],
        )
        for i, side in enumerate(SIDES)
        if trust[:, i].any()
    ]

    def term(window: Window) -> None:
        for side in sides:
            side(window)

    return term
