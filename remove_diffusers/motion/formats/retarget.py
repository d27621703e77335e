"""A rig's motion on our skeleton, with the rig's limb lengths and trunk."""

import math

import roma
import torch
from torch import Tensor

from remove_diffusers.body import rest_offsets
from remove_diffusers.body.skeleton import (
    BODY_JOINTS,
    JOINT,
    JOINT_NAMES,
    PARENTS,
    SIDES,
    forward_kinematics,
    local_rotations,
    rest_joints,
    resting_fingers,
)
from remove_diffusers.errors import InputError
from remove_diffusers.motion.directions import nearest_axis, swing
from remove_diffusers.motion.formats.alignment import LIMB_ENDS, align, is_standing, middle
from remove_diffusers.motion.formats.rig import Rig, place_joints
from remove_diffusers.motion.grounding import Y_UP, level_feet, stand
from remove_diffusers.motion.motion import Motion, plain_motion

UNITS = (1, 0.1, 0.01, 0.001, 0.0254, 0.3048, 0.0254 / 0.45)  # in metres; the last is CMU's
ADULT_SIZES = (0.8, 1.25)  # as multiples of our 1.70 m body
TRUNK_STRETCH = (0.8, 1.2)  # Larger differences come from where a rig puts its joints.
SPINE = [JOINT[f"spine{n}"] for n in (1, 2, 3)]
HIPS, COLLARS, SHOULDERS = (
    [JOINT[f"{side}_{part}"] for side in SIDES] for part in ("hip", "collar", "shoulder")
)


def retarget(rig: Rig, fps: float) -> Motion:
    placed = place_joints(rig)
    axes = {name: rig.orientations[:, number] for name, number in placed.items()}
    points = {name: rig.positions[:, number] for name, number in placed.items()}
    rest = {name: rig.rest[number] for name, number in placed.items()}
    unit, size = _unit_and_size(points)
    points = {name: unit * point for name, point in points.items()}

    if is_standing(rest):
        unturned = dict.fromkeys(rest, torch.eye(3)[None])
        turns = align(unturned, {name: point[None] for name, point in rest.items()}, folded=False)
        usual_up = nearest_axis(turns["pelvis"][:, 1])
    else:
        turns, usual_up = align(axes, points, folded=True), Y_UP

    offsets = _limb_offsets(points, size)
    orientations = _orientations({name: axes[name] @ turns[name] for name in axes}, points)
    _reach_shoulders(orientations, offsets, middle(points, "shoulder") - middle(points, "hip"))
    root = middle(points, "hip") - orientations[:, 0] @ offsets[HIPS].mean(0)
    rotations = roma.rotmat_to_rotvec(local_rotations(orientations))
    for joint, resting in enumerate(resting_fingers(), BODY_JOINTS):
        if JOINT_NAMES[joint] not in placed:
            rotations[:, joint] = resting
    return level_feet(stand(plain_motion(rotations, root, offsets, fps), usual_up))


def _length(start: Tensor, end: Tensor) -> float:
    return float((end - start).norm(dim=-1).median())


def _unit_and_size(points: dict[str, Tensor]) -> tuple[float, float]:
    """Metres to the rig's unit, and its size beside our body's.

    The unit is the one of `UNITS` that gives adult legs. If none does, the rig gets our size.
    """
    if collapsed := [end for j, end in LIMB_ENDS.items() if _length(points[j], points[end]) < 1e-6]:
        raise InputError(f"the bones that end at {', '.join(collapsed)} have no length")

    def leg(of: dict[str, Tensor]) -> float:
        return sum(_length(of[joint], of[LIMB_ENDS[joint]]) for joint in ("left_hip", "left_knee"))

    ours = dict(zip(JOINT_NAMES, rest_joints(rest_offsets()), strict=True))
    ratio = leg(points) / leg(ours)
    unit = min(UNITS, key=lambda unit: abs(math.log(unit * ratio)))
    return (
        (unit, unit * ratio) if ADULT_SIZES[0] < unit * ratio < ADULT_SIZES[1] else (1 / ratio, 1)
    )


def _limb_offsets(points: dict[str, Tensor], size: float) -> Tensor:
    """Our offsets (52, 3) at this size, with the rig's limb lengths and widths."""
    offsets = size * rest_offsets()
    sole = rest_joints(offsets)[JOINT["left_ankle"], 1]
    for joint, end in LIMB_ENDS.items():
        offsets[JOINT[end]] *= _length(points[joint], points[end]) / offsets[JOINT[end]].norm()
    joints = rest_joints(offsets)
    for part, chain in (("hip", HIPS), ("shoulder", COLLARS + SHOULDERS)):
        width = _length(points[f"left_{part}"], points[f"right_{part}"])
        offsets[chain, 0] *= (width / 2 / joints[JOINT[f"left_{part}"], 0]).clamp(*TRUNK_STRETCH)
    offsets[0, 1] += sole - joints[JOINT["left_ankle"], 1]
    return offsets


def _orientations(placed: dict[str, Tensor], points: dict[str, Tensor]) -> Tensor:
    """(T, 52, 3, 3). Limbs point exactly as the rig's do, whatever twist joints lie between."""
    template = rest_offsets()
    orientations: list[Tensor] = []
    for joint, parent in zip(JOINT_NAMES, PARENTS, strict=True):
        turned = placed[joint] if joint in placed else orientations[parent]
        if end := LIMB_ENDS.get(joint):
            turned = swing(turned @ template[JOINT[end]], points[end] - points[joint]) @ turned
        orientations.append(turned)
    return torch.stack(orientations, dim=1)


def _reach_shoulders(orientations: Tensor, offsets: Tensor, wanted: Tensor) -> None:
    """Stretch and lean the trunk, in place, until hips to shoulders is `wanted` (T, 3).

    It leans as one piece, so that a rig's different placing of the spine does not bend it.
    """

    def trunk() -> Tensor:
        rotations = local_rotations(orientations[:, :BODY_JOINTS])
        joints = forward_kinematics(rotations, torch.zeros_like(wanted), offsets)[1]
        return joints[:, SHOULDERS].mean(1) - joints[:, HIPS].mean(1)

    shortfall = (wanted.norm(dim=-1) - trunk().norm(dim=-1)).median()
    stretch = 1 + shortfall / offsets[[*SPINE, COLLARS[0]], 1].sum()
    offsets[[*SPINE, *COLLARS, JOINT["neck"]], 1] *= stretch.clamp(*TRUNK_STRETCH)
    leaning = [JOINT["pelvis"], *SPINE, *COLLARS]
    orientations[:, leaning] = swing(trunk(), wanted)[:, None] @ orientations[:, leaning]
