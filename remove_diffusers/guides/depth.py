"""The depth video: people and background, with metres encoded as grey."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from remove_diffusers.errors import InputError
from remove_diffusers.guides.guide import Guide
from remove_diffusers.guides.view import View

_MOST_SAMPLES = 2_000_000


@dataclass(frozen=True)
class DepthEncoding:
    """White at `near_percentile` of the whole clip's depth, black at `far_percentile`.

    Grey is linear in metres between them, or in 1 / metres with `inverse`. The defaults are those
    of the public Wan2.2-Fun weights. An adapter's config holds `dataclasses.asdict` of this.
    """

    near_percentile: float = 2.0
    far_percentile: float = 85.0
    inverse: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.near_percentile < self.far_percentile <= 100:
            raise InputError(
                "A depth encoding needs 0 <= near_percentile < far_percentile <= 100, "
                f"not {self.near_percentile} and {self.far_percentile}."
            )

    def range_of(self, depth: Tensor) -> tuple[float, float]:
        """The metres that are white and black, for a clip (T, H, W) or a sample of its frames."""
        step = int((depth.numel() / _MOST_SAMPLES) ** 0.5) + 1
        sample = depth[:, step // 2 :: step, step // 2 :: step].float().cpu().numpy()
        near, far = np.percentile(sample, [self.near_percentile, self.far_percentile])
        # A flat wall has no range of depth, and its rounding errors must not be spread over it.
        return float(near), float(max(far, near * 1.01))

    def grey(self, depth: Tensor, depth_range: tuple[float, float]) -> Tensor:
        """uint8 (T, H, W) for depth (T, H, W) in metres."""
        near, far = (1 / metres for metres in depth_range) if self.inverse else depth_range
        grey = torch.empty_like(depth, dtype=torch.uint8)
        for metres, levels in zip(depth, grey, strict=True):  # one frame stays in the cache
            values = metres.reciprocal() if self.inverse else metres
            levels.copy_((values - far).mul_(255 / (near - far)).add_(0.5).clamp_(0, 255))
        return grey

    def encode(self, depth: Tensor) -> Tensor:
        """uint8 (T, H, W, 3) for a whole clip's depth (T, H, W) in metres."""
        return torch.stack([self.grey(depth, self.range_of(depth))] * 3, dim=-1)


@dataclass(frozen=True)
class DepthGuide(Guide):
    encoding: DepthEncoding = DepthEncoding()
    needs_background = precise = True

    def draw(self, view: View) -> Iterator[Tensor]:
        depth_range = self.encoding.range_of(view.sampled_depth)
        return (self.encoding.grey(view.layers(span).depth, depth_range) for span in view.chunks)

    def describe(self, view: View) -> dict[str, Any]:
        white, black = (round(metres, 4) for metres in self.encoding.range_of(view.sampled_depth))
        metres = {"white_metres": white, "black_metres": black}
        return {"depth_encoding": asdict(self.encoding) | metres}
