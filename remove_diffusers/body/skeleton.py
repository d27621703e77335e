"""The skeleton that every motion uses: SMPL-X's 22 body joints, then its 30 finger joints.

With all rotations zero the body stands in a T-pose, palms down, facing +Z with its left at +X,
and every joint's axes are the world's. A joint's rotation is relative to its parent's.
"""

import torch
from torch import Tensor

SIDES = ("left", "right")
FINGERS = ("index", "middle", "pinky", "ring", "thumb")

_PARENT_OF = {
    "pelvis": None,
    "left_hip": "pelvis",
    "right_hip": "pelvis",
    "spine1": "pelvis",
    "left_knee": "left_hip",
    "right_knee": "right_hip",
    "spine2": "spine1",
    "left_ankle": "left_knee",
    "right_ankle": "right_knee",
    "spine3": "spine2",
    "left_foot": "left_ankle",
    "right_foot": "right_ankle",
    "neck": "spine3",
    "left_collar": "spine3",
    "right_collar": "spine3",
    "head": "neck",
    "left_shoulder": "left_collar",
    "right_shoulder": "right_collar",
    "left_elbow": "left_shoulder",
    "right_elbow": "right_shoulder",
    "left_wrist": "left_elbow",
    "right_wrist": "right_elbow",
} | {
    f"{side}_{finger}{n}": f"{side}_{finger}{n - 1}" if n > 1 else f"{side}_wrist"
    for side in SIDES
    for finger in FINGERS
    for n in (1, 2, 3)
}

JOINT_NAMES = tuple(_PARENT_OF)
JOINT = {name: index for index, name in enumerate(JOINT_NAMES)}
PARENTS = tuple(-1 if parent is None else JOINT[parent] for parent in _PARENT_OF.values())
BODY_JOINTS = 22
_RESTING_CURL = 0.3  # radians at each finger joint


def other_side(name: str) -> str:
    """`left_knee` for `right_knee` and the reverse; a name with no side stays."""
    side, _, part = name.partition("_")
    return f"{SIDES[1 - SIDES.index(side)]}_{part}" if side in SIDES else name


def resting_fingers() -> Tensor:
    """Rotations (30, 3) of slightly curled fingers, for hands that were not seen."""
    rotations = torch.zeros(2, 5, 3, 3)  # side, finger (thumb last), joint, axis
    rotations[0, :4, :, 2], rotations[1, :4, :, 2] = -_RESTING_CURL, _RESTING_CURL
    return rotations.flatten(0, 2)


def rest_joints(offsets: Tensor) -> Tensor:
    """T-pose positions (..., J, 3) from each joint's offset from its parent (..., J, 3)."""
    joints = [offsets[..., 0, :]]
    for joint in range(1, offsets.shape[-2]):
        joints.append(joints[PARENTS[joint]] + offsets[..., joint, :])
    return torch.stack(joints, dim=-2)


def forward_kinematics(rotations: Tensor, root: Tensor, offsets: Tensor) -> tuple[Tensor, Tensor]:
    """World orientations (T, J, 3, 3) and positions (T, J, 3) of the first J joints.

    `rotations` (T, J, 3, 3) are local, `root` (T, 3) is the pelvis, and `offsets` is (J, 3).
    """
    orientations, positions = [rotations[:, 0]], [root]
    for joint in range(1, rotations.shape[1]):
        parent = orientations[PARENTS[joint]]
        positions.append(positions[PARENTS[joint]] + parent @ offsets[joint])
        orientations.append(parent @ rotations[:, joint])
    return torch.stack(orientations, dim=1), torch.stack(positions, dim=1)


def local_rotations(orientations: Tensor) -> Tensor:
    """Parent-relative rotations (T, J, 3, 3) from world orientations (T, J, 3, 3)."""
    parents = orientations[:, list(PARENTS[1 : orientations.shape[1]])]
    return torch.cat([orientations[:, :1], parents.mT @ orientations[:, 1:]], dim=1)
