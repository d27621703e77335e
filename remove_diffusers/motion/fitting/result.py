"""From a fit's state to a `Motion`."""

from dataclasses import replace

import roma
import torch

from remove_diffusers.body import AnnyBody, rest_offsets
from remove_diffusers.body.skeleton import BODY_JOINTS, JOINT, SIDES
from remove_diffusers.errors import InputError
from remove_diffusers.motion.fitting import rig, terms
from remove_diffusers.motion.fitting.state import State
from remove_diffusers.motion.motion import Motion, plain_motion
from remove_diffusers.motion.prior.network import KEY_NAMES

MAX_MINUTES = 10  # the fit needs about 0.3 GB for each
_MAX_SINK = 0.04  # metres
_LEVEL_NOISE = 0.08  # metres by which the height of one floor seems to vary
KEY_POINTS = [rig.POINT[name] for name in KEY_NAMES]


def check_duration(seconds: float) -> None:
    if seconds > 60 * MAX_MINUTES:
        raise InputError(
            f"The motion lasts {seconds / 60:.1f} minutes, over the limit of {MAX_MINUTES} for "
            "fitting a body; cut out the part that you need."
        )


def working_rate(fps: float) -> float:
    """The rate to fit at: every frame, or every nth where they come faster than bodies change."""
    return fps / -(-fps // 32)


def with_floor_height(state: State) -> State:
    """With the floor at the usual height of the body's lowest point, on the lowest level."""
    heights = terms.heights(state.pose()[1][:, terms.PADDED], state.floor)
    lowest = (heights - terms.PADDING).amin(1)
    usual = lowest.quantile(0.3).minimum(lowest.quantile(0.03) + _LEVEL_NOISE)
    return replace(state, floor=state.floor + torch.tensor([0, 0, usual]))


def above_floor(motion: Motion) -> Motion:
    """Raised wherever the feet of the mesh are under the floor."""
    sunk = (-AnnyBody().sole_heights(motion) - 0.01).clamp(min=0)
    # Someone who is far under it is on a lower level, and raising them would leave the picture.
    sunk = sunk.minimum(2 * _MAX_SINK - sunk).clamp(min=0)
    return replace(motion, root=motion.root + sunk[:, None] * torch.tensor([0, 1, 0]))


def to_motion(state: State, fps: float, scale: float = 1.0) -> Motion:
    """The motion of a body `scale` times as large, with resting fingers."""
    rotations = roma.rotvec_to_rotmat(state.rotation_vectors)
    rotations[:, 0] = state.orientation
    for side in SIDES:
        # The forearm takes half of the hand's twist, or the wrist would collapse.
        wrist = JOINT[f"{side}_wrist"]
        twist = roma.rotvec_to_rotmat(state.rotation_vectors[:, wrist] * torch.tensor([0.5, 0, 0]))
        rotations[:, JOINT[f"{side}_elbow"]] @= twist
        rotations[:, wrist] = twist.mT @ rotations[:, wrist]

    offsets = rest_offsets()
    legs = rig.points("*_hip *_knee *_ankle")
    offsets[0, 1] -= (state.offsets[legs, 1] - offsets[legs, 1]).sum() / 2
    offsets[1:BODY_JOINTS] = state.offsets[1:BODY_JOINTS]
    vectors = roma.rotmat_to_rotvec(rotations).float()
    return plain_motion(vectors, scale * state.root.float(), scale * offsets, fps)
