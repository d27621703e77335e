"""What every reader asks of a file's numbers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from remove_diffusers.camera import Camera
from remove_diffusers.errors import InputError

MAX_MAGNITUDE = 1e7  # larger values only come from damage, and overflow when squared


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
    values = values.astype(np.float64) if values.itemsize < 4 else values  # float16 overflows
    if not ((np.abs(values) < MAX_MAGNITUDE) | (gaps & np.isnan(values))).all():
        raise InputError(f"its {key!r} holds values that are missing, infinite or far too large")
    return torch.from_numpy(values.astype(np.float32))


def stated_rate(data: Mapping[str, Any], *keys: str) -> float | None:
    """The number under the first of these keys that the file has, at its full precision."""
    for key in keys:
        if key in data:
            numbers(data, key, ())
            return float(np.asarray(data[key]).item())
    return None


def per_frame(data: Mapping[str, Any], key: str, frames: int, shape: tuple[int, ...]) -> Tensor:
    """(frames, *shape), from one value for the whole clip or one for each frame."""
    is_constant = np.ndim(data.get(key, ())) == len(shape)
    values = numbers(data, key, shape if is_constant else (frames, *shape))
    return values.expand(frames, *shape).clone()


def checked_camera(K: Tensor, world_to_camera: Tensor, size: Tensor) -> Camera:
    """A camera from a file's K (T, 3, 3), poses (T, 4, 4) and picture size (2,)."""
    width, height = size.round().int().tolist()
    if min(width, height) < 1 or not (K[:, [0, 1], [0, 1]] > 0).all():
        raise InputError("its camera's focal length and picture size must be positive")
    rotations = world_to_camera[:, :3, :3]
    if not (rotations @ rotations.mT).allclose(torch.eye(3), atol=0.05):
        raise InputError("its camera's poses are not rotations and positions")
    return Camera(K, world_to_camera, (width, height))


def stored_camera(data: Mapping[str, Any], frames: int) -> Camera | None:
    """The camera of `K`, `world_to_camera` and `image_size`."""
    if "K" not in data:
        return None
    poses = per_frame(data, "world_to_camera", frames, (4, 4))
    K = per_frame(data, "K", frames, (3, 3))
    return checked_camera(K, poses, numbers(data, "image_size", (2,)))
