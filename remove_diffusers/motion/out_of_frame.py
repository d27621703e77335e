"""A standing pose for the half of a body that stays hidden or out of the picture.

The lifter alone predicts the mean of all possible poses there, which is a crouch.
"""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import normalize

from remove_diffusers.body.skeleton import SIDES
from remove_diffusers.motion.prior.network import KEY_NAMES, Prediction
from remove_diffusers.motion.resampled_track import ResampledTrack
from remove_diffusers.series import fill_gaps, smooth
from remove_diffusers.tracking import LANDMARK

_MIN_CONFIDENCE = 0.2  # visibility times heat; legs under a gown have about 0.1
# Metres outwards, up and forwards from between the hips.
_LEGS = {"knee": (0.1, -0.41, 0.02), "ankle": (0.1, -0.83, 0), "ball": (0.12, -0.88, 0.14)}
_TOP = {
    "shoulder": (0.175, 0.48, 0),
    "elbow": (0.22, 0.21, -0.02),
    "wrist": (0.23, 0.01, 0.12),
    "hand": (0.23, -0.05, 0.17),
    "nape": (0, 0.54, 0),
    "skull": (0, 0.62, 0.02),
}


def standing_where_hidden(
    prediction: Prediction, view: Tensor, observed: ResampledTrack, fps: float
) -> Prediction:
    """`view` (T, 3, 3) rotates world axes into the prediction's."""
    confidence = observed.visibility * observed.heat

    def hidden(*parts: str) -> Tensor:
        landmarks = [LANDMARK[f"{side}_{part}"] for side in SIDES for part in parts]
        unseen = fill_gaps(
            (confidence[:, landmarks].amax(1) < _MIN_CONFIDENCE).float(), observed.seen
        )
        return (2 * smooth(unseen, 0.4 * fps) - 1).clamp(min=0)[:, None]

    joints, spread = prediction.joints @ view, prediction.spread.clone()
    left = normalize(smooth(joints[:, 0] - joints[:, 1], 0.1 * fps) * torch.tensor([1, 0, 1]))
    up = torch.tensor([0.0, 1, 0]).expand_as(left)
    axes = torch.stack([left, up, left.cross(up, dim=-1)], dim=1)
    no_legs, no_top = hidden("knee", "ankle"), hidden("shoulder", "elbow")
    for key, name in enumerate(KEY_NAMES):
        side, _, part = name.rpartition("_")
        for places, share in ((_LEGS, no_legs), (_TOP, no_top)):
            if part in places:
                mirror = torch.tensor([-1.0 if side == "right" else 1.0, 1, 1])
                joints[:, key] = joints[:, key].lerp(
                    mirror * torch.tensor(places[part]) @ axes, share
                )
                spread[:, key] = spread[:, key].lerp(torch.tensor(0.03), share)
    planted = prediction.planted.lerp(torch.tensor(-8.0), no_legs)
    return replace(prediction, joints=joints @ view.mT, spread=spread, planted=planted)
