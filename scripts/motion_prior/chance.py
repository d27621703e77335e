"""Random draws for batches laid out as (time, batch, ...)."""

from functools import cache

import torch
from torch import Tensor

from remove_diffusers.motion.prior.network import WINDOW
from remove_diffusers.series import smooth


def uniform(low: float, high: float, *shape: int) -> Tensor:
    return low + (high - low) * torch.rand(shape)


def sometimes(share: float, *shape: int) -> Tensor:
    return torch.rand(shape) < share


@cache
def _blur(frames: float) -> Tensor:
    blur = smooth(torch.eye(3 * WINDOW), frames)[WINDOW : 2 * WINDOW]
    return blur / blur.norm(dim=1, keepdim=True)


def wander(frames: float, *shape: int) -> Tensor:
    """(WINDOW, ...) noise of unit spread that changes over about this many frames."""
    return torch.tensordot(_blur(frames), torch.randn(3 * WINDOW, *shape), dims=1)


def span_phase(shortest: float, longest: float, batch: int) -> Tensor:
    """(WINDOW, batch): runs from 0 to 1 across a random span, and is outside that elsewhere."""
    length = shortest * (longest / shortest) ** torch.rand(batch)
    start = torch.rand(batch) * (WINDOW + length) - length
    return (torch.arange(WINDOW)[:, None] - start) / length


def span(share: Tensor | float, shortest: float, longest: float, batch: int) -> Tensor:
    """(WINDOW, batch) bool: one random span, in this share of the clips."""
    phase = span_phase(shortest, longest, batch)
    return (phase >= 0) & (phase < 1) & (torch.rand(batch) < share)
