"""COCO-WholeBody's 133 keypoints on a person, in the world."""

import torch
from torch import Tensor

from remove_diffusers.body import rest_offsets
from remove_diffusers.body.skeleton import JOINT, SIDES
from remove_diffusers.scene import Person
from remove_diffusers.scene.faces import EYES, JAW_ENDS, NOSE_TIP, neutral_face

_LIMB_PARTS = ("shoulder", "elbow", "wrist", "hip", "knee", "ankle")
# Each one's joint, and metres from it on the left side of the 1.70 m body.
_FOOT_PARTS = {
    "big_toe": ("foot", (-0.03, -0.005, 0.045)),
    "small_toe": ("foot", (0.03, -0.01, 0.015)),
    "heel": ("ankle", (0.0, -0.045, -0.04)),
}
_NAMES = (
    "nose",
    *(f"{side}_{part}" for part in ("eye", "ear", *_LIMB_PARTS) for side in SIDES),
    *(f"{side}_{part}" for side in SIDES for part in _FOOT_PARTS),
)
KEYPOINT = {name: index for index, name in enumerate(_NAMES)}
FACE, HANDS, KEYPOINTS = slice(23, 91), (slice(91, 112), slice(112, 133)), 133

_EAR = (0.003, -0.01, -0.015)  # metres from the left end of the jaw
_FINGERS = ("thumb", "index", "middle", "ring", "pinky")
_TIP = 0.9  # a finger's last bone, as a share of the one before


def world_keypoints(person: Person) -> Tensor:
    """(T, 133, 3) in metres.

    Limbs end at the joints, because a motion is fitted with its joints on a detector's points.
    """
    motion = person.motion
    axes, joints = motion.posed
    mirrors = torch.tensor([[1.0, 1, 1], [-1, 1, 1]]) * motion.offsets[0, 1] / rest_offsets()[0, 1]

    def on(joint: str, offsets: Tensor) -> Tensor:
        """(T, N, 3) for offsets (N, 3) or (T, N, 3) in a joint's axes."""
        return joints[:, JOINT[joint], None] + offsets @ axes[:, JOINT[joint]].mT

    face = neutral_face(motion)[None] if person.face is None else person.face
    eyes = torch.stack([face[:, eye].mean(1) for eye in EYES], dim=1)
    ears = face[:, JAW_ENDS] + mirrors * torch.tensor(_EAR)
    points = [on("head", torch.cat([face[:, [NOSE_TIP]], eyes, ears], dim=1))]
    points += [joints[:, [JOINT[f"{side}_{part}"] for part in _LIMB_PARTS for side in SIDES]]]
    for side, mirror in zip(SIDES, mirrors, strict=True):
        for joint, offset in _FOOT_PARTS.values():
            points += [on(f"{side}_{joint}", mirror * torch.tensor([offset]))]
    points += [on("head", face)]
    for side in SIDES:
        points += [joints[:, [JOINT[f"{side}_wrist"]]]]
        for finger in _FINGERS:
            chain = [JOINT[f"{side}_{finger}{number}"] for number in (1, 2, 3)]
            points += [joints[:, chain], on(f"{side}_{finger}3", _TIP * motion.offsets[chain[2:]])]
    return torch.cat(points, dim=1)
