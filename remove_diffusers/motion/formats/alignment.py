"""How each of a rig's joints is turned relative to ours.

Where zero rotations give a standing body, as in CMU's and Blender's files, this is read from that
pose. Rokoko and most FBX converters lay every bone along one axis; then it is read from the motion.
"""

import roma
import torch
from torch import Tensor
from torch.nn.functional import normalize

from remove_diffusers.body import rest_offsets
from remove_diffusers.body.skeleton import FINGERS, JOINT, JOINT_NAMES, PARENTS, SIDES
from remove_diffusers.motion.directions import nearest_axis, swing

# The joint at the far end of each bone that takes its direction from the rig's.
LIMB_ENDS = {
    f"{side}_{joint}": f"{side}_{end}"
    for side in SIDES
    for joint, end in {
        "hip": "knee",
        "knee": "ankle",
        "shoulder": "elbow",
        "elbow": "wrist",
    }.items()
}
_HAND_ENDS = {f"{side}_wrist": f"{side}_middle1" for side in SIDES} | {
    f"{side}_{finger}{n}": f"{side}_{finger}{n + 1}"
    for side in SIDES
    for finger in FINGERS
    for n in (1, 2)
}
# These bones slope differently in each rig, so their direction is used only without a rest pose.
_SLOPING_ENDS = {
    f"{side}_{joint}": f"{side}_{end}"
    for side in SIDES
    for joint, end in (("ankle", "foot"), ("collar", "shoulder"))
}
_MOST_SNAP = 0.75  # radians


def middle(points: dict[str, Tensor], part: str) -> Tensor:
    return (points[f"left_{part}"] + points[f"right_{part}"]) / 2


def is_standing(rest: dict[str, Tensor]) -> bool:
    """Whether a pose has its legs under its trunk, and each arm out or down on its own side."""
    up = normalize(middle(rest, "shoulder") - middle(rest, "hip"), dim=-1)
    left = normalize(rest["left_hip"] - rest["right_hip"], dim=-1)
    for joint, end in LIMB_ENDS.items():
        bone = normalize(rest[end] - rest[joint], dim=-1)
        outward = left if joint.startswith("left") else -left
        is_leg = joint.endswith(("hip", "knee"))
        if bone @ up > (-0.8 if is_leg else 0.5) or bone @ outward < -0.3:
            return False
    return True


def align(axes: dict[str, Tensor], points: dict[str, Tensor], folded: bool) -> dict[str, Tensor]:
    """For each placed joint, the (3, 3) M such that our orientation is the rig's @ M.

    `axes` (T, 3, 3) and `points` (T, 3) are the rig's: its standing pose, or its whole motion if
    that pose is `folded` (every bone along one axis). A joint's mean twist is taken to be zero.
    """
    template = rest_offsets()
    ends = LIMB_ENDS | _HAND_ENDS | (_SLOPING_ENDS if folded else {})

    def seen_from(joint: str, vectors: Tensor) -> Tensor:
        return (vectors[:, None] @ axes[joint]).mean(0)[0]

    rising = seen_from("pelvis", middle(points, "shoulder") - middle(points, "hip"))
    left = seen_from("pelvis", points["left_hip"] - points["right_hip"])
    turns = {"pelvis": _snapped(_frame(left, rising))}
    ours = [axes["pelvis"] @ turns["pelvis"]]
    for joint, parent in zip(JOINT_NAMES[1:], PARENTS[1:], strict=True):
        if joint not in axes:
            ours.append(ours[parent])
            continue
        turn = (axes[joint].mT @ ours[parent]).mean(0)
        if folded:
            turn = roma.special_procrustes(turn)
        if (end := ends.get(joint)) in points:
            our_bone, bone = template[JOINT[end]], seen_from(joint, points[end] - points[joint])
            turn = swing(turn @ our_bone, bone) @ turn
            if folded:
                if sign := _twist_sign(joint, points):
                    turn = _frame(bone, seen_from(joint, sign[1])) @ _frame(our_bone, sign[0]).T
                turn = _snapped(turn)
                turn = swing(turn @ our_bone, bone) @ turn
        elif folded:
            turn = _snapped(turn)
        turns[joint] = turn
        ours.append(axes[joint] @ turn)
    return turns


def _twist_sign(joint: str, points: dict[str, Tensor]) -> tuple[Tensor, Tensor] | None:
    """A direction across a bone that positions reveal: in our T-pose (3,) and in the rig (T, 3)."""
    side, _, part = joint.partition("_")
    if part == "wrist" and {f"{side}_index1", f"{side}_pinky1"} <= points.keys():
        return torch.tensor([0.0, 0, 1]), points[f"{side}_index1"] - points[f"{side}_pinky1"]
    if part not in ("hip", "shoulder"):
        return None
    bend = LIMB_ENDS[joint]
    upper = normalize(points[bend] - points[joint], dim=-1)
    hinge = upper.cross(normalize(points[LIMB_ENDS[bend]] - points[bend], dim=-1), dim=-1)
    if hinge.norm(dim=-1).mean() < 0.2:  # too straight to give the axis of its bend
        return None
    elbow_axis = [0.0, -1 if side == "left" else 1, 0]
    return torch.tensor([1.0, 0, 0] if part == "hip" else elbow_axis), hinge


def _frame(first: Tensor, second: Tensor) -> Tensor:
    """The rotation whose x is along `first`, with y towards `second`."""
    x = normalize(first, dim=-1)
    z = normalize(x.cross(second, dim=-1), dim=-1)
    return torch.stack([x, z.cross(x, dim=-1), z], dim=-1)


def _snapped(turn: Tensor) -> Tensor:
    """The nearest rotation that maps axes onto axes, as riggers set them, if one is near."""
    square = _frame(nearest_axis(turn[:, 0]), nearest_axis(turn[:, 1]))
    is_near = square.det() > 0.5 and roma.rotmat_geodesic_distance(turn, square) < _MOST_SNAP
    return square if is_near else turn
