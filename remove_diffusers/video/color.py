"""HDR and wide-gamut pictures as sRGB.

FFmpeg's scaler can do this too, but spends seconds on a table each time that a file is opened.
"""

from collections.abc import Callable

import cv2
import numpy as np

# Transfer functions and primaries are numbered as in ITU-T H.273.
PQ, HLG = 16, 18
_BT2020 = [[1.6605, -0.5876, -0.0729], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1188]]
_P3 = [[1.2249, -0.2249, 0.0], [-0.0421, 1.0421, 0.0], [-0.0196, -0.0786, 1.0982]]
TO_SRGB_PRIMARIES = {9: _BT2020, 12: _P3}
PEAK_NITS, WHITE_NITS = 1000, 203  # ITU-R BT.2408


def is_srgb(transfer: int, primaries: int) -> bool:
    """Whether pictures with these tags are shown as they are stored."""
    return transfer not in (PQ, HLG) and primaries not in TO_SRGB_PRIMARIES


def srgb_converter(transfer: int, primaries: int) -> Callable[[np.ndarray], np.ndarray] | None:
    """A function from uint16 (H, W, 3) pictures to uint8 sRGB, or None where none is needed."""
    if is_srgb(transfer, primaries):
        return None
    hdr = transfer in (PQ, HLG)
    levels = np.linspace(0, 1, 2**16)
    to_light = np.rint(_light(levels, transfer).clip(0, 1) * (2**16 - 1)).astype(np.uint16)
    to_srgb = np.rint(255 * _srgb(_tone_map(levels) if hdr else levels)).astype(np.uint8)
    matrix = np.array(TO_SRGB_PRIMARIES.get(primaries, np.eye(3)))
    return lambda picture: _looked_up(cv2.transform(_looked_up(picture, to_light), matrix), to_srgb)


def _looked_up(picture: np.ndarray, table: np.ndarray) -> np.ndarray:
    """OpenCV is the faster, but takes 16 bits only from version 5."""
    return cv2.LUT(picture, table) if cv2.getVersionMajor() >= 5 else table[picture]


def _light(signal: np.ndarray, transfer: int) -> np.ndarray:
    """Displayed light as a share of the peak. The HDR curves are those of ITU-R BT.2100."""
    if transfer == PQ:
        power = signal ** (1 / 78.84375)
        ratio = (power - 0.8359375).clip(0) / (18.8515625 - 18.6875 * power)
        return ratio ** (1 / 0.1593017578125) * 10_000 / PEAK_NITS
    if transfer == HLG:
        bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        return np.where(signal <= 0.5, signal**2 / 3, bright) ** 1.2
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def _tone_map(light: np.ndarray) -> np.ndarray:
    """Reinhard's curve: shadows keep their level, and the peak just reaches white."""
    peak = PEAK_NITS / WHITE_NITS
    return (light * peak + light**2) / (1 + light * peak)


def _srgb(light: np.ndarray) -> np.ndarray:
    return np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
