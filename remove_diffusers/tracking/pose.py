"""MediaPipe's person detector and body landmark model, on one picture."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from remove_diffusers.tracking.crops import Crop, anchors
from remove_diffusers.tracking.models import LandmarkModels

SIDES = ("left", "right")
_PAIRS = "ear mouth shoulder elbow wrist pinky index thumb hip knee ankle heel toe"
LANDMARK_NAMES = (
    "nose",
    *(f"{side}_{part}" for side in SIDES for part in ("inner_eye", "eye", "outer_eye")),
    *(f"{side}_{part}" for part in _PAIRS.split() for side in SIDES),
)
LANDMARK = {name: index for index, name in enumerate(LANDMARK_NAMES)}
LIMB_LANDMARKS = [*range(11, 17), *range(23, 29)]
MASK_SIDE = 128

_CROP_MARGIN = 1.25  # crop side over body height, as the models were trained
_MIN_HEAT = 0.25  # heatmap peak below which a landmark is not where the model put it
_BEHIND_SOMEONE = 0.4  # the share of its visibility that a landmark keeps there
_LEVELS = 6  # of each channel in a colour histogram
_MIN_FACE_SCORE = 0.2  # backs of heads score from about here
_HEATMAP_WINDOW = np.arange(-3, 4)
# Pairs of landmarks whose midpoints lie on the face, the chest, the belly, the thighs and shins.
_COLOUR_SPOTS = np.array([(7, 8), (11, 12), (11, 24), (23, 24), (23, 25), (24, 26), (25, 27)])


@dataclass(frozen=True, eq=False)
class Detection:
    """One person in one frame."""

    score: float
    points: np.ndarray  # (33, 2) pixels
    points_3d: np.ndarray  # (33, 3) metres from between the hips, in the camera's axes
    visibility: np.ndarray  # (33,) from 0 to 1; 0 outside the picture
    heat: np.ndarray  # (33,) from 0 to 1: the heatmap's peak at each landmark
    crop: Crop  # the model's input
    next_crop: Crop  # centred on the person, for the next frame
    mask_bits: np.ndarray  # the person in `crop`, MASK_SIDE squared bits
    colours: np.ndarray  # (7, 3) RGB from 0 to 1, from the face down to the shins
    palette: np.ndarray  # (_LEVELS ** 3,) the share of the person's pixels in each colour bin

    @property
    def boxes(self) -> list[np.ndarray]:
        """x0, y0, x1, y1 of six bands that cover the person, with room for hair and clothes."""
        points, margin = np.concatenate([self.mask_points, self.points]), 0.04 * self.crop.side
        bands = np.array_split(points[points[:, 1].argsort()], 6)
        return [np.concatenate([band.min(0) - margin, band.max(0) + margin]) for band in bands]

    @property
    def confidence(self) -> float:
        return self.score * float(self.visibility.mean())

    @property
    def limb_heat(self) -> float:
        return float(self.heat[LIMB_LANDMARKS].mean())

    @cached_property
    def clarity(self) -> float:
        """The heat of the sharper half of the limb joints; the rest may be out of sight."""
        return float(np.sort(self.heat[LIMB_LANDMARKS])[6:].mean())

    @property
    def has_misplaced_limb(self) -> bool:
        """Whether a limb's joint is marked visible but has no peak in its heatmap."""
        return bool(((self.visibility > 0.5) & (self.heat < _MIN_HEAT))[LIMB_LANDMARKS].any())

    @property
    def mask(self) -> np.ndarray:
        """(MASK_SIDE, MASK_SIDE) uint8, 1 on the person."""
        return np.unpackbits(self.mask_bits).reshape(MASK_SIDE, MASK_SIDE)

    @property
    def mask_points(self) -> np.ndarray:
        """Picture pixels (N, 2) spread evenly over the person."""
        return self.crop.to_picture(np.argwhere(self.mask[::4, ::4].T) * 4 / MASK_SIDE)

    def mask_in(self, crop: Crop, side: int) -> np.ndarray:
        """(side, side) uint8: the mask as another crop shows it."""
        ours, theirs = (
            np.vstack([c.affine(n), (0, 0, 1)]) for c, n in ((self.crop, MASK_SIDE), (crop, side))
        )
        return cv2.warpAffine(self.mask, (np.linalg.inv(theirs) @ ours)[:2], (side, side))

    def covers(self, points: np.ndarray) -> float:
        """The share of picture pixels (N, 2) that lie on the person."""
        in_crop = (points - self.crop[:2]) @ self.crop.rotation / self.crop.side + 0.5
        x, y = (MASK_SIDE * in_crop[((in_crop >= 0) & (in_crop < 1)).all(1)]).astype(int).T
        return int(self.mask[y, x].sum()) / max(1, len(points))


class Proposal(NamedTuple):
    """Where the detector expects a person."""

    crop: Crop
    head: np.ndarray  # (2,) pixels
    score: float


def colour_bins(picture: np.ndarray) -> np.ndarray:
    """Indices (...,) into a palette, for RGB (..., 3) from 0 to 1."""
    return (picture * (_LEVELS - 1e-3)).astype(np.uint8) @ _LEVELS ** np.arange(3)


def sigmoid(x: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * x)


def _body_crop(hips: np.ndarray, top: np.ndarray) -> Crop:
    """Both models mark the hips and a point above the head, on a circle around the body."""
    return Crop.along(hips, top - hips, 2 * _CROP_MARGIN * float(np.hypot(*(top - hips))))


class PersonDetector:
    """Finds people by their faces."""

    _ANCHORS = anchors({28: 2, 14: 2, 7: 6})

    def __init__(self, models: LandmarkModels) -> None:
        self._network = models.network("pose_detection")

    def __call__(self, frame: np.ndarray, region: Crop) -> list[Proposal]:
        """The people in this region of a uint8 frame, by falling score."""
        side = self._network.side
        boxes, logits = self._network(2 * region.cut(frame, side) - 1)
        likely = np.flatnonzero(sigmoid(logits[:, 0]) > _MIN_FACE_SCORE)
        likely = likely[np.argsort(-logits[likely, 0])]
        scores = sigmoid(logits[likely, 0])
        # Six pairs: the face's centre and size, the hips, the top, and two that we do not use.
        pairs = boxes[likely].reshape(-1, 6, 2) / side
        points = region.to_picture(pairs + self._ANCHORS[likely, None])
        face_sizes = pairs[:, 1, 0] * region.side
        found = []
        while len(points):
            same = np.hypot(*(points[:, 0] - points[0, 0]).T) <= 0.6 * abs(face_sizes[0])
            head, _, hips, top, *_ = np.average(points[same], 0, scores[same])
            found.append(Proposal(_body_crop(hips, top), head, float(scores[0])))
            points, face_sizes, scores = points[~same], face_sizes[~same], scores[~same]
        return found


Eraser = Callable[[np.ndarray, Crop], tuple[np.ndarray, np.ndarray]]
"""Paints other people out of a crop's picture, and gives their mask (MASK_SIDE, MASK_SIDE)."""


class PoseEstimator:
    def __init__(self, models: LandmarkModels) -> None:
        self._network = models.network("pose_landmark_full")

    def __call__(self, frame: np.ndarray, crop: Crop, erase: Eraser | None = None) -> Detection:
        side = self._network.side
        picture = crop.cut(frame, side)
        picture, erased = erase(picture, crop) if erase else (picture, np.zeros((1, 1), np.uint8))
        landmarks, score, mask, heatmap, metres = self._network(picture)
        landmarks = landmarks.reshape(39, 5)  # x, y, z, visibility, presence
        in_crop, heat = _refine_by_heatmap(landmarks[:, :2] / side, heatmap)
        points_3d, visibility = metres.reshape(39, 3)[:33], sigmoid(landmarks[:33, 3])
        x, y = (len(erased) * in_crop[:33]).astype(int).clip(0, len(erased) - 1).T
        visibility = visibility * np.where(erased[y, x], _BEHIND_SOMEONE, 1)
        points = crop.to_picture(in_crop)
        inside = ((points >= 0) & (points < frame.shape[1::-1]))[:33].all(-1)
        points_3d[:, :2] = points_3d[:, :2] @ crop.rotation.T
        spots = (32 * in_crop[_COLOUR_SPOTS].mean(1)).astype(int).clip(0, 31)
        blurred = cv2.resize(picture, (32, 32), interpolation=cv2.INTER_AREA)
        mask = (cv2.resize(mask, (MASK_SIDE, MASK_SIDE)) > 0) & (1 - erased)
        counts = np.bincount(colour_bins(picture[2::4, 2::4][mask[::2, ::2] > 0]), None, _LEVELS**3)
        return Detection(
            score=float(score[0]),
            points=points[:33].astype(np.float32),
            points_3d=points_3d,
            visibility=visibility * inside,
            heat=heat[:33],
            crop=crop,
            next_crop=_body_crop(points[33], points[34]),
            mask_bits=np.packbits(mask),
            colours=blurred[spots[:, 1], spots[:, 0]],
            palette=(counts / max(1, int(counts.sum()))).astype(np.float16),
        )


def _refine_by_heatmap(points: np.ndarray, heatmap: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points (N, 2) moved to the nearby peak of their heatmap (S, S, N); and its values (N,)."""
    side = len(heatmap)
    cells = np.floor(points * side).astype(int)[..., None] + _HEATMAP_WINDOW  # (N, 2, 7)
    x, y = cells[:, 0, None, :], cells[:, 1, :, None]
    inside = (x >= 0) & (x < side) & (y >= 0) & (y < side)
    channels = np.arange(len(points))[:, None, None]
    heat = sigmoid(heatmap[y.clip(0, side - 1), x.clip(0, side - 1), channels]) * inside
    centres = np.stack([(heat * x).sum((1, 2)), (heat * y).sum((1, 2))], -1)
    centres /= side * heat.sum((1, 2)).clip(1e-9)[:, None]
    peaks = heat.max((1, 2))
    return np.where(peaks[:, None] >= 0.5, centres, points), peaks
