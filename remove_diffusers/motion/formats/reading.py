"""`read_motion_file`: tell the formats apart, and hand the file to its reader."""

import zipfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from remove_diffusers.errors import ARRAY_DAMAGE, InputError
from remove_diffusers.files import PathLike
from remove_diffusers.motion.formats import smpl
from remove_diffusers.motion.formats.bvh import read_bvh
from remove_diffusers.motion.formats.joint_arrays import read_joint_array
from remove_diffusers.motion.formats.own import read_own
from remove_diffusers.motion.formats.pickles import read_pickled_arrays
from remove_diffusers.motion.formats.timing import Timing
from remove_diffusers.motion.motion import JointPositions, Motion

MOTION_SUFFIXES = (".npz", ".npy", ".pkl", ".smpl", ".pt", ".bvh")
# Motion formats that we do not read. They are refused as such, and not as broken videos.
UNREAD_SUFFIXES = (".amc", ".c3d", ".dae", ".fbx", ".glb", ".gltf", ".trc", ".usd", ".vmd")
MAX_BYTES = 1_000_000_000  # on disk, and unpacked

# The reader for a dict of arrays, by the first of these keys that it has.
_READERS: dict[str, Callable[[Mapping[str, Any], Timing], Motion | JointPositions]] = {
    "bodyPose": smpl.read_smpl_codec,
    "poses": smpl.read_amass,
    "smpl_poses": smpl.read_aist,
    "joint_names": read_own,
    "body_pose": smpl.read_gvhmr,
    "joints": read_own,
    "rotations": read_own,
}


def is_motion_file(path: PathLike) -> bool:
    """Whether the name is that of a motion file, in a format that we read or not."""
    return Path(path).suffix.lower() in MOTION_SUFFIXES + UNREAD_SUFFIXES


def read_motion_file(
    path: PathLike,
    fps: float | None = None,
    check_seconds: Callable[[float], None] | None = None,
) -> Motion | JointPositions:
    """Read a file in any format of docs/files.md. No pickled code is run.

    A file with rotations gives a `Motion`, in metres and standing on the floor. One with only
    joints gives `JointPositions`, to which a body is yet to be fitted. `fps` is the rate of a file
    that states none; without it, the result's `notes` say which was assumed. `check_seconds` may
    refuse an unrefined motion's duration before its frames are read.
    """
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path} does not exist.")
    timing = Timing(path.name, fps, check_seconds)
    try:
        return replace(_read(path, timing), notes=tuple(timing.notes))
    except InputError as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise InputError(f"Cannot use {path}: {cause[0].lower()}{cause[1:]}.") from None
    except ARRAY_DAMAGE as error:
        raise InputError(f"Cannot read {path}: {error}".splitlines()[0]) from None


def _read(path: Path, timing: Timing) -> Motion | JointPositions:
    suffix = path.suffix.lower()
    if suffix in UNREAD_SUFFIXES:
        raise InputError(f"motion is not read from {suffix[1:].upper()} files; convert it to BVH")
    if suffix not in MOTION_SUFFIXES:
        raise InputError(f"a motion file's name ends in one of {', '.join(MOTION_SUFFIXES)}")
    _check_bytes(path.stat().st_size)
    if suffix == ".bvh":
        return read_bvh(path, timing)
    if suffix == ".npy":
        return read_joint_array(path, timing)
    if suffix == ".pkl":
        return _read_arrays(read_pickled_arrays(path.read_bytes()), timing)
    with zipfile.ZipFile(path) as archive:
        _check_bytes(sum(member.file_size for member in archive.infolist()))
    if suffix == ".pt":
        return smpl.read_gvhmr(smpl.gvhmr_arrays(path), timing)
    with np.load(path) as data:
        return _read_arrays(data, timing)


def _check_bytes(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"it is over the limit of {MAX_BYTES // 10**9} GB; cut it shorter")


def _read_arrays(data: Mapping[str, Any], timing: Timing) -> Motion | JointPositions:
    for key, reader in _READERS.items():
        if key in data:
            return reader(data, timing)
    held = ", ".join(repr(key[:40]) for key in list(data)[:8]) or "nothing"
    raise InputError(
        f"it holds {held}, which is no layout that is read: those have 'joints' (ours), "
        "'poses' (AMASS), 'smpl_poses' (AIST++), 'body_pose' (GVHMR) or 'bodyPose' (.smpl)"
    )
