"""Putting an imported motion upright and flat-footed on the floor."""

from dataclasses import replace

import roma
import torch
from torch import Tensor

from remove_diffusers.body.skeleton import (
    BODY_JOINTS,
    JOINT,
    forward_kinematics,
    rest_joints,
)
from remove_diffusers.motion.directions import nearest_axis, swing
from remove_diffusers.motion.motion import Motion

Y_UP, Z_UP = torch.eye(3)[1:]
ANKLES = [JOINT["left_ankle"], JOINT["right_ankle"]]
FEET = [*ANKLES, JOINT["left_foot"], JOINT["right_foot"]]
FLESH = 0.04  # metres between the floor and a joint that rests on it


def _posed_body(motion: Motion) -> tuple[Tensor, Tensor]:
    """As `Motion.posed`, without the fingers, which are most of the work."""
    rotations = roma.rotvec_to_rotmat(motion.rotations[:, :BODY_JOINTS])
    return forward_kinematics(rotations, motion.root, motion.offsets)


def stand(motion: Motion, usual_up: Tensor) -> Motion:
    """Turn the world until up is +Y, which no format records, and put the floor at 0."""
    orientations, joints = _posed_body(motion)
    return _on_the_floor(motion, orientations, joints, swing(_up_axis(joints, usual_up), Y_UP))


def _on_the_floor(motion: Motion, orientations: Tensor, joints: Tensor, turn: Tensor) -> Motion:
    """Turn the posed body's world, and raise it until the floor is 0. The camera goes along."""
    heights = joints @ turn[1]
    clearance = torch.full((BODY_JOINTS,), FLESH)
    clearance[FEET] = rest_joints(motion.offsets)[FEET, 1]
    floor = (heights - clearance).amin(1).quantile(0.1)
    move = roma.Rigid(turn, -floor * Y_UP)

    rotations = motion.rotations.clone()
    rotations[:, 0] = roma.rotmat_to_rotvec(turn @ orientations[:, 0])
    camera = motion.camera
    if camera is not None:
        poses = camera.world_to_camera @ move.inverse().to_homogeneous()
        camera = replace(camera, world_to_camera=poses)
    return replace(motion, rotations=rotations, root=move[None].apply(motion.root), camera=camera)


def _up_axis(joints: Tensor, usual_up: Tensor) -> Tensor:
    """The axis along which the person mostly stands, unless they are lying on the usual floor."""
    rising = joints[:, JOINT["neck"]] - joints[:, ANKLES].mean(1)
    rising = torch.nn.functional.normalize(rising, dim=-1).mean(0)
    axis = nearest_axis(rising)
    lowest = (joints @ usual_up).amin(1)
    lying = ((lowest > -0.1) & (lowest < 0.2)).float().mean() > 0.9
    standing_on_floor = (joints @ axis).amin(1).median().abs() < 0.15 and axis.sum() > 0
    return axis if rising @ axis > 0.7 and (standing_on_floor or not lying) else usual_up


def level_feet(motion: Motion) -> Motion:
    """Tilt each foot by one small rotation, so that its sole is flat while it is planted.

    Rigs put the ankle and the toes at different heights, and no file says where the sole is.
    """
    rotations = motion.rotations.clone()
    orientations, joints = _posed_body(motion)
    for ankle in ANKLES:
        height = joints[:, ankle, 1]
        planted = height < height.quantile(0.1) + 0.02
        up_in_foot = orientations[planted, ankle, 1].median(0).values
        if up_in_foot[1] > 0.85:  # Past 30 degrees, the person is not standing on this foot.
            level = roma.rotvec_to_rotmat(rotations[:, ankle]) @ swing(Y_UP, up_in_foot)
            rotations[:, ankle] = roma.rotmat_to_rotvec(level)
    motion = replace(motion, rotations=rotations)
    return _on_the_floor(motion, *_posed_body(motion), torch.eye(3))
