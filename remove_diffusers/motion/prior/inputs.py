"""The two networks' input features, in training and in use. Batch axes follow the time axis."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from remove_diffusers.motion.prior.network import FOOT_KEYS, FPS, KEY, KEY_NAMES, LIMB_KEYS
from remove_diffusers.series import fill_gaps, smooth

CUE_NAMES = (
    *KEY_NAMES[:LIMB_KEYS],
    *("left_toe", "right_toe", "left_index", "right_index"),
    *("left_heel", "right_heel", "left_ear", "right_ear", "nose"),
)
"""The lifter's input landmarks, "cues". The first sixteen match the first sixteen keys."""


def middle(joints: Tensor, part: str) -> Tensor:
    """(..., 1, k): between the left and right `part` of keys or cues (..., n, k)."""
    left = KEY[f"left_{part}"]
    return joints[..., left : left + 2, :].mean(-2, keepdim=True)


def body_size(joints: Tensor) -> Tensor:
    """(...,): the length of shin, thigh and torso in keys (..., n, 3)."""
    legs = joints[..., :6, :].unflatten(-2, (3, 2)).diff(dim=-3).norm(dim=-1).sum(-2).mean(-1)
    return legs + (middle(joints, "shoulder") - middle(joints, "hip"))[..., 0, :].norm(dim=-1)


def view_frames(ahead: Tensor) -> Tensor:
    """(..., 3, 3) into the axes of a camera that has turned, without rolling, to `ahead`."""
    z = normalize(ahead, dim=-1)
    x = normalize(torch.stack([z[..., 2], torch.zeros_like(z[..., 0]), -z[..., 0]], -1), dim=-1)
    return torch.stack([x, z.cross(x, dim=-1), z], -2)


def _change(values: Tensor) -> Tensor:
    return values.diff(dim=0, append=values[-1:]) * FPS


@dataclass(frozen=True, eq=False)
class LifterInput:
    features: Tensor  # (T, ..., F)
    guess: Tensor  # (T, ..., 19, 3) from between the hips, in the view's axes
    view: Tensor  # (T, ..., 3, 3) from the rays' axes to those of a camera aimed at the person


def lifter_input(
    rays: Tensor,
    points_3d: Tensor,
    visibility: Tensor,
    rate: Tensor,
    camera_velocity: Tensor | float = 0,
) -> LifterInput:
    """From cues at 30 fps with their gaps filled, where `visibility` (T, ..., 21) is 0.

    `rays` (T, ..., 21, 3) are their directions, `points_3d` is the tracker's 3D estimate,
    and `rate` (...,) is the frame rate at which they were really seen.
    `camera_velocity` (T, ..., 1, 3) is in m/s, in the rays' axes.
    """
    rays = normalize(rays, dim=-1)
    hips = middle(rays, "hip")
    view = view_frames(smooth(hips[..., 0, :], 4))
    seen = rays @ view.mT
    flat = seen[..., :2] / seen[..., 2:].clamp(min=0.1)
    flat, points_3d = flat - middle(flat, "hip"), points_3d - middle(points_3d, "hip")

    weight = visibility[..., None] + 0.02

    def extent(points: Tensor) -> Tensor:
        centre = (weight * points).sum(-2, keepdim=True) / weight.sum(-2, keepdim=True)
        return (weight * (points - centre) ** 2).sum((-1, -2)).add(1e-9).log() / 2

    log_distance = (extent(points_3d[..., :2]) - extent(flat))[..., None]
    distance = smooth(log_distance, 10).exp()
    flat = (flat * distance[..., None]).clamp(-2, 2)
    carried = ((torch.zeros_like(hips) + camera_velocity) @ view.mT)[..., 0, :]
    across = (_change(hips) @ view.mT)[..., 0, :2] * distance + carried[..., :2]
    features = [
        3 * flat.flatten(-2),
        3 * points_3d.flatten(-2),
        _change(flat).flatten(-2).asinh(),
        2 * visibility - 1,
        across.asinh(),
        (_change(smooth(log_distance, 2)) + carried[..., 2:] / distance).asinh(),
        2 / distance.clamp(min=0.5),
        3 * view[..., 2, 1:2],
        (rate / FPS).clamp(max=1).log()[..., None].expand_as(distance),
    ]
    cues = torch.cat([flat, points_3d[..., 2:]], -1)
    torso = [middle(cues, "hip"), middle(cues, "shoulder"), cues[..., -3:-1, :].mean(-2, True)]
    return LifterInput(torch.cat(features, -1), torch.cat([cues[..., :16, :], *torso], -2), view)


@dataclass(frozen=True, eq=False)
class RepairerInput:
    features: Tensor  # (T, ..., F)
    guess: Tensor  # (T, ..., 19, 3) from `path`
    path: Tensor  # (T, ..., 1, 3) a smooth line through the hips


def repairer_input(joints: Tensor, known: Tensor) -> RepairerInput:
    """From keys (T, ..., 19, 3) at 30 fps on the usual body, Y up, and which are `known`."""
    hips = middle(fill_gaps(joints[..., :2, :], known[..., :2]), "hip")
    filled = fill_gaps(joints - hips, known) + hips
    path = smooth(hips, 6)
    floor = filled[..., FOOT_KEYS, 1].amin(-1).quantile(0.25, dim=0)
    guess = filled - path
    features = [
        3 * guess.flatten(-2),
        _change(filled).flatten(-2).asinh(),
        (0.1 * _change(_change(filled))).norm(dim=-1).log1p(),
        2 * known.float() - 1,
        _change(path)[..., 0, :].asinh(),
        (10 * (filled[..., FOOT_KEYS, 1] - floor[..., None])).asinh(),
    ]
    return RepairerInput(torch.cat(features, -1), guess, path)
