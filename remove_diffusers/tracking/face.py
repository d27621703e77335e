"""Finding faces in a picture, with MediaPipe's detector and its 468-point landmark model."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np

from remove_diffusers.tracking.crops import Crop, anchors
from remove_diffusers.tracking.models import LandmarkModels

# The landmarks that answer to the inner 51 of iBUG's 68, which SMPL-X and FLAME carry.
# Each feature runs from the person's right to their left.
FEATURES = {
    "brows": (70, 63, 105, 66, 107, 336, 296, 334, 293, 300),
    "nose": (168, 197, 5, 4, 75, 97, 2, 326, 305),
    "right_eye": (33, 160, 158, 133, 153, 144),
    "left_eye": (362, 385, 387, 263, 373, 380),
    "lips": (61, 39, 37, 0, 267, 269, 291, 405, 314, 17, 84, 181),
    "mouth": (78, 82, 13, 312, 308, 317, 14, 87),
}
INNER_LANDMARKS = [landmark for feature in FEATURES.values() for landmark in feature]
_JAW = (127, 234, 93, 132, 58, 136, 150, 176, 152, 400, 379, 365, 288, 361, 323, 454, 356)
IBUG_LANDMARKS = [*_JAW, *INNER_LANDMARKS]
RIGHT_EYE_CORNER, LEFT_EYE_CORNER = 33, 263

_CHEEKS = (116, 230, 6, 450, 345, 411, 426, 4, 206, 187)
_FACE_SIDE = 384
_ANCHORS = anchors({16: 2, 8: 6})
_DETECTED, _CONFIRMED = 0.5, 2.0  # logits
_MARGIN = 1.5  # the landmark model sees a square this much larger than the face


@dataclass(frozen=True, eq=False)
class Face:
    """One face, cut out upright."""

    picture: np.ndarray  # (S, S, 3) uint8
    mask: np.ndarray  # (S, S) bool, where `picture` shows the face
    landmarks: np.ndarray  # (468, 3) pixels of `picture`, and depth on the same scale

    @classmethod
    def cut(cls, picture: np.ndarray, landmarks: np.ndarray) -> "Face":
        crop = _crop_of(landmarks)
        local = np.column_stack([(landmarks[:, :2] - crop[:2]) @ crop.rotation, landmarks[:, 2]])
        local = _FACE_SIDE * (local / crop.side + (0.5, 0.5, 0))
        outline = cv2.convexHull(local[:, :2].astype(np.int32))
        mask = cv2.fillConvexPoly(np.zeros((_FACE_SIDE, _FACE_SIDE), np.uint8), outline, 1)
        sources = crop.to_picture(np.indices(mask.shape).T / _FACE_SIDE)
        inside = ((sources >= 1) & (sources < np.array(picture.shape[1::-1]) - 1)).all(-1)
        square = np.rint(255 * _smooth_cut(crop, picture, _FACE_SIDE)).astype(np.uint8)
        return cls(square, inside & (mask > 0), local.astype(np.float32))

    @property
    def eye_span(self) -> float:
        """Pixels between the outer corners of the eyes."""
        return math.dist(self.landmarks[RIGHT_EYE_CORNER], self.landmarks[LEFT_EYE_CORNER])

    @property
    def skin(self) -> np.ndarray:
        """RGB (3,): the median of the cheeks and nose or, where they are covered, of other skin."""
        outline = self.landmarks[list(_CHEEKS), :2].astype(np.int32)
        cheeks = cv2.fillPoly(np.zeros(self.mask.shape, np.uint8), [outline], 1) > 0
        for region, share in ((self.mask & cheeks, 0.5), (self.mask, 0.1)):
            colours = self.picture[region]
            bare = colours[could_be_skin(colours)]
            if len(bare) > share * len(colours):
                return np.median(bare, axis=0)
        return np.median(colours, axis=0)  # a grey picture, or coloured light


def could_be_skin(colours: np.ndarray) -> np.ndarray:
    """(N,) for RGB (N, 3). Skin of every shade is reddish, as most masks and sleeves are not."""
    red, green, blue = colours.astype(int).T
    return (red > 1.12 * np.maximum(green, blue)) & (red < 4 * green) & (blue < 1.15 * green)


class FaceFinder:
    def __init__(self, models: LandmarkModels) -> None:
        self._detector = models.network("face_detection_short_range")
        self._landmarker = models.network("face_landmark")

    def everywhere(self, picture: np.ndarray) -> list[Face]:
        """Every face in a uint8 picture (H, W, 3), down to a twentieth of its longer side."""
        faces: list[np.ndarray] = []
        for window in _windows(picture):
            for guess in self._detect(picture, window):
                if not any(_covers(face, guess) for face in faces):
                    face = self._confirm(picture, guess)
                    if face is not None and not any(_covers(f, _crop_of(face)) for f in faces):
                        faces.append(face)
        return [Face.cut(picture, face) for face in faces]

    def within(self, picture: np.ndarray, window: Crop) -> Face | None:
        """The face nearest the middle of `window`, if there is one."""
        face = self.follow(picture, window)
        return None if face is None else Face.cut(picture, face)

    def follow(
        self, picture: np.ndarray, window: Crop, before: np.ndarray | None = None
    ) -> np.ndarray | None:
        """Landmarks (468, 3) of the face in `window`, or None. Those of the frame `before` say
        where to look, which spares the detector and holds a face that turns aside."""
        if before is not None:
            face = self._confirm(picture, _crop_of(before), looks=1)
            if face is not None and math.dist(_crop_of(face)[:2], window[:2]) < window.side / 3:
                return face
        guesses = self._detect(picture, window)
        guess = min(guesses, key=lambda crop: math.dist(crop[:2], window[:2]), default=None)
        return None if guess is None else self._confirm(picture, guess)

    def _detect(self, picture: np.ndarray, window: Crop) -> list[Crop]:
        side = self._detector.side
        boxes, logits = self._detector(2 * _smooth_cut(window, picture, side) - 1)
        guesses = []
        for anchor in np.argsort(-logits[:, 0])[: np.count_nonzero(logits > _DETECTED)]:
            centre, extent, *eyes = boxes[anchor, :8].reshape(4, 2) / side
            centre, *eyes = window.to_picture(np.array([centre, *eyes]) + _ANCHORS[anchor])
            guesses.append(_upright(centre, eyes[1] - eyes[0], extent.max() * window.side))
        return guesses

    def _confirm(self, picture: np.ndarray, crop: Crop, looks: int = 2) -> np.ndarray | None:
        """Landmarks (468, 3) in the picture's pixels, unless the guess was no face."""
        side = self._landmarker.side
        for _ in range(looks):  # each is centred by the one before
            points, presence = self._landmarker(_smooth_cut(crop, picture, side))
            points = points.reshape(-1, 3) / side
            face = np.column_stack([crop.to_picture(points[:, :2]), points[:, 2] * crop.side])
            crop = _crop_of(face)
        return face if presence.item() > _CONFIRMED else None


def _windows(picture: np.ndarray) -> Iterator[Crop]:
    """Half-overlapping squares at three scales: the detector only sees faces that fill its view."""
    height, width = picture.shape[:2]
    for side in max(width, height) / np.array([1, 2, 4]):
        xs, ys = (
            np.linspace(-1, 1, math.ceil(2 * span / side) + 1) * span / 2 + length / 2
            for length in (width, height)
            for span in [max(length - side, 0)]
        )
        yield from (Crop(x, y, side) for x, y in product(xs, ys))


def _smooth_cut(crop: Crop, picture: np.ndarray, side: int) -> np.ndarray:
    """As `Crop.cut`, without the aliasing that a large photograph would give."""
    samples = min(math.ceil(crop.side / side), 4)
    square = crop.cut(picture, side * samples)
    return cv2.resize(square, (side, side), interpolation=cv2.INTER_AREA)


def _upright(centre: np.ndarray, across_eyes: np.ndarray, extent: float) -> Crop:
    return Crop.along(centre, np.array([across_eyes[1], -across_eyes[0]]), _MARGIN * extent)


def _crop_of(face: np.ndarray) -> Crop:
    low, high = face[:, :2].min(0), face[:, :2].max(0)
    across_eyes = face[LEFT_EYE_CORNER] - face[RIGHT_EYE_CORNER]
    return _upright((low + high) / 2, across_eyes, (high - low).max())


def _covers(face: np.ndarray, crop: Crop) -> bool:
    return bool(((face[:, :2].min(0) < crop[:2]) & (face[:, :2].max(0) > crop[:2])).all())
