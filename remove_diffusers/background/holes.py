"""Filling holes in depth maps (T, H, W), where 0 marks a hole."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import interpolate, pad

_FAR_SIDE = 0.85  # a rim this near to the hole's farthest depth belongs to the same surface


def fill_holes(depth: Tensor, default: float = 0.0) -> Tensor:
    """Fill each hole smoothly from the far side of its rim. An empty frame becomes `default`.

    A hole that opens behind an object shows more of what is behind, not more of the object.
    """
    coarse = _farthest_of_four(depth)
    rim = coarse * _farthest_around(1 - _of_four(depth, torch.minimum).sign())
    # A trace of depth in all known pixels keeps one hole's far side out of the next hole.
    farthest = _push_pull(rim + 1e-6 * coarse, _farthest_of_four, _farthest_around, default)
    # Looking a few pixels around lets a ragged outline's own small holes see the far side too.
    across = _doubled(_farthest_around(_farthest_around(_farthest_of_four(farthest))))
    across = across[:, : rim.shape[1], : rim.shape[2]]
    far_rim = rim * (rim - _FAR_SIDE * across).sign_().clamp_(min=0)
    filling = _push_pull(far_rim, _mean_of_four, lambda level: level, default)
    return under(depth, _doubled(filling))


def _push_pull(
    depth: Tensor,
    halve: Callable[[Tensor], Tensor],
    spread: Callable[[Tensor], Tensor],
    default: float,
) -> Tensor:
    """Fill the holes of each level of a pyramid from the filled level above it."""
    if depth.shape[1:] == (1, 1):
        return torch.where(depth > 0, depth, default)
    return under(depth, _doubled(spread(_push_pull(halve(depth), halve, spread, default))))


def under(depth: Tensor, filling: Tensor) -> Tensor:
    """`depth` with `filling` in its holes: `torch.where`, at a third of its cost on a CPU."""
    filling = filling[:, : depth.shape[1], : depth.shape[2]]
    return depth.sign().neg_().add_(1).mul_(filling).add_(depth)


def _doubled(depth: Tensor) -> Tensor:
    return interpolate(depth[:, None], scale_factor=2, mode="bilinear")[:, 0]


def _of_four(depth: Tensor, join: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    height, width = depth.shape[1:]
    even = pad(depth, (0, width % 2, 0, height % 2), "replicate") if (width | height) % 2 else depth
    rows = join(even[:, ::2], even[:, 1::2])
    return join(rows[..., ::2], rows[..., 1::2])


def _farthest_of_four(depth: Tensor) -> Tensor:
    return _of_four(depth, torch.maximum)


def _mean_of_four(depth: Tensor) -> Tensor:
    return _of_four(depth, torch.add) / _of_four(depth.sign(), torch.add).clamp_(min=1)


def _farthest_around(depth: Tensor) -> Tensor:
    """The largest of each pixel's 3x3 neighbours."""
    padded = pad(depth, (1, 1, 1, 1))
    rows = torch.maximum(padded[:, :-2], padded[:, 1:-1]).clamp_(min=padded[:, 2:])
    return torch.maximum(rows[..., :-2], rows[..., 1:-1]).clamp_(min=rows[..., 2:])
