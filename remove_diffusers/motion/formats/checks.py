"""What every reader asks of a file's numbers, and the largest motion that is accepted."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from remove_diffusers.errors import InputError

MAX_BYTES = 1_000_000_000  # on disk, and unpacked
MAX_FRAMES = 216_000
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
