"""Cutting, warping and comparing small pictures. Points in a cut are array indices."""

from functools import cache

import cv2
import numpy as np

from remove_diffusers.faults import settings
from remove_diffusers.tracking.crops import Crop

_INVERSE = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


def cut(frame: np.ndarray, window: Crop, side: int) -> np.ndarray:
    """The window of a frame, `side` pixels across. Beyond the frame, its edge repeats."""
    affine = window.affine(side)
    return cv2.warpAffine(frame, affine, (side, side), None, _INVERSE, cv2.BORDER_REPLICATE)


def recut(picture: np.ndarray, old: Crop, new: Crop) -> np.ndarray:
    """A cut of one window, as a cut of another."""
    if old == new:
        return picture
    side = len(picture)
    centre = to_cut(np.array(new[:2]), old, side) + 0.5
    return cut(picture, Crop(centre[0], centre[1], side * new.side / old.side), side)


def to_cut(points: np.ndarray, window: Crop, side: int) -> np.ndarray:
    """Where a frame's pixels (..., 2) are in a cut."""
    return (((points - window[:2]) / window.side + 0.5) * side - 0.5).astype(np.float32)


def grey(picture: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)


@cache
def _grid(height: int, width: int) -> np.ndarray:
    return np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype(np.float32)


def warped(picture: np.ndarray, flow: np.ndarray, sharp: bool = False) -> np.ndarray:
    """Each pixel taken from where `flow` (H, W, 2) points. `sharp` is slower, and blurs less."""
    places = _grid(*flow.shape[:2]) + flow
    how = cv2.INTER_CUBIC if sharp else cv2.INTER_LINEAR
    return cv2.remap(picture, places, None, how, None, cv2.BORDER_REPLICATE)


def grown(picture: np.ndarray, radius: float) -> np.ndarray:
    """The largest value within `radius` pixels."""
    width = 2 * round(radius) + 1
    return cv2.dilate(picture, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (width, width)))


def mismatch(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(H, W) uint8: by how many levels each colour of `a` lies outside those of `b` around it."""
    square = np.ones((3, 3), np.uint8)
    above, below = cv2.subtract(a, cv2.dilate(b, square)), cv2.subtract(cv2.erode(b, square), a)
    red, green, blue = cv2.split(cv2.max(above, below))
    return cv2.max(cv2.max(red, green), blue)


def significance(levels: np.ndarray) -> np.ndarray:
    """From 0 for a difference that is noise to 1 for a clear one."""
    scaled = (levels.astype(np.float32) - settings.NOISE) / (settings.CLEAR - settings.NOISE)
    return scaled.clip(0, 1)


def distance_to(line: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(...,) from points (..., 2) to the polyline (n, 2)."""
    along, away = np.diff(line, axis=0), points[..., None, :] - line[:-1]
    share = ((away * along).sum(-1) / (np.square(along).sum(-1) + 1e-9)).clip(0, 1)
    return np.linalg.norm(away - share[..., None] * along, axis=-1).min(-1)


def touching(blobs: np.ndarray, mask: np.ndarray, gap: float = 2) -> np.ndarray:
    """The blobs that reach a mask, directly or over gaps of twice `gap` pixels. All are uint8."""
    count, labels = cv2.connectedComponents(grown(blobs, gap))
    kept = np.zeros(count, np.uint8)
    kept[labels[(mask & blobs) > 0]] = 1
    return kept[labels] & blobs
