"""Putting an imported motion upright on the floor. No format records which way is up."""

from dataclasses import replace

import torch
from torch import Tensor

from remove_diffusers import roma
from remove_diffusers.body import SHAPE_NAMES
from remove_diffusers.body.skeleton import (
    BODY_JOINTS,
    JOINT,
    JOINT_NAMES,
    forward_kinematics,
    rest_joints,
)
from remove_diffusers.motion.motion import Motion

Y_UP, Z_UP = torch.eye(3)[1:]
ANKLES = [JOINT["left_ankle"], JOINT["right_ankle"]]
FEET = [*ANKLES, JOINT["left_foot"], JOINT["right_foot"]]
FLESH = 0.04  # metres between the floor and a joint that rests on it
RESTING_CURL = 0.3  # radians at each finger joint


def resting_fingers() -> Tensor:
    """Rotations (30, 3) of slightly curled fingers, for files that have none."""
    rotations = torch.zeros(2, 5, 3, 3)  # side, finger (thumb last), joint, axis
    rotations[0, :4, :, 2], rotations[1, :4, :, 2] = -RESTING_CURL, RESTING_CURL
    return rotations.flatten(0, 2)


def plain_motion(rotations: Tensor, root: Tensor, offsets: Tensor, fps: float) -> Motion:
    """A motion of average build from rotations (T, 52, 3), or (T, 22, 3) with resting hands."""
    if rotations.shape[1] < len(JOINT_NAMES):
        rotations = torch.cat([rotations, resting_fingers().expand(len(root), -1, -1)], dim=1)
    present = torch.ones(len(root), dtype=torch.bool)
    return Motion(fps, rotations, root, offsets, torch.zeros(len(SHAPE_NAMES)), present)


def nearest_axis(direction: Tensor) -> Tensor:
    """The signed coordinate axis (3,) that is closest to a direction."""
    axis = torch.eye(3)[direction.abs().argmax()]
    return axis if direction @ axis >= 0 else -axis


def swing(start: Tensor, end: Tensor) -> Tensor:
    """The least rotations (..., 3, 3) that turn directions `start` to `end` (..., 3)."""
    start, end = torch.broadcast_tensors(start, end)
    axis = start.cross(end, dim=-1)
    sine = axis.norm(dim=-1, keepdim=True)
    angle = torch.atan2(sine, (start * end).sum(-1, keepdim=True))
    # Between opposite directions, any axis across them will do.
    across = start.cross(torch.eye(3)[start.abs().argmin(-1)], dim=-1)
    axis = torch.where(sine > 1e-9, axis, across)
    return roma.rotvec_to_rotmat(angle * torch.nn.functional.normalize(axis, dim=-1))


def _posed_body(motion: Motion) -> tuple[Tensor, Tensor]:
    """As `Motion.posed`, without the fingers, which are most of the work."""
    rotations = roma.rotvec_to_rotmat(motion.rotations[:, :BODY_JOINTS])
    return forward_kinematics(rotations, motion.root, motion.offsets)


def stand(motion: Motion, usual_up: Tensor) -> Motion:
    """Turn the world until up is +Y and raise it until the floor is 0. The camera goes along."""
    orientations, joints = _posed_body(motion)
    turn = swing(_up_axis(joints, usual_up), Y_UP)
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
    return stand(replace(motion, rotations=rotations), Y_UP)
