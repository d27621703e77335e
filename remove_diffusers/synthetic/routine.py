"""A built-in motion: a step to the side, a squat, a step back and a wave, over and over."""

import roma
import torch
from torch import Tensor
from torch.nn.functional import normalize

from remove_diffusers.body import rest_offsets
from remove_diffusers.body.skeleton import FINGERS, JOINT, JOINT_NAMES, SIDES, rest_joints
from remove_diffusers.motion.motion import Motion, plain_motion
from remove_diffusers.rendering.head import smoothstep

PERIOD = 6.0  # seconds

Keys = dict[float, float]
"""A value by the second. It eases from each key to the next, and holds before and after them."""

# fmt: off
# Metres.
_PELVIS_X: Keys = {0: -0.16, 0.2: -0.19, 0.85: 0.05, 1.4: 0.17, 2.9: 0.16, 3.15: 0.19,
                   3.8: -0.05, 4.35: -0.17, 5.2: -0.13, 6: -0.16}
_PELVIS_DROP: Keys = {0.1: 0.015, 0.75: 0.08, 1.35: 0.015, 1.5: 0.015, 2.2: 0.33, 2.95: 0.015,
                      3.1: 0.015, 3.7: 0.08, 4.3: 0.015}
_FOOT_X: dict[str, Keys] = {
    "left": {0.2: -0.03, 0.75: 0.29, 3.8: 0.29, 4.35: -0.03},
    "right": {0.85: -0.29, 1.4: 0.03, 3.15: 0.03, 3.7: -0.29},
}
_STEP_HEIGHT = 0.09
# Degrees.
_TURN: Keys = {0: 0, 0.8: 14, 1.4: 5, 2.2: 10, 2.9: 0, 3.7: -16, 4.5: -8, 5.4: 6, 6: 0}
_BEND: Keys = {1.5: 0, 2.2: 34, 2.95: 0}
_ARM_OUT: dict[str, Keys] = {
    "left": {0: 14, 0.75: 85, 1.45: 14, 2.95: 14, 3.65: 115, 4.4: 14},
    "right": {0.05: 14, 0.8: 75, 1.5: 14, 2.95: 14, 3.7: 120, 4.3: 65, 5.3: 65, 6: 14},
}
_ARM_FORWARD: Keys = {1.3: 0, 2.2: 100, 3.0: 0}
_ARM_TWIST: dict[str, Keys] = {
    "left": {3.0: 0, 3.65: 70, 4.4: 0},
    "right": {3.0: 0, 3.7: 80, 5.3: 80, 6: 0},
}
_ELBOW: dict[str, Keys] = {
    "left": {0: 18, 0.5: 35, 0.9: 12, 1.6: 40, 2.2: 15, 2.9: 35, 3.7: 25, 4.6: 18},
    "right": {0: 18, 0.55: 35, 0.95: 12, 1.6: 40, 2.2: 15, 2.9: 35, 3.7: 25,
              4.3: 115, 4.55: 70, 4.8: 115, 5.05: 70, 5.3: 110, 6: 18},
}
# fmt: on


def builtin_motion(frames: int = 81, fps: float = 16.0) -> Motion:
    """An average adult near the origin, facing +Z. Each foot is still unless it is stepping."""
    time = torch.arange(frames) / fps % PERIOD
    offsets = rest_offsets()
    turns = {name: torch.eye(3).repeat(frames, 1, 1) for name in JOINT_NAMES}

    turn, bend, drop = (_eased(keys, time) for keys in (_TURN, _BEND, _PELVIS_DROP))
    root = torch.stack([_eased(_PELVIS_X, time), offsets[0, 1] - drop, -0.004 * bend], dim=1)
    turns["pelvis"] = _about("y", turn) @ _about("x", 0.7 * bend)
    for joint in ("spine1", "spine2", "spine3"):
        turns[joint] = _about("y", 0.25 * turn) @ _about("x", 0.1 * bend)
    for joint in ("neck", "head"):  # the gaze stays nearly level and ahead
        turns[joint] = _about("y", -0.5 * turn) @ _about("x", -0.4 * bend)
    for side, sign in zip(SIDES, (1, -1), strict=True):
        limbs = _arm(side, sign, time) | _leg(side, sign, time, root, turns["pelvis"], offsets)
        turns |= {f"{side}_{joint}": rotation for joint, rotation in limbs.items()}

    rotations = roma.rotmat_to_rotvec(torch.stack(list(turns.values()), dim=1))
    return plain_motion(rotations, root, offsets, fps)


def _eased(keys: Keys, time: Tensor) -> Tensor:
    seconds, values = torch.tensor(list(keys.items())).T
    return values[0] + smoothstep((time[:, None] - seconds[:-1]) / seconds.diff()) @ values.diff()


def _about(axis: str, degrees: Tensor) -> Tensor:
    return roma.euler_to_rotmat(axis, [degrees], degrees=True)


def _arm(side: str, sign: int, time: Tensor) -> dict[str, Tensor]:
    out = _eased(_ARM_OUT[side], time)
    shrug = 0.2 * (out - 30)
    curl = _about("z", torch.full_like(time, -14.0 * sign))
    return {
        "collar": _about("z", sign * shrug),
        "shoulder": _about("x", -_eased(_ARM_FORWARD, time))
        @ _about("z", sign * (out - shrug - 90))
        @ _about("x", -_eased(_ARM_TWIST[side], time)),
        "elbow": _about("y", -sign * _eased(_ELBOW[side], time)),
    } | {f"{finger}{n}": curl for finger in FINGERS if finger != "thumb" for n in (1, 2, 3)}


def _leg(
    side: str, sign: int, time: Tensor, root: Tensor, pelvis: Tensor, offsets: Tensor
) -> dict[str, Tensor]:
    """The turns that put the ankle in place, with the sole level and the knee over the toes."""
    keys = _FOOT_X[side]
    x = _eased(keys, time)
    stride = (x - min(keys.values())) / (max(keys.values()) - min(keys.values()))
    lift = 4 * _STEP_HEIGHT * stride * (1 - stride)
    hip, knee, ankle = (JOINT[f"{side}_{joint}"] for joint in ("hip", "knee", "ankle"))
    target = torch.stack([x, rest_joints(offsets)[ankle, 1] + lift, torch.zeros_like(x)], dim=1)
    sole = _about("y", torch.full_like(time, 10.0 * sign))

    reach = target - root - pelvis @ offsets[hip]
    upper, lower, distance = offsets[knee].norm(), offsets[ankle].norm(), reach.norm(dim=1)
    up = normalize(-reach, dim=1)
    hinge = normalize(up.cross(sole[..., 2], dim=1), dim=1)
    straight = torch.stack([hinge, up, hinge.cross(up, dim=1)], dim=2)

    def lean(bone: Tensor, other: Tensor) -> Tensor:
        cosine = (bone**2 + distance**2 - other**2) / (2 * bone * distance)
        return cosine.clamp(max=1).acos().rad2deg()

    thigh = straight @ _about("x", -lean(upper, lower))
    shin = straight @ _about("x", lean(lower, upper))
    return {"hip": pelvis.mT @ thigh, "knee": thigh.mT @ shin, "ankle": shin.mT @ sole}
