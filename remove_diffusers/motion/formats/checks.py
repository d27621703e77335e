"""What every reader asks of a file's numbers, and the largest motion that is accepted."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from remove_diffusers.camera import Camera
from remove_diffusers.errors import InputError

MAX_BYTES = 1_000_000_000  # on disk, and unpacked
MAX_FRAMES = 108_000
MAX_JOINT_FRAMES = 100 * MAX_FRAMES
MAX_MAGNITUDE = 1e7  # larger values are damage, and overflow when squared


def check_frames(frames: int, joints: int = 1) -> None:
    if frames < 1:
        raise InputError("it has no frames")
    if frames > MAX_FRAMES or frames * joints > MAX_JOINT_FRAMES:
        limit = min(MAX_FRAMES, MAX_JOINT_FRAMES // joints)
        raise InputError(f"its {frames:,} frames are over the limit of {limit:,}; cut it shorter")


def checked_fps(fps: float) -> float:
    if not 0.1 <= fps <= 2000:
        raise InputError(f"its frame rate is {fps:g}; it must be from 0.1 to 2000")
    return fps


def numbers(
    data: Mapping[str, Any], key: str, shape: tuple[int | None, ...], gaps: bool = False
) -> Tensor:
    """`data[key]` as float32, of a shape in which None is any size. `gaps` lets NaN through."""
    if key not in data:
        raise InputError(f"it has no {key!r}")
    values = np.asarray(data[key])
    if not shape:
        values = values.squeeze()
    if values.dtype.kind not in "biuf":
        raise InputError(f"its {key!r} does not hold numbers")
    if values.ndim != len(shape) or any(
        size not in (None, found) for size, found in zip(shape, values.shape, strict=True)
    ):
        wanted = str(shape).replace("None", "any")
        raise InputError(f"its {key!r} has the shape {values.shape}, where {wanted} is needed")
    if not ((np.abs(values) < MAX_MAGNITUDE) | (gaps & np.isnan(values))).all():
        raise InputError(f"its {key!r} holds values that are missing, infinite or far too large")
    return torch.from_numpy(values.astype(np.float32))


def frame_rate(data: Mapping[str, Any], key: str) -> float:
    numbers(data, key, ())
    return checked_fps(float(np.asarray(data[key]).item()))


def stored_camera(data: Mapping[str, Any], frames: int) -> Camera | None:
    """The camera of `K`, `image_size` and one `world_to_camera` or one for each frame."""
    if "K" not in data:
        return None
    is_still = np.ndim(data.get("world_to_camera", ())) == 2
    poses = numbers(data, "world_to_camera", (4, 4) if is_still else (frames, 4, 4))
    width, height = numbers(data, "image_size", (2,)).int().tolist()
    K = numbers(data, "K", (3, 3)).repeat(frames, 1, 1)
    return Camera(K, poses.expand(frames, 4, 4).clone(), (width, height))
