"""Retargeting a given motion to a video's person: their body, their place and their heading."""

import math
from dataclasses import replace

import roma
import torch
from torch import Tensor

from remove_diffusers.body.skeleton import JOINT, rest_joints
from remove_diffusers.motion import Motion
from remove_diffusers.tracking import LANDMARK, Track

_LIMB_JOINTS = [
    f"{side}_{joint}"
    for side in ("left", "right")
    for joint in ("shoulder", "elbow", "wrist", "hip", "knee", "ankle")
]
_FEET = [JOINT[f"{side}_{joint}"] for side in ("left", "right") for joint in ("ankle", "foot")]
_MAX_MISS = 0.1  # between joints and landmarks, as a share of the person's extent in the picture


def retarget(motion: Motion, person: Motion) -> Motion:
    """`motion`'s poses on `person`'s body, starting where and facing as `person` starts.

    The result has `person`'s camera, so the two must have one length.
    """
    start, spot = (int(each.present.int().argmax()) for each in (motion, person))
    angle = _heading(person[spot : spot + 1]) - _heading(motion[start : start + 1])
    turn = roma.rotvec_to_rotmat(torch.tensor([0.0, angle, 0.0]))
    rotations = motion.rotations.clone()
    rotations[:, 0] = roma.rotmat_to_rotvec(turn @ roma.rotvec_to_rotmat(rotations[:, 0]))

    # Strides grow with the legs, or planted feet would slide.
    growth = _leg_length(person) / _leg_length(motion)
    level = torch.tensor([1.0, 0.0, 1.0])
    root = growth * (motion.root - motion.root[start] * level) @ turn.T + person.root[spot] * level
    placed = replace(person, fps=motion.fps, rotations=rotations, root=root, present=motion.present)
    lift = (growth * _clearance(motion) - _clearance(placed)).median()
    return replace(placed, root=root + lift * (1 - level))


def starts_on(motion: Motion, track: Track) -> bool:
    """Whether `motion`, through its own camera, lies on the tracked person when both first show."""
    both = (motion.present[: len(track.seen)] & track.seen).nonzero()[:5, 0]
    if motion.camera is None or not len(both):
        return False
    drawn = motion.camera[both].project(motion.joints[both][:, [JOINT[n] for n in _LIMB_JOINTS]])
    landmarks = [LANDMARK[name] for name in _LIMB_JOINTS]
    seen, weights = track.points[both][:, landmarks], track.visibility[both][:, landmarks]
    miss = ((drawn - seen).norm(dim=-1) * weights).sum() / weights.sum()
    extent = (track.points[both].amax(dim=1) - track.points[both].amin(dim=1)).norm(dim=-1).mean()
    return bool(miss < _MAX_MISS * extent)


def _heading(pose: Motion) -> float:
    """Radians about the vertical, from facing +Z."""
    x, _, z = (pose.joints[0, JOINT["left_hip"]] - pose.joints[0, JOINT["right_hip"]]).tolist()
    return math.atan2(-z, x)


def _leg_length(motion: Motion) -> Tensor:
    bones = [JOINT[f"{side}_{end}"] for side in ("left", "right") for end in ("knee", "ankle")]
    return motion.offsets[bones].norm(dim=-1).sum()


def _clearance(motion: Motion) -> Tensor:
    """(T,) how far the lowest foot joint is above where it rests when the body stands."""
    return (motion.joints[:, _FEET, 1] - rest_joints(motion.offsets)[_FEET, 1]).amin(dim=1)
