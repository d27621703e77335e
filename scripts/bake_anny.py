"""Bake an adult Anny body onto our skeleton, as remove_diffusers/assets/anny.safetensors.

    pip install anny && python scripts/bake_anny.py

Anny's first start takes a minute and writes a large cache; the baked body loads at once.
"""

import re

import anny
import roma
import torch
from safetensors.torch import save_file
from torch import Tensor

from remove_diffusers.body.anny import BAKED
from remove_diffusers.body.skeleton import JOINT, JOINT_NAMES, PARENTS, SIDES

ADULT = {"age": 0.75}
BUILDS = ("gender", "weight", "muscle")  # in the order of body.SHAPE_NAMES
STATURE = 1.70
TO_Y_UP = torch.tensor([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])
FINGER_NUMBERS = {"thumb": 1, "index": 2, "middle": 3, "ring": 4, "pinky": 5}
# The Anny bone that starts at each of our joints.
BONES = {
    "pelvis": "root",
    "spine1": "spine03",
    "spine2": "spine02",
    "spine3": "spine01",
    "neck": "neck01",
    "head": "head",
    "hip": "upperleg01",
    "knee": "lowerleg01",
    "ankle": "foot",
    "foot": "toe3-1",
    "collar": "clavicle",
    "shoulder": "upperarm01",
    "elbow": "lowerarm01",
    "wrist": "wrist",
} | {f"{name}{n}": f"finger{i}-{n}" for name, i in FINGER_NUMBERS.items() for n in (1, 2, 3)}


def bone_of(joint: str) -> str:
    side, _, part = joint.partition("_")
    return f"{BONES[part]}.{side[0].upper()}" if part else BONES[joint]


def merged_weights(model: anny.Anny) -> Tensor:
    """(V, 52): each Anny bone's weights go to the nearest of our joints above it."""
    owners = {bone_of(name): joint for joint, name in enumerate(JOINT_NAMES)}
    for bone, parent in zip(model.bone_labels, model.bone_parents, strict=True):
        above = re.sub(r"toe\d-\d", "toe3-1", bone)
        owners[bone] = owners[above if above in owners else model.bone_labels[parent]]
    joints = torch.tensor([owners[bone] for bone in model.bone_labels])[model.vertex_bone_indices]
    weights = torch.zeros(len(joints), len(JOINT_NAMES))
    return weights.scatter_add(1, joints, model.vertex_bone_weights)


def bind_pose(model: anny.Anny, **phenotype: float) -> tuple[Tensor, Tensor]:
    """Vertices (V, 3) and joints (52, 3) in Anny's own A-pose, at our stature, on the floor."""
    output = model(phenotype_kwargs=ADULT | phenotype)
    vertices = output["rest_vertices"][0] @ TO_Y_UP.T
    heads = dict(zip(model.bone_labels, output["rest_bone_heads"][0] @ TO_Y_UP.T, strict=True))
    joints = torch.stack([heads[bone_of(name)] for name in JOINT_NAMES])
    joints[0, 1] = heads["spine04"][1]  # SMPL's pelvis lies about 9 cm above the hips
    low, high = vertices[:, 1].aminmax()
    floor = torch.tensor([0, low, joints[0, 2]])
    return (vertices - floor) * STATURE / (high - low), (joints - floor) * STATURE / (high - low)


def to_t_pose(joints: Tensor) -> Tensor:
    """(52, 3, 3): the turn of each bone from the A-pose to straight limbs, palms down."""
    turns = torch.eye(3).repeat(len(joints), 1, 1)
    x, y, z = torch.eye(3)

    def turn(along: Tensor, to: Tensor, across: Tensor, across_to: Tensor) -> Tensor:
        sources = torch.nn.functional.normalize(torch.stack([along, across]), dim=-1)
        weights = torch.tensor([1e3, 1])
        return roma.rigid_vectors_registration(sources, torch.stack([to, across_to]), weights)

    for side, out in zip(SIDES, (x, -x), strict=True):
        at = {name.partition("_")[2]: joints[j] for name, j in JOINT.items() if side in name}
        upper, fore = at["elbow"] - at["shoulder"], at["wrist"] - at["elbow"]
        hinge = upper.cross(fore, dim=0), out.cross(z, dim=0)
        knuckles = at["index1"] - at["pinky1"]
        turns[JOINT[f"{side}_hip"]] = turn(at["knee"] - at["hip"], -y, x, x)
        turns[JOINT[f"{side}_knee"]] = turn(at["ankle"] - at["knee"], -y, x, x)
        turns[JOINT[f"{side}_shoulder"]] = turn(upper, out, *hinge)
        turns[JOINT[f"{side}_elbow"]] = turn(fore, out, *hinge)
        hand = turn(at["middle1"] - at["wrist"], out, knuckles, z)
        turns[JOINT[f"{side}_wrist"]] = hand
        for finger in FINGER_NUMBERS:
            first = JOINT[f"{side}_{finger}1"]
            turns[first : first + 3] = hand
            if finger != "thumb":
                bones = joints[first : first + 3].diff(dim=0)[[0, 1, 1]]
                turns[first : first + 3] = torch.stack([turn(b, out, knuckles, z) for b in bones])
    return turns


def t_pose_offsets(joints: Tensor, turns: Tensor) -> Tensor:
    parents = list(PARENTS[1:])
    bones = (turns[parents] @ (joints[1:] - joints[parents])[..., None])[..., 0]
    offsets = torch.cat([joints[:1], bones])
    leg = [JOINT[name] for name in ("left_hip", "left_knee", "left_ankle")]
    offsets[0, 1] = joints[leg[-1], 1] - offsets[leg, 1].sum()
    return offsets


def main() -> None:
    model = anny.Anny().to(dtype=torch.float32)
    vertices, joints = bind_pose(model)
    turns = to_t_pose(joints)
    ends = [[bind_pose(model, **{name: end}) for end in (0.0, 1.0)] for name in BUILDS]
    vertex_slopes, joint_slopes = (
        torch.stack([(high[part] - low[part]) / 2 for low, high in ends]) for part in (0, 1)
    )
    bind_joints = torch.cat([joints[None], joint_slopes])
    weights, weight_joints = merged_weights(model).topk(4)
    tensors = {
        # Row 0 is the average body, and each further row the change for one unit of shape.
        "vertices": torch.cat([vertices[None], vertex_slopes]),
        "joints": bind_joints,
        "offsets": torch.stack([t_pose_offsets(row, turns) for row in bind_joints]),
        "to_t_pose": turns,
        "faces": model.faces.short(),
        "weights": (weights / weights.sum(1, keepdim=True)).half(),
        "weight_joints": weight_joints.byte(),
    }
    credit = "Baked from Anny (NAVER Corp., Apache-2.0), whose mesh is MakeHuman's (CC0)."
    save_file({name: t.contiguous() for name, t in tensors.items()}, BAKED, {"credit": credit})


if __name__ == "__main__":
    main()
