"""Straight edges in the background, and the vertical and focal length that they imply."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from remove_diffusers.tracking.egomotion import Egomotion

_LONG_SIDE = 720  # pixels of the picture that is searched
_MIN_LENGTH, _FULL_LENGTH = 0.025, 0.1  # of the picture's longer side
_MAX_SEGMENTS = 250  # in one frame
_SEEDS = 40  # the longest near-vertical segments, whose pairs are tried as the vertical
_MAX_TILT = math.radians(40)  # from the guess
_ANGLE_ERROR = math.radians(1.2)  # of a segment's direction
_SHARED_ERROR = 2.5  # widens the error, as lens distortion and leaning things affect many segments
_MIN_SUPPORT = 4.0  # in segments of full length, a frame
_SURPRISING_TILT = math.radians(30)  # needs twice that, as a floor's lines also meet
_MIN_CONTRAST = 2.5  # support over that of a random direction


def find_segments(frame: np.ndarray, people_boxes: np.ndarray) -> np.ndarray:
    """The ends (N, 2, 2) of edges outside `people_boxes` (n, 4), from the centre, in long sides."""
    size = np.array(frame.shape[1::-1])
    scale = min(1.0, _LONG_SIDE / size.max())
    grey = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
    grey = cv2.resize(
        grey, (scale * size).round().clip(1).astype(int), interpolation=cv2.INTER_AREA
    )
    found = cv2.createLineSegmentDetector(cv2.LSD_REFINE_NONE).detect(grey)[0]
    ends = (np.empty((0, 2, 2)) if found is None else found.reshape(-1, 2, 2) + 0.5) / scale
    middles, boxes = ends.mean(1, keepdims=True), people_boxes.reshape(-1, 4)
    on_person = ((middles > boxes[:, :2]) & (middles < boxes[:, 2:])).all(-1).any(-1)
    ends = (ends[~on_person] - size / 2) / size.max()
    spans = np.abs(ends[:, 1] - ends[:, 0])
    lengths = np.hypot(*spans.T)
    # The edges of black bars are upright however the camera is held.
    bar = (spans.min(1) < 2e-3) & (spans / size * size.max() > 0.95).any(1)
    longest = np.argsort(-lengths * ~bar)[: ((lengths > _MIN_LENGTH) & ~bar).sum()]
    return ends[longest[:_MAX_SEGMENTS]].astype(np.float32)


@dataclass(frozen=True, eq=False)
class Lines:
    """Segments from a few frames. Directions are in the first frame's camera axes."""

    ends: Tensor  # (N, 2, 2) as `find_segments` gives them
    rotations: Tensor  # (N, 3, 3) the camera's, in each segment's frame
    frames: int  # how many were searched

    @classmethod
    def of(cls, segments: dict[int, np.ndarray], egomotion: Egomotion) -> "Lines":
        """From `find_segments` of some frames, by their index."""
        frames = np.repeat([*segments], [len(ends) for ends in segments.values()])
        ends = torch.from_numpy(np.concatenate([*segments.values()]))
        return cls(ends, egomotion.rotations[frames.tolist()], len(segments))

    def vertical(self, focal: float, guess: Tensor, spread: float) -> Tensor | None:
        """Up (3,), if enough lines meet near `guess`, which is known to `spread` radians.

        `focal` is in long sides of the picture.
        """
        normals, middles, weights = self._planes(focal)
        upright = _angles(normals, middles, guess[None])[0] < _MAX_TILT
        seeds = normals[weights.where(upright, 0).argsort(descending=True, stable=True)]
        seeds = seeds[: min(_SEEDS, int(upright.sum()))]
        first, second = torch.triu_indices(len(seeds), len(seeds), 1)
        candidates = normalize(seeds[first].cross(seeds[second], dim=-1), dim=-1)
        candidates = candidates * (candidates @ guess).sign()[:, None]
        candidates = candidates[candidates @ guess > math.cos(_MAX_TILT)]
        if not len(candidates):
            return None
        support = _agreement(_angles(normals, middles, candidates)) @ weights
        tilt = (candidates @ guess).clamp(max=1).acos()
        best = (support / (1 + (tilt / _MAX_TILT) ** 2)).argmax()
        by_chance = weights[upright].sum() * 1.25 * _ANGLE_ERROR / _MAX_TILT
        needed = _MIN_SUPPORT * (1 + (float(tilt[best]) / _SURPRISING_TILT) ** 2)
        if support[best] < max(needed, _MIN_CONTRAST * float(by_chance)):
            return None

        # Lines that are close together fix only one angle, and leave the other to the guess.
        up, prior = candidates[best], (torch.eye(3) - guess[:, None] * guess) / spread**2
        for _ in range(4):
            inliers = weights * _agreement(_angles(normals, middles, up[None])[0] / 1.5)
            information = (normals.T * inliers) @ normals / (_SHARED_ERROR * _ANGLE_ERROR) ** 2
            up = torch.linalg.eigh(information + prior).eigenvectors[:, 0]
        return up * (up @ guess).sign()

    def squareness(self, focal: float, up: Tensor) -> float:
        """The support for the best two level directions at right angles to each other."""
        normals, middles, weights = self._planes(focal)
        level = weights * (1 - _agreement(_angles(normals, middles, up[None])[0] / 2))
        right = normalize(up.cross(torch.tensor([0.0, 0, 1]), dim=0), dim=0)
        yaw = torch.arange(360)[:, None] * math.pi / 360
        directions = yaw.cos() * right + yaw.sin() * up.cross(right, dim=0)
        agreement = _agreement(_angles(normals, middles, directions))
        return float((agreement.unflatten(0, (2, -1)).amax(0) @ level).max())

    def _planes(self, focal: float) -> tuple[Tensor, Tensor, Tensor]:
        """The normal (N, 3) of the plane through each segment, its middle ray and its weight."""
        rays = pad(self.ends / focal, (0, 1), value=1) @ self.rotations
        lengths = self.ends.diff(dim=1)[:, 0].norm(dim=-1)
        weights = (lengths / _FULL_LENGTH).clamp(max=2) / self.frames
        normals = normalize(rays[:, 0].cross(rays[:, 1], dim=-1), dim=-1)
        return normals, normalize(rays.mean(1), dim=-1), weights


def _angles(normals: Tensor, middles: Tensor, directions: Tensor) -> Tensor:
    """(D, N) radians by which each segment points past each direction's vanishing point."""
    distance = (1 - (directions @ middles.T) ** 2).clamp(min=1e-6).sqrt()
    return ((directions @ normals.T).abs() / distance).clamp(max=1).asin()


def _agreement(angles: Tensor) -> Tensor:
    return (-0.5 * (angles / _ANGLE_ERROR).clamp(max=8) ** 2).exp()
