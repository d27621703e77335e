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
    """A Gaussian blur. Three box blurs stand in for a wide one, at one cost for any width."""
    values = image.float().numpy()
    if sigma < 3:
        return torch.from_numpy(cv2.GaussianBlur(values, (0, 0), sigma))
    for _ in range(3):
        values = cv2.blur(values, (2 * round(sigma) - 1,) * 2)
    return torch.from_numpy(values)


def resize(image: Tensor, size: tuple[int, int]) -> Tensor:
    return torch.from_numpy(cv2.resize(image.float().numpy(), size))


def spread(total: Tensor, weight: Tensor, sigma: float, fade: float) -> Tensor:
    """The local mean of scattered values, which fades to 0 where their density is under `fade`."""
    return blur(total, sigma) / (blur(weight, sigma) + fade)


def bridge(image: Tensor, known: Tensor, is_inverse_depth: bool = False) -> Tensor:
    """Replace float `image` (H, W) outside `known` by straight lines across each row.

    The horizon, and the line where floor meets wall, run along the rows, so they carry on through
    the upright gap that a person leaves. In inverse depth any plane does; and where a gap's two
    ends are on different things, the farther one fills it.
    """
    if not known.any():
        return image
    sigma, (height, width) = len(image) / 150, image.shape
    ends = blur(image * known, sigma) / blur(known, sigma).clamp(min=1e-6)
    columns = torch.arange(width)
    left = torch.where(known, columns, -1).cummax(dim=1).values
    right = torch.where(known, columns, width).fliplr().cummin(dim=1).values.fliplr()
    left, right = left.where(left >= 0, right), right.where(right < width, left)
    start, stop = (ends.gather(1, side.clamp(0, width - 1)) for side in (left, right))
    lines = start.lerp(stop, (columns - left) / (right - left).clamp(min=1))
    if is_inverse_depth:
        far, near = start.minimum(stop).clamp(min=1e-6), start.maximum(stop)
        lines = lines.lerp(far, (5 * (near / far - 1.15)).clamp(0, 1))
    rows = known.any(dim=1).nonzero()[:, 0]
    nearest_rows = rows[torch.searchsorted(rows, torch.arange(height)).clamp(max=len(rows) - 1)]
    lines = blur(lines[nearest_rows], sigma)
    # Far from their ends, rows are blended, or each leaf at the edge would draw a streak across.
    inward = (1 - 2 * blur(known, 8 * sigma)).clamp(min=0)
    return torch.where(known, image, lines.lerp(blur(lines, 3 * sigma), inward))


def inpaint(picture: Tensor, seen: Tensor) -> Tensor:
    """Paint uint8 `picture` (H, W, 3) outside `seen`: colours bridged, grain copied from beside.

    A depth network takes the smooth patch that usual inpainting leaves for something near and
    out of focus.
    """
    if seen.all():
        return picture
    sigma, weight = len(seen) / 60, seen.float()[..., None]
    share_seen = blur(seen, sigma).clamp(min=1e-6)
    smooth = blur(picture * weight, sigma) / share_seen[..., None]
    grain, filled = (picture - smooth) * weight, seen.clone()
    for share in (1 / 4, -1 / 4, 1 / 8, -1 / 8, 1 / 16, -1 / 16, 1 / 3, -1 / 3, 1 / 2):
        shift = round(share * seen.shape[1])
        copied = filled.roll(shift, dims=1) & ~filled
        grain[copied] = grain.roll(shift, dims=1)[copied]
        filled |= copied
    # A plain wall should stay plain, whatever stands a little way along it.
    strength = blur(grain.abs().mean(dim=-1), sigma / 2)
    beside = blur(grain.abs().mean(dim=-1) * seen, sigma) / share_seen
    grain *= torch.where(seen, 1, bridge(beside, seen) / strength.clamp(min=0.1)).clamp(max=1)[
        ..., None
    ]
    colours = torch.stack([bridge(plane, seen) for plane in smooth.unbind(dim=-1)], dim=-1)
    return (colours + grain).round().clamp(0, 255).to(torch.uint8)
