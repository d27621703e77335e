"""Things that fly through a fault, such as a ball. They are sound, and no bridge can place them."""

import cv2
import numpy as np

from remove_diffusers.faults.pictures import grey, mismatch, warped
from remove_diffusers.reposing import settings


def flying(pictures: list[np.ndarray], least: float) -> np.ndarray:
    """(n, H, W) uint8: what already moves `least` pixels a frame in the first two pictures or the
    last two, for as long as optical flow follows it at that speed."""
    return np.maximum(_followed(pictures, least), _followed(pictures[::-1], least)[::-1])


def _followed(pictures: list[np.ndarray], least: float) -> np.ndarray:
    dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    found = np.zeros((len(pictures), *pictures[0].shape[:2]), np.uint8)
    last = np.ones_like(found[0])
    for index in range(1, len(pictures)):
        before, now = pictures[index - 1 : index + 1]
        flow = dis.calc(grey(now), grey(before), None)
        moved = (np.linalg.norm(flow, axis=-1) > least) & (warped(last, flow) > 0)
        moved &= mismatch(now, warped(before, flow)) < 2 * settings.DIFFERENT
        kernel = np.ones((3, 3), np.uint8)
        found[index] = cv2.morphologyEx(moved.astype(np.uint8), cv2.MORPH_OPEN, kernel)
        last = cv2.dilate(found[index], kernel)
        if not last.any():
            break
    return found
