"""Tracking people from frame to frame, forwards and backwards from where they are detected."""

from collections import deque
from dataclasses import replace
from itertools import combinations

import numpy as np

from remove_diffusers.tracking.crops import Crop
from remove_diffusers.tracking.pose import LIMB_LANDMARKS, Detection, PoseEstimator

Tracklet = dict[int, Detection]
"""One person by frame index, for as long as they are tracked without a break."""

MAX_PEOPLE = 6
_KEEP_SCORE, _START_SCORE = 0.5, 0.9  # the landmark model's person score, from 0 to 1
_PATIENCE = 0.5  # seconds for which a lost person is searched for at their last position
_HISTORY_SECONDS, _HISTORY_BYTES = 2, 400e6  # of past frames, to track a new person backwards
_SAME_PERSON_OVERLAP = 0.55  # share of one mask that lies in the other
# Model runs a frame beyond one for each person. Searches always run; doubtful poses are retried
# only with what is left, which bounds the time.
_SPARE_RUNS, _MAX_RUN_DEBT = 0.4, 16


def colour_distance(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.linalg.norm(a - b, axis=-1).mean())


def _same_person(a: Detection, b: Detection) -> bool:
    """Whether two detections are of one body: much of one's mask lies in the other's."""
    return max(a.covers(b.mask_points), b.covers(a.mask_points)) > _SAME_PERSON_OVERLAP


def _crop_distance(a: Crop, b: Crop) -> float:
    """How far two crops differ in place, size and angle; 1 is a different view altogether."""
    turn = abs((a.angle - b.angle + np.pi) % (2 * np.pi) - np.pi)
    return max(2 * np.hypot(a.x - b.x, a.y - b.y) / a.side, abs(b.side / a.side - 1), turn / 2)


def _already_tracked(detection: Detection, found: Crop) -> bool:
    """Whether a crop from the detector shows the person of this detection."""
    crop = detection.next_crop
    shift = np.hypot(crop.x - found.x, crop.y - found.y) / crop.side
    sure = detection.score > 0.98 and shift < 0.25 and detection.covers(np.array([found[:2]])) > 0
    return sure or _crop_distance(crop, found) < 0.3


class TrackletBuilder:
    """Give `advance` each frame in turn, and `try_start` wherever a new person might be."""

    def __init__(self, estimator: PoseEstimator, fps: float, size: tuple[int, int]) -> None:
        self.tracklets: list[Tracklet] = []
        self._estimator = estimator
        self._patience = max(2, round(_PATIENCE * fps))
        self._live: list[Tracklet] = []
        self._now = -1
        self._spare_runs = 4.0
        remembered = max(
            2, int(min(_HISTORY_SECONDS * fps, _HISTORY_BYTES / (3 * size[0] * size[1])))
        )
        self._frames: deque[np.ndarray] = deque(maxlen=remembered)

    @property
    def in_view(self) -> list[Detection]:
        return [tracklet[self._now] for tracklet in self._live if self._now in tracklet]

    def advance(self, frame: np.ndarray) -> None:
        self._now += 1
        self._spare_runs = max(self._spare_runs, -_MAX_RUN_DEBT) + _SPARE_RUNS + len(self._live)
        self._frames.append(frame)
        for tracklet in self._live:
            if detection := self._detect(frame, _latest(tracklet).next_crop, runs=2):
                tracklet[self._now] = detection
        # At a crossing two tracklets can land on one person; end the one whose colours changed.
        for pair in combinations(self._live, 2):
            now = [tracklet.get(self._now) for tracklet in pair]
            if now[0] and now[1] and _same_person(now[0], now[1]):
                loser = max(pair, key=_colour_change)
                del loser[self._now]
                self._live = [tracklet for tracklet in self._live if tracklet is not loser]
        self._live = [t for t in self._live if self._now - next(reversed(t)) < self._patience]

    def try_start(self, crop: Crop) -> None:
        """Start a tracklet for the person in this crop of the current frame, if they are new."""
        known = self.in_view
        if len(known) >= MAX_PEOPLE or any(
            _already_tracked(detection, crop) for detection in known
        ):
            return
        first = self._detect(self._frames[-1], crop, runs=3)
        if first is None or first.score < _START_SCORE:
            return
        for tracklet in self._live:
            if self._now in tracklet and _same_person(first, tracklet[self._now]):
                # A new detection can correct a tracklet that is stuck on a wrong pose.
                tracklet[self._now] = max(tracklet[self._now], first, key=lambda s: s.confidence)
                return
        tracklet = dict(reversed(self._track_backwards(first).items()))
        self.tracklets.append(tracklet)
        self._live.append(tracklet)

    def _track_backwards(self, first: Detection) -> Tracklet:
        tracklet = {self._now: first}
        for age in range(1, len(self._frames)):
            index = self._now - age
            if next(reversed(tracklet)) - index > self._patience:
                break
            if detection := self._detect(
                self._frames[-1 - age], _latest(tracklet).next_crop, runs=2
            ):
                if any(index in t and _same_person(detection, t[index]) for t in self.tracklets):
                    break
                tracklet[index] = detection
        return tracklet

    def _detect(self, frame: np.ndarray, crop: Crop, runs: int) -> Detection | None:
        """Run the landmark model, re-centring the crop until it frames the person."""
        best = None
        for _ in range(runs):
            detection = self._estimate(frame, crop)
            if detection.score < _KEEP_SCORE or detection.next_crop.side < 16:
                break
            best = detection
            if _crop_distance(crop, detection.next_crop) < 0.15:
                break
            crop = detection.next_crop
        if best:
            best = self._retry_crops(frame, best)
        # The model still reports a person who has almost left the picture.
        return best if best and (best.visibility[LIMB_LANDMARKS] > 0.5).sum() >= 2 else None

    def _retry_crops(self, frame: np.ndarray, best: Detection) -> Detection:
        """The best of up to three crops. The model often misreads an unusual pose in only one."""
        crop = best.next_crop
        closer = crop._replace(side=0.82 * crop.side)
        for other in (closer, crop._replace(side=1.1 * crop.side, angle=0.4 * crop.angle)):
            if self._spare_runs < 1 or not best.has_misplaced_limb:
                break
            detection = self._estimate(frame, other)
            if detection.score >= _KEEP_SCORE and detection.limb_heat > best.limb_heat:
                best = replace(detection, next_crop=crop)
        return best

    def _estimate(self, frame: np.ndarray, crop: Crop) -> Detection:
        self._spare_runs -= 1
        return self._estimator(frame, crop)


def _latest(tracklet: Tracklet) -> Detection:
    return next(reversed(tracklet.values()))


def median_colours(tracklet: Tracklet) -> np.ndarray:
    return np.median([detection.colours for detection in tracklet.values()], axis=0)


def _colour_change(tracklet: Tracklet) -> float:
    # A short tracklet has no reliable median, so it loses ties.
    return colour_distance(median_colours(tracklet), _latest(tracklet).colours) + 1 / len(tracklet)
