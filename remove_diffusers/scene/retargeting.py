"""Retargeting a given motion to a video's person: their body, their place and their heading."""

import math
from dataclasses import replace

import roma
import torch
from torch import Tensor

from remove_diffusers.background.surface import same_view
from remove_diffusers.body.skeleton import JOINT, rest_joints
from remove_diffusers.camera import Camera
from remove_diffusers.motion import Motion
from remove_diffusers.scene.broken_parts import PARTS
from remove_diffusers.tracking import LANDMARK, Track

_LIMB_JOINTS = [
    f"{side}_{joint}"
    for side in ("left", "right")
    for joint in ("shoulder", "elbow", "wrist", "hip", "knee", "ankle")
]
_FEET = [JOINT[f"{side}_{joint}"] for side in ("left", "right") for joint in ("ankle", "foot")]
_MAX_MISS = 0.1  # between joints and landmarks, as a share of the person's extent in the picture
_BLEND_IN = 0.6  # seconds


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


def blended_in(motion: Motion, pose: Motion) -> Motion:
    """`motion`, easing out of the first frame of `pose`, so that it starts as a photo does."""
    time = (torch.arange(len(motion)) / (_BLEND_IN * motion.fps)).clamp(max=1)[:, None]
    left = 1 - time.square() * (3 - 2 * time)
    # The first difference fades, so the motion's own movement is there from the start.
    rotations, photo = (roma.rotvec_to_rotmat(x) for x in (motion.rotations, pose.rotations[0]))
    difference = roma.rotmat_to_rotvec(rotations[0].mT @ photo)
    rotations = roma.rotmat_to_rotvec(
        rotations @ roma.rotvec_to_rotmat(left[..., None] * difference)
    )
    eased = replace(
        motion, rotations=rotations, root=motion.root + left * (pose.root[0] - motion.root[0])
    )
    # Legs that straighten or bend on the way must not carry the feet through the floor.
    wanted = _clearance(motion) + left[:, 0] * (_clearance(pose)[0] - _clearance(motion)[0])
    lift = (wanted - _clearance(eased))[:, None] * torch.tensor([0.0, 1.0, 0.0])
    return replace(eased, root=eased.root + lift)


def seen_by(motion: Motion, camera: Camera) -> Motion:
    """`motion` in the world of `camera`, which shows it where its own camera did."""
    assert motion.camera is not None
    own = motion.camera.resized(camera.size)
    if same_view(own, camera):
        return replace(motion, camera=camera)
    pixels = own.to_camera(motion.root[:, None]) @ own.K.mT
    ahead = pixels @ camera.K.inverse().mT * (camera.K / own.K)[:, :1, :1]
    to_world = camera.world_to_camera.inverse()
    root = (ahead @ to_world[:, :3, :3].mT)[:, 0] + to_world[:, :3, 3]
    turn = (to_world @ own.world_to_camera)[:, :3, :3]
    rotations = motion.rotations.clone()
    rotations[:, 0] = roma.rotmat_to_rotvec(turn @ roma.rotvec_to_rotmat(rotations[:, 0]))
    return replace(motion, rotations=rotations, root=root, camera=camera)


def starts_on(motion: Motion, person: Track | Motion) -> bool:
    """Whether `motion`, through its own camera, lies on the person when both first show."""
    if motion.camera is None:
        return False
    misses, weights = _misses(motion, person)
    both = weights.any(dim=1).nonzero()[:5, 0]
    return bool((misses * weights)[both].sum() < _MAX_MISS * weights[both].sum())


def strays_from(motion: Motion, track: Track) -> Tensor:
    """(T, 7) bool, by `PARTS`: the limbs of `motion` that are not where the video shows them."""
    misses, weights = _misses(motion, track)
    off = ((misses > _MAX_MISS) & (weights > 0.5)).unflatten(1, (4, 3)).any(dim=2)
    broken = torch.zeros(len(off), len(PARTS), dtype=torch.bool)
    broken[
        :, [PARTS.index(name) for name in ("left arm", "left leg", "right arm", "right leg")]
    ] = off
    return broken


def _misses(motion: Motion, person: Track | Motion) -> tuple[Tensor, Tensor]:
    """How far each limb joint (T, 12) is off, in extents of the person, and how well it shows."""
    if isinstance(person, Track):
        landmarks = [LANDMARK[name] for name in _LIMB_JOINTS]
        points, seen = person.points, person.points[:, landmarks]
        weights = person.visibility[:, landmarks] * person.seen[:, None]
    else:
        points, seen = _projected(person)
        weights = person.present[:, None].expand(seen.shape[:2]).float()
    motion = motion[: len(seen)]
    extent = (points.amax(dim=1) - points.amin(dim=1)).norm(dim=-1, keepdim=True).clamp(min=1)
    return (_projected(motion)[1] - seen).norm(dim=-1) / extent, weights * motion.present[:, None]


def _projected(motion: Motion) -> tuple[Tensor, Tensor]:
    """The pixels of every joint, and of the limbs' alone."""
    assert motion.camera is not None
    pixels = motion.camera.project(motion.joints)
    return pixels, pixels[:, [JOINT[name] for name in _LIMB_JOINTS]]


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
