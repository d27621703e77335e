"""MediaPipe's hand landmarks, for hands that are large enough to see."""

import numpy as np

from remove_diffusers.tracking.crops import Crop
from remove_diffusers.tracking.models import LandmarkModels
from remove_diffusers.tracking.pose import LANDMARK, Detection

HAND_LANDMARKS = 21
"""The wrist, then four points along each of thumb, index, middle, ring and little finger."""

_MIN_CROP = 110  # pixels; the hand is about half as long
_HAND_CROP = 0.19  # of the body's crop
_MIN_SCORE, _MIN_VISIBILITY = 0.9, 0.7


class HandEstimator:
    def __init__(self, models: LandmarkModels) -> None:
        self._network = models.network("hand_landmark_full")

    def __call__(self, frame: np.ndarray, person: Detection) -> np.ndarray:
        """The left and right hand (2, 21, 3) in metres and the camera's axes; NaN if unseen."""
        hands = np.full((2, HAND_LANDMARKS, 3), np.nan, np.float32)
        side = _HAND_CROP * person.next_crop.side
        for index, name in enumerate(("left", "right")):
            parts = [LANDMARK[f"{name}_{part}"] for part in ("wrist", "index", "pinky")]
            if side < _MIN_CROP or person.visibility[parts].min() < _MIN_VISIBILITY:
                continue
            wrist, knuckles = person.points[parts[0]], person.points[parts[1:]].mean(0)
            crop = Crop.along(knuckles, knuckles - wrist, side)
            _, score, handedness, metres = self._network(crop.cut(frame, self._network.side))
            # The model reports 1 for a right hand. The other hand in the crop is a mistake.
            if score[0] > _MIN_SCORE and round(handedness[0]) == index:
                hands[index] = metres.reshape(-1, 3)
                hands[index, :, :2] = hands[index, :, :2] @ crop.rotation.T
        return hands
