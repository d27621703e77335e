"""Measures of single frames, each uint8 (H, W, 3)."""

from collections.abc import Callable

import cv2
import numpy as np

WINDOW = 7
IDENTICAL_PSNR = 100.0
_AREA = WINDOW**2
# SSIM's two constants, scaled to suit sums over the window in place of means and variances.
_C1 = (0.01 * 255) ** 2 * _AREA**2
_C2 = (0.03 * 255) ** 2 * _AREA * (_AREA - 1)
_STRIP_PIXELS = 2**16  # few enough that a strip's sums stay in the cache


def psnr(frame: np.ndarray, reference: np.ndarray) -> float:
    squared_error = cv2.norm(frame, reference, cv2.NORM_L2SQR) / frame.size
    return 10 * float(np.log10(255**2 / squared_error)) if squared_error else IDENTICAL_PSNR


def mean_difference(frame: np.ndarray, other: np.ndarray) -> float:
    """The mean absolute difference, from 0 to 1."""
    return cv2.norm(frame, other, cv2.NORM_L1) / frame.size / 255


def ssim(frame: np.ndarray, reference: np.ndarray) -> float:
    """scikit-image's default SSIM of the two in grey. Each side must be at least 7 pixels."""
    x, y = (cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) for picture in (frame, reference))
    rows, columns = (side - WINDOW + 1 for side in x.shape)
    step = max(4 * WINDOW, _STRIP_PIXELS // columns)
    strips = (slice(top, top + step + WINDOW - 1) for top in range(0, rows, step))
    return sum(_ssim_sum(x[strip], y[strip]) for strip in strips) / (rows * columns)


def _ssim_sum(x: np.ndarray, y: np.ndarray) -> float:
    # Window sums of bytes are exact in float32. With each factor written as 1 less a term in
    # x - y, nothing cancels where the pictures agree.
    def window_sums(box_filter: Callable[..., np.ndarray], picture: np.ndarray) -> np.ndarray:
        return box_filter(picture, cv2.CV_32F, (WINDOW, WINDOW), normalize=False)

    sum_x, sum_y = window_sums(cv2.boxFilter, x), window_sums(cv2.boxFilter, y)
    squares = window_sums(cv2.sqrBoxFilter, x) + window_sums(cv2.sqrBoxFilter, y)
    squared_gaps = window_sums(cv2.sqrBoxFilter, cv2.absdiff(x, y))
    gap, power = np.square(sum_x - sum_y), np.square(sum_x) + np.square(sum_y)
    luminance = 1 - gap / (power + _C1)
    structure = 1 - (_AREA * squared_gaps - gap) / (_AREA * squares - power + _C2)
    inside = slice(WINDOW // 2, -(WINDOW // 2))
    return cv2.sumElems((luminance * structure)[inside, inside])[0]
