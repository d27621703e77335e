"""Small picture filters on CPU tensors (H, W)."""

import cv2
import numpy as np
import torch
from torch import Tensor


def dilate(image: Tensor, radius: int) -> Tensor:
    """The largest value within a square of `radius`; for a bool picture, the grown mask."""
    values = image.to(torch.uint8) if image.dtype == torch.bool else image
    square = np.ones((2 * radius + 1, 2 * radius + 1), np.uint8)
    return torch.from_numpy(cv2.dilate(values.numpy(), square)).to(image.dtype)


def erode(image: Tensor, radius: int) -> Tensor:
    return -dilate(-image, radius)


def blur(image: Tensor, sigma: float) -> Tensor:
    return torch.from_numpy(cv2.GaussianBlur(image.float().numpy(), (0, 0), sigma))


def resize(image: Tensor, size: tuple[int, int]) -> Tensor:
    return torch.from_numpy(cv2.resize(image.float().numpy(), size))


def spread(total: Tensor, weight: Tensor, sigma: float, fade: float) -> Tensor:
    """The local mean of scattered values, which fades to 0 where their density is under `fade`."""
    return blur(total, sigma) / (blur(weight, sigma) + fade)


def sharpen_edges(depth: Tensor, radius: int = 3) -> Tensor:
    """Move the ramp that a network draws at an object's outline onto the surface at either end.

    Seen from the side, a ramp would be a sheet that joins the object to what is behind it.
    """
    inverse = 1 / depth
    near, far = dilate(inverse, radius), erode(inverse, radius)
    wider = dilate(inverse, 3 * radius) - erode(inverse, 3 * radius)
    is_step = (near - far > 0.1 * near) & (near - far > 0.55 * wider)  # a slope gives a third
    return 1 / torch.where(is_step, torch.where(2 * inverse > near + far, near, far), inverse)


def bridge(depth: Tensor, known: Tensor) -> Tensor:
    """Replace the depth outside `known` by straight lines across each row.

    Inverse depth is linear on a plane, and the line where floor meets wall runs along the rows,
    so both carry on through the upright gap that a person leaves.
    """
    inverse, columns = (1 / depth).numpy(), np.arange(depth.shape[1])
    for row, kept in zip(inverse, known.numpy(), strict=True):
        if kept.any():
            row[:] = np.interp(columns, columns[kept], row[kept])
    bridged = torch.from_numpy(inverse)
    return 1 / torch.where(known, bridged, blur(bridged, len(depth) / 150))
