"""What was seen of each person over a clip."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from remove_diffusers.camera.pinhole import Camera, Size
from remove_diffusers.tracking.egomotion import Egomotion
from remove_diffusers.tracking.pose import MASK_SIDE
from remove_diffusers.tracking.tracklets import Tracklet


@dataclass(frozen=True, eq=False)
class Track:
    """One person's landmarks, named by `LANDMARK_NAMES`. All are zero in frames not `seen`."""

    seen: Tensor  # (T,) bool
    points: Tensor  # (T, 33, 2) pixels
    points_3d: Tensor  # (T, 33, 3) metres from between the hips, in the camera's axes
    visibility: Tensor  # (T, 33) from 0 to 1; 0 outside the picture
    hands: Tensor  # (T, 2, 21, 3) as `HandEstimator` gives them; NaN in most frames


@dataclass(frozen=True, eq=False)
class Tracking:
    people: list[Track]  # the largest over the clip first
    egomotion: Egomotion
    fps: float
    size: Size
    _tracklets: list[Tracklet]
    _tracked_size: Size  # of the frames that the tracklets' crops refer to

    def mask(self, frame: int, size: Size | None = None) -> Tensor:
        """(H, W) bool: everyone's pixels, in the frame scaled and cropped to `size`."""
        width, height = size = size or self.size
        identity = Camera(torch.eye(3)[None], torch.eye(4)[None], self._tracked_size)
        resize = identity.resized(size).K[0].numpy()
        resize[:2, 2] += (resize[0, 0] - 1) / 2  # OpenCV counts from the first pixel's centre
        mask = np.zeros((height, width), bool)
        for tracklet in self._tracklets:
            if detection := tracklet.get(frame):
                affine = resize[:2] @ np.vstack([detection.crop.affine(MASK_SIDE), (0, 0, 1)])
                mask |= cv2.warpAffine(255 * detection.mask, affine, size) > 127
        return torch.from_numpy(mask)
