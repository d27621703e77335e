"""Painting other people out of a crop, since the landmark model reads one person a picture."""

from collections.abc import Sequence

import cv2
import numpy as np

from remove_diffusers.tracking.crops import Crop
from remove_diffusers.tracking.pose import MASK_SIDE, Detection, colour_bins

_MARGIN = np.ones((5, 5), np.uint8)  # for a mask's error, and one frame's movement
_FILL_BLUR = (41, 41)  # mask pixels
_COLOUR_BLUR = (5, 5)
_FRONT_ODDS = 2.5  # log odds that a shared pixel is of the person in front; skin fits both
_PALETTE_FLOOR = 0.002  # the share given to a colour that a person has not shown

Person = tuple[Detection, np.ndarray]
"""Someone's latest detection, and their palette over their whole tracklet."""


def erase_others(
    picture: np.ndarray, crop: Crop, own: Person | None, others: Sequence[Person]
) -> tuple[np.ndarray, np.ndarray]:
    """The crop's `picture` with `others` replaced by the blurred background, and where that is.

    A pixel that is in `own`'s mask too goes to the person whose palette it fits better, and in
    doubt to the one in front, whose palette fits most of those pixels.
    """
    masks = [(detection.mask_in(crop, MASK_SIDE), palette) for detection, palette in others]
    masks = [(cv2.dilate(mask, _MARGIN), palette) for mask, palette in masks if mask.any()]
    if not masks:
        return picture, np.zeros((MASK_SIDE, MASK_SIDE), np.uint8)
    small = cv2.resize(picture, (MASK_SIDE, MASK_SIDE), interpolation=cv2.INTER_AREA)
    bins, erased = colour_bins(small), np.zeros((MASK_SIDE, MASK_SIDE), np.uint8)
    ours = (
        cv2.dilate(own[0].mask_in(crop, MASK_SIDE), _MARGIN, iterations=2) if own else erased.copy()
    )
    for mask, palette in masks:
        if own and (shared := (mask & ours) > 0).any():
            odds = np.log((palette + _PALETTE_FLOOR) / (own[1] + _PALETTE_FLOOR))[bins]
            in_front = np.sign(odds[shared].mean())
            mask &= (ours == 0) | (cv2.blur(odds, _COLOUR_BLUR) + _FRONT_ODDS * in_front > 0)
        erased |= mask
    background = (1 - (erased | ours)).astype(np.float32) + 1e-3
    fill = cv2.blur(small * background[..., None], _FILL_BLUR)
    fill /= cv2.blur(background, _FILL_BLUR)[..., None]
    size = picture.shape[1::-1]
    alpha = cv2.resize(erased.astype(np.float32), size)
    return cv2.blendLinear(cv2.resize(fill, size), picture, alpha, 1 - alpha), erased
