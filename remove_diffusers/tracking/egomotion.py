"""How the source camera moves, from corners in the background."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from remove_diffusers.camera.pinhole import Size

# Pixels here are those of the small grey picture that is tracked.
_LONG_SIDE = 384
_CORNERS = 120
_MIN_CORNERS = 8
_WINDOW = 13
_MIN_CONTRAST = 5  # grey levels; fainter corners are mostly noise
_KEYFRAME_SHIFT = 10.0  # pixels; beyond this, patches look too different from the keyframe's
_MAX_TRACK_AGE = 24  # keyframes; retiring tracks keeps the solver's work linear in the length
_STILL_SHIFT = 0.8  # pixels of corner movement that a still camera shows


@dataclass(frozen=True, eq=False)
class Egomotion:
    """A point x in the first camera's axes is at `rotations[t] @ x + translations[t]` in t's."""

    rotations: Tensor  # (T, 3, 3)
    translations: Tensor  # (T, 3) in units of the background's median depth
    focal: float  # pixels
    still: bool


class EgomotionTracker:
    """Give `update` each frame in turn, then call `solve`.

    Corners are matched against the latest keyframe, not the frame before, so that a still camera
    gathers no drift.
    """

    def __init__(self, size: Size) -> None:
        self._scale = min(1.0, _LONG_SIDE / max(size))
        self._size = (max(1, round(size[0] * self._scale)), max(1, round(size[1] * self._scale)))
        self._keyframes: list[int] = []
        self._key_picture = np.empty(0, np.uint8)
        self._corners_at_key = 0
        self._next_track = 0
        self._velocity = np.zeros(2, np.float32)
        self._live = np.empty(0, _TRACK)
        self._history: list[np.ndarray] = []

    def update(self, frame: np.ndarray, people_boxes: np.ndarray | Tensor) -> None:
        """Take a uint8 frame (H, W, 3) and the boxes (N, 4) of its people, as x0, y0, x1, y1."""
        picture = self._high_pass(frame)
        background = self._background(np.asarray(people_boxes).reshape(-1, 4) * self._scale)
        if len(self._live):
            self._track_corners(picture, background)
        if self._needs_keyframe():
            self._start_keyframe(picture, background)
        self._history.append(self._live.copy())

    def solve(self, focal_guess: float) -> Egomotion:
        """The simplest motion that explains the corners: none, a turn, or a turn and travel."""
        count = len(self._history)
        identity = torch.eye(3).repeat(count, 1, 1)
        still = Egomotion(identity, torch.zeros(count, 3), focal_guess, still=True)
        shifts = [_shift(live, "host_pixel") for live in self._history]
        if sum(shift > _STILL_SHIFT for shift in shifts) <= count // 50:
            return still

        from remove_diffusers.tracking.bundle import Observations
        from remove_diffusers.tracking.camera_solver import solve_cameras

        rows = np.concatenate(self._history)
        centre = (np.array(self._size) - 1) / 2
        seen = Observations(
            frame=np.repeat(np.arange(count), [len(live) for live in self._history]),
            track=rows["track"],
            pixel=rows["pixel"] - centre,
            host=rows["host"],
            host_pixel=rows["host_pixel"] - centre,
        )
        bundle = solve_cameras(seen, count, self._keyframes, focal_guess * self._scale)
        if bundle is None:
            return still
        rotations = torch.from_numpy(bundle.orientations).mT.float()
        translations = -rotations @ torch.from_numpy(bundle.centres).float()[..., None]
        return Egomotion(rotations, translations[..., 0], bundle.focal / self._scale, still=False)

    def _high_pass(self, frame: np.ndarray) -> np.ndarray:
        """Small and grey, less its local mean: a change of exposure must not pass for motion."""
        picture = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
        width, height = self._size
        # Area filtering is quick only at whole factors.
        if self._scale < 0.5:
            picture = cv2.resize(picture, (2 * width, 2 * height), interpolation=cv2.INTER_LINEAR)
        picture = cv2.resize(picture, self._size, interpolation=cv2.INTER_AREA)
        return cv2.addWeighted(picture, 2, cv2.blur(picture, (31, 31)), -2, 128)

    def _background(self, boxes: np.ndarray) -> np.ndarray:
        """uint8 (H, W): where a patch touches neither a person nor the picture's edge."""
        reach = _WINDOW // 2
        background = np.zeros(self._size[::-1], np.uint8)
        background[reach:-reach, reach:-reach] = 1
        for left, top, right, bottom in (boxes + reach * np.array([-1, -1, 1, 1])).clip(min=0):
            background[int(top) : int(bottom) + 1, int(left) : int(right) + 1] = 0
        return background

    def _track_corners(self, picture: np.ndarray, background: np.ndarray) -> None:
        pixels, found, difference = cv2.calcOpticalFlowPyrLK(
            self._key_picture,
            picture,
            self._live["key_pixel"].copy(),
            self._live["pixel"] + self._velocity,
            winSize=(_WINDOW, _WINDOW),
            maxLevel=3,
            criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.02),
            flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        )
        steps = pixels - self._live["pixel"]
        self._live["pixel"] = pixels
        columns, rows = pixels.round().clip(0, np.array(self._size) - 1).astype(int).T
        alike = difference.ravel() < 0.9 * self._live["contrast"]  # not covered, and no cut
        kept = (found.ravel() > 0) & alike & (background[rows, columns] > 0)
        self._live = self._live[kept]
        if kept.any():
            self._velocity = np.median(steps[kept], axis=0)

    def _needs_keyframe(self) -> bool:
        if not self._keyframes or _shift(self._live, "key_pixel") > _KEYFRAME_SHIFT:
            return True
        if len(self._live) < _MIN_CORNERS:  # a blank background is searched only now and then
            return len(self._history) - self._keyframes[-1] >= 4
        return len(self._live) < 0.6 * self._corners_at_key

    def _start_keyframe(self, picture: np.ndarray, background: np.ndarray) -> None:
        self._keyframes.append(len(self._history))
        live = self._live[self._live["host"] >= self._keyframes[-_MAX_TRACK_AGE:][0]]
        patch = (_WINDOW, _WINDOW)
        contrast = cv2.blur(cv2.absdiff(picture, cv2.blur(picture, patch)), patch)
        background &= contrast >= _MIN_CONTRAST
        for pixel in live["pixel"].round().astype(int).tolist():
            cv2.circle(background, pixel, _WINDOW, 0, thickness=-1)
        corners = None
        if wanted := _CORNERS - len(live):
            # Harris's measure leaves out lines, along which a track would slide.
            harris = {"useHarrisDetector": True, "k": 0.1, "blockSize": 7}
            corners = cv2.goodFeaturesToTrack(
                picture, wanted, 1e-6, _WINDOW, mask=background, **harris
            )
        if corners is not None:
            new = np.zeros(len(corners), _TRACK)
            new["track"] = self._next_track + np.arange(len(new))
            new["host"] = self._keyframes[-1]
            new["pixel"] = new["host_pixel"] = corners.reshape(-1, 2)
            self._next_track += len(new)
            live = np.concatenate([live, new])
        live["key_pixel"] = live["pixel"]
        columns, rows = live["pixel"].round().astype(int).T
        live["contrast"] = contrast[rows, columns]
        self._live, self._key_picture, self._corners_at_key = live, picture, len(live)


_TRACK = np.dtype(
    [
        ("track", np.int32),
        ("pixel", np.float32, 2),
        ("key_pixel", np.float32, 2),
        ("contrast", np.float32),  # of its patch in the keyframe
        ("host", np.int32),  # the frame in which the track began
        ("host_pixel", np.float32, 2),
    ]
)


def _shift(tracks: np.ndarray, since: str) -> float:
    """How far the median corner has moved; too few corners are no evidence."""
    if len(tracks) < _MIN_CORNERS:
        return 0.0
    return float(np.median(np.hypot(*(tracks["pixel"] - tracks[since]).T)))
