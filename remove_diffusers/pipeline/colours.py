"""Matching the colours of drawn frames to those around them."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

_MOST_GAIN = 1.25
_SAMPLES = 50_000  # pixels


@dataclass(frozen=True, eq=False)
class Colours:
    """Each channel's mean and standard deviation (3,), in levels from 0 to 255."""

    mean: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, pixels: np.ndarray) -> Self:
        """`pixels` is uint8 (..., 3)."""
        flat = pixels.reshape(-1, 3)
        sample = flat[:: 1 + len(flat) // _SAMPLES].astype(np.float32)
        return cls(sample.mean(0), sample.std(0) + 1)

    def changed(self, before: Self, after: Self) -> Self:
        """These colours after the change that leads from `before` to `after`."""
        mean = self.mean + after.mean - before.mean
        return type(self)(mean, self.spread * after.spread / before.spread)

    def to(self, target: Self) -> np.ndarray:
        """The affine map (3, 4) that gives these colours those of `target`, for `recoloured`."""
        gain = (target.spread / self.spread).clip(1 / _MOST_GAIN, _MOST_GAIN)
        return np.column_stack([np.diag(gain), target.mean - gain * self.mean])


def recoloured(frame: np.ndarray, change: np.ndarray) -> np.ndarray:
    return cv2.transform(frame, change)
