"""Our motion.npz, which users may have edited.

It holds the motion twice: as `joints`, and as the `rotations`, `root` and `offsets` that give them.
Where the two disagree, the one that was edited is used.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from remove_diffusers.body import SHAPE_NAMES
from remove_diffusers.body.skeleton import JOINT_NAMES, PARENTS
from remove_diffusers.errors import InputError
from remove_diffusers.motion.formats.checks import numbers, stated_rate, stored_camera
from remove_diffusers.motion.formats.timing import Timing
from remove_diffusers.motion.motion import (
    CHECKSUMMED,
    FORMAT_VERSION,
    JointPositions,
    Motion,
    checksum,
)

TOLERANCE = 1e-3  # metres


def read_own(data: Mapping[str, Any], timing: Timing) -> Motion | JointPositions:
    if "format_version" in data and numbers(data, "format_version", ()) > FORMAT_VERSION:
        raise InputError("a newer remove-diffusers wrote it; upgrade this one")
    refined = "refined" in data and bool(numbers(data, "refined", ()))
    frames = len(
        np.atleast_1d(data["rotations"] if "rotations" in data else data.get("joints", ()))
    )
    fps = timing.rate(frames, stated_rate(data, "fps"), refined=refined)
    if "rotations" not in data:
        return _joint_positions(data, fps)
    if "joints" not in data:
        return _motion(data, fps, refined)

    positions = _joint_positions(data, fps)
    motion = _motion(data, fps, refined)
    alike = positions.joints.shape == motion.joints.shape
    if alike and positions.joints.allclose(motion.joints, atol=TOLERANCE):
        return motion
    edited = _edited(data) if "checksums" in data else _probably_edited(positions, motion)
    if edited == ["joints"]:
        return replace(positions, unedited=motion if len(positions.joints) == frames else None)
    if edited and "joints" not in edited:
        return motion
    others = " and ".join(repr(key) for key in edited if key != "joints") or "'rotations' or 'root'"
    cause = "were both edited, and disagree" if edited else "disagree, and either may be the edit"
    raise InputError(
        f"its 'joints' and its {others} {cause}; delete 'joints' to use the rotations and root, "
        "or 'rotations' to use the joints"
    )


def _edited(data: Mapping[str, Any]) -> list[str]:
    stored = np.ravel(data["checksums"]).tolist()
    return [k for k, old in zip(CHECKSUMMED, stored, strict=False) if checksum(data[k]) != old]


def _probably_edited(positions: JointPositions, motion: Motion) -> list[str]:
    """For a file without checksums. Editing joints changes bone lengths; editing rotations cannot.

    A moved `root` and joints that were all moved alike cannot be told apart, and give no name.
    """
    joints = positions.joints
    if joints.shape != motion.joints.shape:
        return ["joints"]
    bones = (joints[:, 1:] - joints[:, PARENTS[1:]]).norm(dim=-1)
    if not bones.allclose(motion.offsets[1:].norm(dim=-1), atol=TOLERANCE / 10):
        return ["joints"]
    return ["rotations"] if joints[:, 0].allclose(motion.root, atol=TOLERANCE) else []


def _joint_positions(data: Mapping[str, Any], fps: float) -> JointPositions:
    if "joint_names" not in data:
        raise InputError("it has no 'joint_names'")
    names = tuple(np.ravel(data["joint_names"]).astype(str).tolist())
    joints = numbers(data, "joints", (None, len(names), 3), gaps=True)
    if not len(joints):
        raise InputError("its 'joints' has no frames")
    return JointPositions(joints, names, fps)


def _motion(data: Mapping[str, Any], fps: float, refined: bool) -> Motion:
    rotations = numbers(data, "rotations", (None, len(JOINT_NAMES), 3))
    frames = len(rotations)
    head_scale = float(numbers(data, "head_scale", ())) if "head_scale" in data else 1.0
    if head_scale <= 0:
        raise InputError(f"its 'head_scale' is {head_scale:g}, where a size above 0 is needed")
    return Motion(
        fps,
        rotations,
        root=numbers(data, "root", (frames, 3)),
        offsets=numbers(data, "offsets", (len(JOINT_NAMES), 3)),
        shape=numbers(data, "shape", (len(SHAPE_NAMES),)),
        present=numbers(data, "present", (frames,)).bool(),
        camera=stored_camera(data, frames),
        refined=refined,
        head_scale=head_scale,
    )
