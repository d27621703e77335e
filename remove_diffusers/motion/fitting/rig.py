"""The skeleton that is fitted: marked points, the angles that move them, and bone lengths."""

import torch
from torch import Tensor

from remove_diffusers.body import rest_offsets
from remove_diffusers.body.skeleton import BODY_JOINTS, JOINT, JOINT_NAMES, PARENTS, SIDES

Vector = tuple[float, float, float]


def _both_sides(table: dict) -> list[tuple[str, str, int]]:
    """(full name, the table's key, -1 on the right) for keys in which `*` stands for a side."""
    return [
        (key.replace("*", side), key, sign)
        for key in table
        for side, sign in zip(SIDES if "*" in key else SIDES[:1], (1, -1), strict=False)
    ]


# Points fixed to a joint, in metres on the 1.70 m body's left side. `nape`, `skull`, `hand` and
# `ball` are where a capture puts the neck, head, hand and foot, which differs from rig to rig.
# `ear` is where the tracker puts it on drawn heads, which is the cheekbone.
_ATTACHED: dict[str, tuple[str, Vector]] = {
    "nape": ("spine3", (0, 0.16, 0.03)),
    "skull": ("neck", (0, 0.08, 0.025)),
    "nose": ("head", (0, 0.011, 0.11)),
    "*_eye": ("head", (0.031, 0.041, 0.089)),
    "*_ear": ("head", (0.053, 0.029, 0.028)),
    "*_hand": ("*_wrist", (0.08, 0, 0)),
    "*_index": ("*_wrist", (0.09, 0, 0.022)),
    "*_pinky": ("*_wrist", (0.08, 0, -0.028)),
    "*_heel": ("*_ankle", (0, -0.045, -0.04)),
    "*_ball": ("*_ankle", (0.013, -0.05, 0.143)),
    "*_toe": ("*_foot", (-0.01, -0.005, 0.045)),
}
# A joint's rotation vector about one axis: its lowest, resting and highest value in radians on
# the left side, and how far from rest it usually strays.
_ANGLES: dict[str, dict[str, tuple[float, float, float, float]]] = {
    "*_hip": {"x": (-2.7, -0.1, 1.1, 1.0), "y": (-1.1, 0.1, 1.4, 0.4), "z": (-0.9, 0, 1.9, 0.6)},
    "*_knee": {"x": (-0.05, 0.15, 2.75, 1.0)},
    "*_ankle": {"x": (-0.8, 0, 1.2, 0.4), "y": (-0.7, 0, 0.7, 0.2), "z": (-0.5, 0, 0.5, 0.12)},
    "*_foot": {"x": (-1.1, 0, 0.2, 0.2)},
    "spine1": {"x": (-0.6, 0, 0.9, 0.2), "y": (-0.6, 0, 0.6, 0.15), "z": (-0.6, 0, 0.6, 0.15)},
    "spine2": {"x": (-0.6, 0, 0.8, 0.2), "y": (-0.8, 0, 0.8, 0.2), "z": (-0.6, 0, 0.6, 0.15)},
    "neck": {"x": (-0.7, 0, 0.8, 0.2), "y": (-0.7, 0, 0.7, 0.2), "z": (-0.5, 0, 0.5, 0.15)},
    "head": {"x": (-0.6, 0, 0.5, 0.2), "y": (-0.8, 0, 0.8, 0.25), "z": (-0.4, 0, 0.4, 0.12)},
    "*_collar": {"y": (-0.6, 0, 0.5, 0.12), "z": (-0.3, 0, 0.8, 0.12)},
    "*_shoulder": {"x": (-2.2, 0, 1.8, 0.7), "y": (-2.4, -0.1, 1.3, 1), "z": (-2, -1.25, 1.9, 1)},
    "*_elbow": {"y": (-2.7, -0.3, 0.05, 1.0)},
    "*_wrist": {"x": (-2, -0.2, 1.3, 0.4), "y": (-0.5, 0, 0.6, 0.12), "z": (-1.2, 0, 1.3, 0.25)},
}
# Lengths fitted once for a clip: the offsets that each scales, along which axes, and its usual
# spread among adults of one height.
_LENGTHS: dict[str, tuple[str, str, float]] = {
    "thigh": ("*_knee", "xyz", 0.06),
    "shin": ("*_ankle", "xyz", 0.06),
    "upper_arm": ("*_elbow", "xyz", 0.08),
    "forearm": ("*_wrist", "xyz", 0.08),
    "hips": ("*_hip", "x", 0.1),
    "shoulders": ("*_collar *_shoulder", "x", 0.1),
    "torso": ("spine1 spine2 spine3 neck *_collar", "y", 0.08),
    "neck": ("head", "xyz", 0.1),
    "nape_height": ("nape", "y", 0.4),
    "skull_height": ("skull", "xyz", 0.6),
    "ball_height": ("*_ball", "y", 0.6),
    "ball_reach": ("*_ball", "xz", 0.3),
    "hand_reach": ("*_hand", "xyz", 0.4),
    "face": ("nose *_eye *_ear", "xyz", 0.1),
}
_UNEVEN = ("thigh", "shin", "upper_arm", "forearm")  # may differ a little between the sides
_UNEVEN_SPREAD = 0.01

POINT_NAMES = (*JOINT_NAMES[:BODY_JOINTS], *(name for name, _, _ in _both_sides(_ATTACHED)))
POINT = {name: index for index, name in enumerate(POINT_NAMES)}


def points(names: str) -> list[int]:
    """The indices of space-separated point names; `*_knee` is the left knee, then the right."""
    return [POINT[name] for name, _, _ in _both_sides(dict.fromkeys(names.split()))]


def _tree() -> tuple[list[int], Tensor, Tensor]:
    parents, offsets = list(PARENTS[:BODY_JOINTS]), rest_offsets()[:BODY_JOINTS].tolist()
    offsets[0] = [0, 0, 0]
    for _, key, sign in _both_sides(_ATTACHED):
        joint, (x, y, z) = _ATTACHED[key]
        parents.append(JOINT[joint.replace("*", SIDES[sign < 0])])
        offsets.append([sign * x, y, z])
    path = torch.eye(len(parents), dtype=torch.float64)
    for point, parent in enumerate(parents[1:], 1):
        path[point] += path[parent]
    return [0, *parents[1:]], torch.tensor(offsets, dtype=torch.float64), path


def _angles() -> tuple[Tensor, Tensor, Tensor]:
    joints, axes, ranges = [], [], []
    for name, key, sign in _both_sides(_ANGLES):
        for axis, (low, rest, high, spread) in _ANGLES[key].items():
            mirrored = sign < 0 and axis != "x"
            joints.append(JOINT[name])
            axes.append("xyz".index(axis))
            ranges.append((-high, -rest, -low, spread) if mirrored else (low, rest, high, spread))
    return torch.tensor(joints), torch.tensor(axes), torch.tensor(ranges, dtype=torch.float64).T


def _lengths() -> tuple[Tensor, Tensor]:
    basis = torch.zeros(len(POINT_NAMES), 3, len(_LENGTHS), dtype=torch.float64)
    for column, (names, axes, _) in enumerate(_LENGTHS.values()):
        along = torch.tensor([axis in axes for axis in "xyz"])
        basis[points(names), :, column] = OFFSETS[points(names)] * along
    side = torch.tensor([1.0 if "left" in name else -1.0 for name in POINT_NAMES])
    uneven = basis[..., [LENGTH[name] for name in _UNEVEN]] * side[:, None, None]
    spreads = [spread for _, _, spread in _LENGTHS.values()] + [_UNEVEN_SPREAD] * len(_UNEVEN)
    return torch.cat([basis, uneven], -1), torch.tensor(spreads, dtype=torch.float64)


# PATH[p, q] is 1 where the offset of point q lies between the pelvis and point p.
POINT_PARENTS, OFFSETS, PATH = _tree()
ANGLE_JOINTS, ANGLE_AXES, (LOWEST, RESTING, HIGHEST, ANGLE_SPREAD) = _angles()
LENGTH = {name: index for index, name in enumerate(_LENGTHS)}
LENGTH_BASIS, LENGTH_SPREAD = _lengths()  # (P, 3, L) metres for one unit of each length; (L,)
