"""Masks kept as small squares of bits, and the rounded solids that they are the outlines of."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from remove_diffusers.camera import Size

_MARGIN = 1.16  # a square's side over that of the mask in it


@dataclass(frozen=True, eq=False)
class Silhouettes:
    """N masks. Places are in shares of the picture's width, so they hold at any size."""

    squares: np.ndarray  # (N, 3) float32: left, top and side; a side of 0 is an empty mask
    bits: np.ndarray  # (N, S, S / 8) uint8

    @classmethod
    def of(cls, mask: np.ndarray, side: int) -> "Silhouettes":
        """One bool `mask` (H, W) at `side` pixels. Where the picture cuts it, it carries on."""
        x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
        if not width:
            return cls(np.zeros((1, 3), np.float32), np.zeros((1, side, side // 8), np.uint8))
        length = _MARGIN * max(width, height) + 2
        square = np.array([x + (width - length) / 2, y + (height - length) / 2, length])
        flags, border = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE
        picture = mask.view(np.uint8) * np.uint8(255)
        cut = cv2.warpAffine(picture, _affine(square, side), (side, side), None, flags, border)
        cut[[0, 1, -2, -1]] = cut[:, [0, 1, -2, -1]] = 0
        return cls(
            np.array([square / mask.shape[1]], np.float32), np.packbits(cut[None] > 127, axis=-1)
        )

    @classmethod
    def joined(cls, parts: Sequence["Silhouettes"]) -> "Silhouettes":
        return cls(*(np.concatenate([vars(p)[name] for p in parts]) for name in vars(parts[0])))

    def __getitem__(self, index: int) -> "Silhouettes":
        return Silhouettes(self.squares[[index]], self.bits[[index]])

    def mask(self, index: int, size: Size) -> np.ndarray:
        """bool (H, W), in the picture scaled to `size`."""
        if not self.squares[index, 2]:
            return np.zeros(size[::-1], bool)
        cut = np.unpackbits(self.bits[index], axis=-1) * np.uint8(255)
        return cv2.warpAffine(cut, _affine(self.squares[index] * size[0], len(cut)), size) > 127

    def distances(self, index: int) -> np.ndarray:
        """float32 (S / 2, S / 2): how far inside the outline each cell is, in cells."""
        cut = np.unpackbits(self.bits[index], axis=-1)
        inside, outside = (cv2.distanceTransform(x, cv2.DIST_L2, 5) for x in (cut, 1 - cut))
        signed = (inside - outside + 0.5 - cut) / 2  # the outline runs between pixels
        halved = cv2.resize(signed, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        return cv2.GaussianBlur(halved, (3, 3), 0.5)


def _affine(square: np.ndarray, side: int) -> np.ndarray:
    """(2, 3) from the array indices of a square of `side` pixels to the picture's."""
    step = square[2] / side
    return np.column_stack([step * np.eye(2), square[:2] + (step - 1) / 2])


@dataclass(frozen=True, eq=False)
class Inflated:
    """The union of all spheres that fit in an outline, as heights over a sheet of triangles."""

    cells: tuple[np.ndarray, np.ndarray]  # (V,) each: the row and the column of each point
    points: np.ndarray  # (V, 2) x and y, from 0 to 1 across the square
    heights: np.ndarray  # (V,) in sides of the square, 0 on the outline
    faces: np.ndarray  # (F, 3) facing the camera

    @classmethod
    def of(cls, distances: np.ndarray) -> "Inflated":
        """From `Silhouettes.distances`."""
        side, inside = len(distances), distances > 0
        corners = np.array([[0, side, 1], [1, side, side + 1]])
        touched = inside[:-1, :-1] | inside[1:, :-1] | inside[:-1, 1:] | inside[1:, 1:]
        quads = np.flatnonzero(np.pad(touched, (0, 1)))
        faces = (quads[:, None, None] + corners).reshape(-1, 3)
        faces = faces[inside.ravel()[faces].any(axis=1)]
        used = np.bincount(faces.ravel(), minlength=side * side) > 0
        cells = np.divmod(np.flatnonzero(used), side)
        points = np.stack(cells[::-1], axis=1) + 0.5 + steps_inside(distances)[cells]

        x, y, width, height = cv2.boundingRect(inside.view(np.uint8))
        squared = np.zeros_like(distances)
        part = squared[y : y + height, x : x + width]
        part[:] = distances[y : y + height, x : x + width].clip(min=0) ** 2
        for lines in (part, part.T):  # a sphere's squared height is a parabola along each axis
            places = np.arange(len(lines), dtype=np.float32)
            lines[:] = (lines[:, None] - (places[:, None] - places)[..., None] ** 2).max(
                axis=0, initial=0
            )
        heights = np.sqrt(cv2.GaussianBlur(squared, (5, 5), 1.0)) * (2 * distances).clip(0, 1)
        numbers = (used.cumsum() - 1).astype(np.int32)
        return cls(cells, (points / side).astype(np.float32), heights[cells] / side, numbers[faces])


def steps_inside(distances: np.ndarray) -> np.ndarray:
    """(S, S, 2) x and y in cells: the shortest way from each cell to the outline, or 0 within."""
    slopes = np.dstack([cv2.Sobel(distances, -1, dx, 1 - dx) for dx in (1, 0)]) / 8
    lengths = np.hypot(slopes[..., 0], slopes[..., 1]).clip(min=0.5)
    return slopes * (-distances.clip(max=0) / lengths)[..., None]


def both_sides(faces: np.ndarray, count: int) -> np.ndarray:
    """The faces of a solid whose `count` front points are followed by as many at the back."""
    return np.concatenate([faces, faces[:, ::-1] + count])
