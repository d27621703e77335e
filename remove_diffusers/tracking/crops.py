"""The turned squares that MediaPipe's models look at, and their detectors' anchors."""

from typing import NamedTuple

import cv2
import numpy as np


class Crop(NamedTuple):
    """A square of a picture, in pixels. `angle` turns it clockwise on screen, in radians."""

    x: float
    y: float
    side: float
    angle: float = 0.0

    @classmethod
    def along(cls, centre: np.ndarray, up: np.ndarray, side: float) -> "Crop":
        """The square about `centre` (2,) whose top lies in the direction `up` (2,)."""
        angle = np.arctan2(up[0], -up[1])
        return cls(float(centre[0]), float(centre[1]), float(side), float(angle))

    @property
    def rotation(self) -> np.ndarray:
        """(2, 2), from the square's axes to the picture's."""
        cos, sin = np.cos(self.angle), np.sin(self.angle)
        return np.array([[cos, -sin], [sin, cos]])

    def to_picture(self, points: np.ndarray) -> np.ndarray:
        """Picture pixels (..., 2) of points given from 0 to 1 across the square."""
        return self.side * (points - 0.5) @ self.rotation.T + (self.x, self.y)

    def affine(self, side: int) -> np.ndarray:
        """(2, 3), from the array indices of a cut of `side` pixels to the picture's."""
        origin = self.to_picture(np.full(2, 0.5 / side)) - 0.5
        return np.column_stack([self.rotation * self.side / side, origin])

    def cut(self, picture: np.ndarray, side: int) -> np.ndarray:
        """This square of a uint8 picture, as float32 (side, side, 3) from 0 to 1."""
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        square = cv2.warpAffine(picture, self.affine(side), (side, side), flags=flags)
        return np.multiply(square, 1 / 255, dtype=np.float32)


def anchors(grids: dict[int, int]) -> np.ndarray:
    """A detector's anchor centres (N, 2), from 0 to 1, given anchors per cell by grid size."""
    layers = []
    for cells, count in grids.items():
        centres = (np.arange(cells) + 0.5) / cells
        layers.append(np.stack(np.meshgrid(centres, centres), -1).reshape(-1, 2).repeat(count, 0))
    return np.concatenate(layers)
