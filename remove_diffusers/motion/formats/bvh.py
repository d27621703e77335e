"""BVH text in and out."""

import re
import warnings
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import roma
import torch
from torch import Tensor

from remove_diffusers.body.skeleton import JOINT, JOINT_NAMES, PARENTS
from remove_diffusers.errors import InputError
from remove_diffusers.files import PathLike, atomic_path
from remove_diffusers.motion.formats.checks import numbers
from remove_diffusers.motion.formats.retarget import retarget
from remove_diffusers.motion.formats.rig import Rig
from remove_diffusers.motion.formats.timing import Timing
from remove_diffusers.motion.motion import Motion, plain_motion

MAX_JOINTS = 2000
_HEADER = re.compile(r"\bMOTION\s+Frames\s*:\s*(\d+)\s+Frame\s+Time\s*:\s*(\S+)", re.IGNORECASE)
_STATEMENT = re.compile(
    r"\b(?:ROOT|JOINT)[ \t]+(?P<name>[^{\n]*)|(?P<end>End\s+Site[^}]{0,999}})|(?P<close>})"
    r"|\bOFFSET(?P<offset>(?:\s+[^\s}]+){3})|(?P<channel>\b[XYZ](?:position|rotation))",
    re.IGNORECASE,
)
# BVH has no room for notes, so our rotation order says whether a motion has been refined.
_ORDER_IF_REFINED = {True: "ZXY", False: "ZYX"}


@dataclass
class _Joint:
    name: str
    parent: int
    offset: list[float] = field(default_factory=lambda: [0.0] * 3)
    channels: list[str] = field(default_factory=list)


def read_bvh(path: Path, timing: Timing) -> Motion:
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    header = _HEADER.search(text)
    if not header:
        raise InputError("it has no MOTION, Frames and Frame Time; save it as BVH in UTF-8")
    joints = _parse_hierarchy(text[: header.start()])
    frames, frame_time = int(header[1]), float(header[2])
    fps = round(1 / frame_time, 2) if frame_time else 0
    refined = _is_our_export(joints, _ORDER_IF_REFINED[True])
    fps = timing.rate(frames, fps, joints=len(joints), refined=refined)
    with warnings.catch_warnings(action="ignore"):  # An empty table is reported below.
        table = np.loadtxt(text[header.end() :].splitlines(), np.float32, ndmin=2)
    if abs(len(table) - frames) > 1 or not len(table):  # Some exporters miscount by one.
        raise InputError(f"it holds {len(table)} of the {frames} frames that it declares")

    data = {"MOTION": table, "OFFSET": [joint.offset for joint in joints]}
    values = numbers(data, "MOTION", (None, sum(len(joint.channels) for joint in joints)))
    offsets = numbers(data, "OFFSET", (None, 3))
    rotations, shifts = _local_transforms(joints, offsets, values)
    if refined or _is_our_export(joints, _ORDER_IF_REFINED[False]):
        ours = torch.tensor([JOINT[joint.name] for joint in joints]).argsort()
        turns = roma.rotmat_to_rotvec(rotations[:, ours])
        return replace(plain_motion(turns, shifts[:, 0], offsets[ours], fps), refined=refined)
    return retarget(_posed_rig(joints, offsets, rotations, shifts), fps)


def _parse_hierarchy(text: str) -> list[_Joint]:
    joints: list[_Joint] = []
    current = -1
    for statement in _STATEMENT.finditer(text):
        if statement["name"] is not None:
            if joints and current < 0:
                raise InputError("it holds more than one skeleton; export one person")
            if len(joints) == MAX_JOINTS:
                raise InputError(f"it is over the limit of {MAX_JOINTS} joints")
            joints.append(_Joint(statement["name"].strip(), parent=current))
            current = len(joints) - 1
        elif current < 0:
            raise InputError(f"its hierarchy has {statement[0].split()[0]!r} outside any joint")
        elif statement["close"]:
            current = joints[current].parent
        elif statement["offset"]:
            joints[current].offset = [float(word) for word in statement["offset"].split()]
        elif statement["channel"]:
            joints[current].channels.append(statement["channel"].lower())
    if current >= 0 or not joints:
        raise InputError("its hierarchy has no ROOT, or a brace that is never closed")
    return joints


def _local_transforms(
    joints: list[_Joint], offsets: Tensor, values: Tensor
) -> tuple[Tensor, Tensor]:
    """Rotations (T, N, 3, 3) and translations (T, N, 3), each relative to the parent."""
    rotations = torch.eye(3).repeat(len(joints), len(values), 1, 1)
    shifts = offsets[:, None].repeat(1, len(values), 1)
    columns = iter(values.T.contiguous())
    for number, joint in enumerate(joints):
        for channel, column in zip(joint.channels, columns, strict=False):
            axis = "xyz".index(channel[0])
            if channel.endswith("rotation"):
                angle = column.deg2rad()[:, None]
                cosine, sine = angle.cos(), angle.sin()
                u, v = (rotations[number, ..., (axis + step) % 3] for step in (1, 2))
                u[:], v[:] = cosine * u + sine * v, cosine * v - sine * u
            else:
                shifts[number, :, axis] = column
        # Position channels replace the offset, unless an exporter left them at zero.
        if joint.parent >= 0 and shifts[number].norm(dim=-1).max() < 0.01 * offsets[number].norm():
            shifts[number] += offsets[number]
    return rotations.transpose(0, 1), shifts.transpose(0, 1)


def _posed_rig(joints: list[_Joint], offsets: Tensor, rotations: Tensor, shifts: Tensor) -> Rig:
    rest, orientations, positions = offsets.clone(), rotations.clone(), shifts.clone()
    for number, joint in enumerate(joints[1:], 1):
        parent = orientations[:, joint.parent]
        rest[number] += rest[joint.parent]
        orientations[:, number] = parent @ rotations[:, number]
        bone = (parent * shifts[:, number, None]).sum(-1)
        positions[:, number] = positions[:, joint.parent] + bone
    # CMU's files and others open with one frame of T-pose, which would be a jump in the motion.
    steps = positions[:4].diff(dim=0).norm(dim=-1).amax(1)
    if len(steps) == 3 and steps[0] > 10 * steps[1:].max() + 0.1 * positions[0].std(0).norm():
        orientations[0], positions[0] = orientations[1], positions[1]
    names, parents = [joint.name for joint in joints], [joint.parent for joint in joints]
    return Rig(names, parents, rest, orientations, positions)


def _descendants(joint: int) -> list[int]:
    """A joint and all below it, in the order that BVH nests them."""
    children = (child for child, parent in enumerate(PARENTS) if parent == joint)
    return [joint, *(below for child in children for below in _descendants(child))]


def _channels(joint: int, order: str) -> list[str]:
    positions = [] if joint else ["xposition", "yposition", "zposition"]
    return positions + [f"{axis}rotation" for axis in order.lower()]


def _is_our_export(joints: list[_Joint], order: str) -> bool:
    """Such a file is already in metres and on our floor, so it needs no retargeting."""
    layout = [(JOINT_NAMES[joint], _channels(joint, order)) for joint in _descendants(0)]
    x, height, z = joints[0].offset
    return [(j.name, j.channels) for j in joints] == layout and x == z == 0 and 0.2 < height < 2


def write_bvh(motion: Motion, path: PathLike) -> None:
    """Write a BVH in metres with Y up, which Blender imports with its default settings."""
    order = _ORDER_IF_REFINED[motion.refined]
    rotations = roma.rotvec_to_rotmat(motion.rotations[:, _descendants(0)].double())
    # Unwrapped, so that a program that interpolates the curves adds no spins.
    angles = np.unwrap(roma.rotmat_to_euler(order, rotations).numpy(), axis=0)
    table = np.hstack([motion.root.numpy(), np.degrees(angles).reshape(len(motion), -1)])
    header = [
        "HIERARCHY",
        *_describe(0, motion.offsets, order),
        "MOTION",
        f"Frames: {len(motion)}",
        f"Frame Time: {1 / motion.fps:.9f}",
    ]
    with atomic_path(path) as partial:
        np.savetxt(partial, table, fmt="%.5f", header="\n".join(header), comments="")


def _describe(joint: int, offsets: Tensor, order: str) -> list[str]:
    def offset(vector: Tensor) -> str:
        return "OFFSET " + " ".join(f"{value:.6f}" for value in vector.tolist())

    children = [child for child, parent in enumerate(PARENTS) if parent == joint]
    channels = [channel.capitalize() for channel in _channels(joint, order)]
    lines = [offset(offsets[joint]), f"CHANNELS {len(channels)} {' '.join(channels)}"]
    lines += [line for child in children for line in _describe(child, offsets, order)]
    if not children:
        lines += ["End Site", "{", "\t" + offset(0.7 * offsets[joint]), "}"]
    title = f"{'JOINT' if joint else 'ROOT'} {JOINT_NAMES[joint]}"
    return [title, "{", *(f"\t{line}" for line in lines), "}"]
