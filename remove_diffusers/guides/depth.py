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
_SPARE = 0.01  # of the range


@dataclass(frozen=True)
class DepthEncoding:
    """White at `near_percentile` of a whole shot's depth, black at `far_percentile`.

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

    def range_of(
        self, depth: Tensor, people: tuple[float, float] | None = None
    ) -> tuple[float, float]:
        """The metres that are white and black, for a shot (T, H, W) or a sample of its frames.

        The range widens to hold `people`, their nearest and farthest metres, without clipping.
        """
        step = int((depth.numel() / _MOST_SAMPLES) ** 0.5) + 1
        sample = depth[:, step // 2 :: step, step // 2 :: step].float().cpu().numpy()
        near, far = np.percentile(sample, [self.near_percentile, self.far_percentile])
        if people is not None:
            near, far = min(near, people[0]), max(far, people[1])
            # Rounding must not take the people's own ends to white or black.
            if self.inverse:
                spare = _SPARE * (1 / near - 1 / far)
                limits = 1 / (1 / people[0] + spare), 1 / max(1 / people[1] - spare, 0.5 / far)
            else:
                spare = _SPARE * (far - near)
                limits = max(people[0] - spare, 0.1 * near), people[1] + spare
            near, far = min(near, limits[0]), max(far, limits[1])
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
    clothed: bool = True  # False gives the paper's: bare bodies, and no things
    people: bool = True  # False gives the background alone
    needs_background = precise = True

    def draw(self, view: View) -> Iterator[Tensor]:
        depth_range = self._range(view)
        for frames in view.chunks:
            if not self.people:
                depth = view.background(frames)[0].cpu()
            else:
                depth = (view.clothed(frames) if self.clothed else view.layers(frames)).depth
            yield self.encoding.grey(depth, depth_range)

    def describe(self, view: View) -> dict[str, Any]:
        white, black = (round(metres, 4) for metres in self._range(view))
        metres = {"white_metres": white, "black_metres": black}
        return {"depth_encoding": asdict(self.encoding) | metres}

    def _range(self, view: View) -> tuple[float, float]:
        sample = view.depth_sample
        if not self.people:
            return self.encoding.range_of(sample.background)
        return self.encoding.range_of(sample.depth, sample.people)
