"""What every guide does."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

import torch
from torch import Tensor

from remove_diffusers.guides.view import View


class Guide(ABC):
    """One kind of guide video, in one encoding."""

    needs_background: ClassVar[bool] = False  # if no guide does, no depth model is loaded
    precise: ClassVar[bool] = False  # its levels are data, so its file is almost lossless

    @abstractmethod
    def draw(self, view: View) -> Iterator[Tensor]:
        """uint8 frames (t, H, W, 3), or grey (t, H, W), for each of `view.chunks` in turn."""

    def describe(self, view: View) -> dict[str, Any]:
        """Entries for report.json."""
        return {}

    def frames(self, view: View) -> Tensor:
        """The whole video, uint8 (T, H, W, 3)."""
        frames = torch.empty(len(view), *view.camera.size[::-1], 3, dtype=torch.uint8)
        for span, chunk in zip(view.chunks, self.draw(view), strict=True):
            frames[span] = chunk if chunk.ndim == 4 else chunk[..., None]
        return frames
