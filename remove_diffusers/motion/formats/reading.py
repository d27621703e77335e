"""`read_motion_file`: tell the formats apart, and read our own."""

import tokenize
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from remove_diffusers.body import SHAPE_NAMES
from remove_diffusers.body.skeleton import JOINT_NAMES
from remove_diffusers.errors import InputError
from remove_diffusers.files import PathLike
from remove_diffusers.motion.formats import smpl
from remove_diffusers.motion.formats.bvh import read_bvh
from remove_diffusers.motion.formats.checks import (
    MAX_BYTES,
    check_frames,
    frame_rate,
    numbers,
    stored_camera,
)
from remove_diffusers.motion.motion import FORMAT_VERSION, JointPositions, Motion

MOTION_SUFFIXES = (".npz", ".smpl", ".pt", ".bvh")

# What zipfile and NumPy raise on damage, besides ValueError.
_DAMAGE = (zipfile.BadZipFile, zlib.error, tokenize.TokenError, EOFError, OSError, RuntimeError)


def read_motion_file(path: PathLike) -> Motion | JointPositions:
    """Read our npz, an AMASS npz, a .smpl, GVHMR's .pt or a BVH. No pickled code is run.

    A file with rotations gives a `Motion`, in metres and standing on the floor. An npz with only
    `joints`, `joint_names` and `fps` gives `JointPositions`, to which a body is yet to be fitted.
    """
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path} does not exist.")
    try:
        suffix = path.suffix.lower()
        if suffix not in MOTION_SUFFIXES:
            raise InputError(f"a motion file's name ends in one of {', '.join(MOTION_SUFFIXES)}")
        _check_bytes(path.stat().st_size)
        if suffix == ".bvh":
            return read_bvh(path)
        with zipfile.ZipFile(path) as archive:
            _check_bytes(sum(member.file_size for member in archive.infolist()))
        return smpl.read_gvhmr(path) if suffix == ".pt" else _read_arrays(path)
    except InputError as error:
        raise InputError(f"Cannot use {path}: {error}.") from None
    except (ValueError, MemoryError, *_DAMAGE) as error:
        raise InputError(f"Cannot read {path}: {error}".splitlines()[0]) from None


def _check_bytes(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"it is over the limit of {MAX_BYTES // 10**9} GB; cut it shorter")


def _read_arrays(path: Path) -> Motion | JointPositions:
    with np.load(path) as data:
        if "bodyPose" in data:
            return smpl.read_smpl_codec(data)
        if "poses" in data:
            return smpl.read_amass(data)
        if "joints" not in data:
            raise InputError("it has no 'joints' (our layout), 'poses' (AMASS) or 'bodyPose'")
        if "format_version" in data and numbers(data, "format_version", ()) > FORMAT_VERSION:
            raise InputError("a newer remove-diffusers wrote it; upgrade this one")
        positions = _joint_positions(data)
        if "rotations" not in data:
            return positions
        motion = _motion(data, positions.fps)
    # Whoever edits `joints` in a file of ours means the edit, not the parameters left beside it.
    unedited = positions.joints.shape == motion.joints.shape and positions.joints.allclose(
        motion.joints, atol=1e-3
    )
    return motion if unedited else positions


def _joint_positions(data: Mapping[str, Any]) -> JointPositions:
    if "joint_names" not in data:
        raise InputError("it has no 'joint_names'")
    names = tuple(np.ravel(data["joint_names"]).astype(str).tolist())
    joints = numbers(data, "joints", (None, len(names), 3), gaps=True)
    check_frames(len(joints))
    return JointPositions(joints, names, frame_rate(data, "fps"))


def _motion(data: Mapping[str, Any], fps: float) -> Motion:
    rotations = numbers(data, "rotations", (None, len(JOINT_NAMES), 3))
    frames = len(rotations)
    return Motion(
        fps,
        rotations,
        root=numbers(data, "root", (frames, 3)),
        offsets=numbers(data, "offsets", (len(JOINT_NAMES), 3)),
        shape=numbers(data, "shape", (len(SHAPE_NAMES),)),
        present=numbers(data, "present", (frames,)).bool(),
        camera=stored_camera(data, frames),
        refined=bool(data.get("refined", False)),
    )
