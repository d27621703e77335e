"""A known motion, and a BVH writer that shares no code with the reader under test."""

import warnings

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from remove_diffusers import Motion
from remove_diffusers.body import rest_offsets
from remove_diffusers.body.skeleton import JOINT, JOINT_NAMES, PARENTS


def stroll():
    """A walk along +Z that turns its head, twists a wrist and closes a finger."""
    phase = torch.linspace(0, 4 * torch.pi, 41)
    rotations = torch.zeros(len(phase), len(JOINT), 3)
    for side, sign in (("left", 1), ("right", -1)):
        step = sign * phase.sin()
        rotations[:, JOINT[f"{side}_hip"], 0] = -0.5 * step.clamp(min=0)
        rotations[:, JOINT[f"{side}_knee"], 0] = 1.1 * step.clamp(min=0)
        rotations[:, JOINT[f"{side}_ankle"], 0] = -0.6 * step.clamp(min=0)
        rotations[:, JOINT[f"{side}_shoulder"], 2] = -1.2 * sign
        rotations[:, JOINT[f"{side}_elbow"], 1] = -sign * (0.6 + 0.4 * step)
        rotations[:, JOINT[f"{side}_wrist"], 0] = 0.5 * step + 0.9
        rotations[:, JOINT[f"{side}_index2"], 2] = -sign * (0.5 + 0.5 * step)
    rotations[:, JOINT["head"], 1] = 0.3 + 0.5 * phase.cos()
    rotations[:, JOINT["spine2"], 1] = 0.2 * phase.sin()
    offsets = rest_offsets()
    root = offsets[0] + torch.outer(phase / 6, torch.tensor([0.0, 0, 1]))
    return Motion(20.0, rotations, root, offsets, torch.zeros(3), torch.ones(len(root)).bool())


def _names(prefix, limbs, finger):
    trunk = {"pelvis": "Hips", "spine1": "Spine", "spine2": "Spine1", "spine3": "Spine2"}
    parts = ("hip", "knee", "ankle", "foot", "collar", "shoulder", "elbow", "wrist")
    limbs = dict(zip(parts, limbs.split(), strict=True))
    names = []
    for name in JOINT_NAMES:
        side, _, part = name.partition("_")
        if part:
            names.append(side.title() + (limbs.get(part) or finger(part[:-1], int(part[-1]))))
        else:
            names.append(trunk.get(name, name.title()))
    return [prefix + name for name in names]


def _rokoko_finger(finger, n):
    number = ["thumb", "index", "middle", "ring", "pinky"].index(finger) + 1
    bones = "Metacarpal Proximal Distal" if finger == "thumb" else "Proximal Medial Distal"
    return f"Finger{number}{bones.split()[n - 1]}"


NAMES = {
    "mixamo": _names(
        "mixamorig7:",
        "UpLeg Leg Foot ToeBase Shoulder Arm ForeArm Hand",
        lambda finger, n: f"Hand{finger.title()}{n}",
    ),
    "rokoko": _names("", "Thigh Shin Foot Toe Shoulder Arm ForeArm Hand", _rokoko_finger),
    "smpl": [name.replace("left_", "L_").replace("right_", "R_") for name in JOINT_NAMES],
}


def joint_axes(offsets, rest):
    """Each joint's axes (52, 3, 3) in our T-pose, for a rig whose zero pose is `rest`."""
    axes = np.tile(np.eye(3), (len(JOINT), 1, 1))
    for joint, name in enumerate(JOINT_NAMES):
        if rest == "A" and (joint >= JOINT["left_shoulder"]):
            axes[joint] = Rotation.from_euler("z", 0.8 if "left" in name else -0.8).as_matrix()
        if rest == "folded" and joint:  # every bone along +X, with a roll of its own
            child = JOINT.get(name.replace("wrist", "middle1")) if "wrist" in name else None
            child = child or (PARENTS.index(joint) if joint in PARENTS else joint)
            bone = (
                [0, 1, 0]
                if name in ("spine1", "spine2", "spine3", "neck", "head")
                else offsets[child]
            )
            across = [0, 0, 1] if abs(bone[0]) > abs(bone[1]) else [1, 0, 0]
            frame = Rotation.align_vectors([bone, across], np.eye(3)[:2], [np.inf, 1])[0]
            axes[joint] = (frame * Rotation.from_euler("x", joint * np.pi / 2)).as_matrix()
    return axes


def bvh_text(motion, names, unit=0.01, up="y", order="ZXY", rest="T"):
    world = Rotation.from_euler("x", 90 if up == "z" else 0, degrees=True).as_matrix()
    offsets = motion.offsets.double().numpy() / unit
    axes = joint_axes(offsets, rest) @ world.T
    turned = world @ motion.posed[0].double().numpy() @ axes
    columns = [motion.root.numpy() @ world.T / unit]

    def describe(joint):
        parent = PARENTS[joint]
        local = turned[:, parent].swapaxes(1, 2) @ turned[:, joint] if joint else turned[:, 0]
        with warnings.catch_warnings(action="ignore"):  # of gimbal lock
            columns.append(Rotation.from_matrix(local).as_euler(order, True))
        offset = axes[parent].T @ offsets[joint] if joint else np.zeros(3)
        channels = [f"{axis}position" for axis in "XYZ" if not joint]
        channels += [f"{axis}rotation" for axis in order]
        children = [describe(child) for child, above in enumerate(PARENTS) if above == joint]
        return "\n".join(
            [
                f"{'JOINT' if joint else 'ROOT'} {names[joint]}\n{{",
                "OFFSET {:g} {:g} {:g}".format(*offset),
                f"CHANNELS {len(channels)} {' '.join(channels)}",
                *(children or ["End Site\n{\nOFFSET 0 0 0\n}"]),
                "}",
            ]
        )

    header = f"HIERARCHY\n{describe(0)}\nMOTION\nFrames: {len(motion)}\nFrame Time: 0.05\n"
    return header + "".join(" ".join(f"{v:g}" for v in row) + "\n" for row in np.hstack(columns))
