"""Turning one direction into another."""

import roma
import torch
from torch import Tensor


def nearest_axis(direction: Tensor) -> Tensor:
    """The signed coordinate axis (3,) that is closest to a direction."""
    axis = torch.eye(3)[direction.abs().argmax()]
    return axis if direction @ axis >= 0 else -axis


def swing(start: Tensor, end: Tensor) -> Tensor:
    """The least rotations (..., 3, 3) that turn directions `start` to `end` (..., 3)."""
    start, end = torch.broadcast_tensors(start, end)
    axis = start.cross(end, dim=-1)
    sine = axis.norm(dim=-1, keepdim=True)
    angle = torch.atan2(sine, (start * end).sum(-1, keepdim=True))
    # Between opposite directions, any axis across them will do.
    across = start.cross(torch.eye(3, dtype=start.dtype)[start.abs().argmin(-1)], dim=-1)
    axis = torch.where(sine > 1e-9, axis, across)
    return roma.rotvec_to_rotmat(angle * torch.nn.functional.normalize(axis, dim=-1))
