"""What was seen of each person over a clip."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from torch import Tensor

from remove_diffusers.camera.pinhole import Camera, Size
from remove_diffusers.series import fill_gaps
from remove_diffusers.tracking.egomotion import Egomotion
from remove_diffusers.tracking.lines import Lines
from remove_diffusers.tracking.pose import LANDMARK, MASK_SIDE
from remove_diffusers.tracking.tracklets import Tracklet

_LIMB_ROOTS = [*[11] * 11, *[11, 12] * 6, *[23, 24] * 5]  # each landmark's shoulder or hip
_INTERPOLATED = 0.6  # the share of its visibility that an interpolated landmark keeps


@dataclass(frozen=True, eq=False)
class Track:
    """One person's landmarks, named by `LANDMARK_NAMES`. All are zero in frames not `seen`."""

    seen: Tensor  # (T,) bool
    points: Tensor  # (T, 33, 2) pixels
    points_3d: Tensor  # (T, 33, 3) metres from between the hips, in the camera's axes
    visibility: Tensor  # (T, 33) from 0 to 1; 0 outside the picture
    hands: Tensor  # (T, 2, 21, 3) as `HandEstimator` gives them; NaN in most frames
    heat: Tensor  # (T, 33) the heatmap's peak: over 0.8 where a joint is sharp, under 0.5 a guess

    def without(self, broken: Tensor) -> "Track":
        """With the landmarks marked in `broken` (T, 33) interpolated from the frames around them.

        Each moves with the shoulder or hip of its limb, if that is sound.
        """
        sound = self.seen[:, None] & ~broken
        replaced = (self.seen[:, None] & broken & sound.any(0))[..., None]

        def filled(points: Tensor) -> Tensor:
            roots = fill_gaps(points, sound)[:, _LIMB_ROOTS]
            return (roots + fill_gaps(points - roots, sound)).where(replaced, points)

        visibility = (_INTERPOLATED * fill_gaps(self.visibility, sound)).where(
            broken, self.visibility
        )
        lost_hands = broken[:, [LANDMARK["left_wrist"], LANDMARK["right_wrist"]], None, None]
        return replace(
            self,
            points=filled(self.points),
            points_3d=filled(self.points_3d),
            visibility=visibility * self.seen[:, None],
            heat=fill_gaps(self.heat, sound).where(replaced[..., 0], self.heat),
            hands=self.hands.masked_fill(lost_hands, torch.nan),
        )


@dataclass(frozen=True, eq=False)
class Tracking:
    people: list[Track]  # the largest over the clip first
    egomotion: Egomotion
    fps: float
    size: Size
    _tracklets: list[Tracklet]
    _tracked_size: Size  # of the frames that the tracklets' crops refer to
    lines: Lines

    def mask(self, frame: int, size: Size | None = None, person: int | None = None) -> Tensor:
        """(H, W) bool: one person's pixels or everyone's, scaled and cropped to `size`."""
        width, height = size = size or self.size
        identity = Camera(torch.eye(3)[None], torch.eye(4)[None], self._tracked_size)
        resize = identity.resized(size).K[0].numpy()
        resize[:2, 2] += (resize[0, 0] - 1) / 2  # OpenCV counts from the first pixel's centre
        mask = np.zeros((height, width), bool)
        for tracklet in self._tracklets if person is None else [self._tracklets[person]]:
            if detection := tracklet.get(frame):
                affine = resize[:2] @ np.vstack([detection.crop.affine(MASK_SIDE), (0, 0, 1)])
                mask |= cv2.warpAffine(255 * detection.mask, affine, size) > 127
        return torch.from_numpy(mask)
