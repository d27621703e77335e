"""Following people from frame to frame, forwards and back from where they are found."""

from collections import deque
from dataclasses import replace
from itertools import combinations

import numpy as np

from remove_diffusers.tracking.crops import Crop
from remove_diffusers.tracking.pose import LIMB_LANDMARKS, Detection, PoseEstimator

Tracklet = dict[int, Detection]
"""One person by frame index, for as long as nothing puts their identity in doubt."""

MOST_PEOPLE = 6
_KEEP_SCORE, _START_SCORE = 0.5, 0.9
_PATIENCE = 0.5  # seconds for which a lost person is sought where they were
_REMEMBERED_BYTES = 400e6  # of past frames, to follow a newly found person back through
_SAME_BODY = 0.55
# Looks a frame beyond one at each person. Searches always get theirs, and doubtful poses the rest,
# so that a hopeless clip is not slow too.
_SPARE_LOOKS, _MOST_OWED = 0.4, 16


def colour_distance(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.linalg.norm(a - b, axis=-1).mean())


def _coincide(a: Detection, b: Detection) -> bool:
    """Whether two detections are of one body: much of one's mask lies in the other's."""
    return max(a.covers(b.mask_points), b.covers(a.mask_points)) > _SAME_BODY


def _apart(a: Crop, b: Crop) -> float:
    """How far two crops differ in place, size and angle; 1 is a different view altogether."""
    turn = abs((a.angle - b.angle + np.pi) % (2 * np.pi) - np.pi)
    return max(2 * np.hypot(a.x - b.x, a.y - b.y) / a.side, abs(b.side / a.side - 1), turn / 2)


def _explains(detection: Detection, found: Crop) -> bool:
    """Whether a crop from the detector needs no look, being of a person already followed."""
    crop = detection.next_crop
    shift = np.hypot(crop.x - found.x, crop.y - found.y) / crop.side
    sure = detection.score > 0.98 and shift < 0.25 and detection.covers(np.array([found[:2]])) > 0
    return sure or _apart(crop, found) < 0.3


class TrackletBuilder:
    """Give `advance` each frame in turn, and `consider` wherever a new person might be."""

    def __init__(self, estimator: PoseEstimator, fps: float, size: tuple[int, int]) -> None:
        self.tracklets: list[Tracklet] = []
        self._estimator = estimator
        self._patience = max(2, round(_PATIENCE * fps))
        self._live: list[Tracklet] = []
        self._now = -1
        self._spare_looks = 4.0
        remembered = max(2, int(_REMEMBERED_BYTES / (3 * size[0] * size[1])))
        self._frames: deque[np.ndarray] = deque(maxlen=remembered)

    @property
    def in_view(self) -> list[Detection]:
        return [tracklet[self._now] for tracklet in self._live if self._now in tracklet]

    def advance(self, frame: np.ndarray) -> None:
        self._now += 1
        self._spare_looks = max(self._spare_looks, -_MOST_OWED) + _SPARE_LOOKS + len(self._live)
        self._frames.append(frame)
        for tracklet in self._live:
            if detection := self._look(frame, _latest(tracklet).next_crop, looks=2):
                tracklet[self._now] = detection
        # At a crossing two tracklets can land on one person; end the one whose colours changed.
        for pair in combinations(self._live, 2):
            now = [tracklet.get(self._now) for tracklet in pair]
            if now[0] and now[1] and _coincide(now[0], now[1]):
                loser = max(pair, key=_change_of_looks)
                del loser[self._now]
                self._live = [tracklet for tracklet in self._live if tracklet is not loser]
        self._live = [t for t in self._live if self._now - next(reversed(t)) < self._patience]

    def consider(self, crop: Crop) -> None:
        """Start following whoever is in this crop of the current frame, if they are new."""
        known = self.in_view
        if len(known) >= MOST_PEOPLE or any(_explains(detection, crop) for detection in known):
            return
        first = self._look(self._frames[-1], crop, looks=3)
        if first is None or first.score < _START_SCORE:
            return
        for tracklet in self._live:
            if self._now in tracklet and _coincide(first, tracklet[self._now]):
                # A new detection can correct a tracklet that is stuck on a wrong pose.
                tracklet[self._now] = max(tracklet[self._now], first, key=lambda s: s.confidence)
                return
        tracklet = dict(reversed(self._follow_back(first).items()))
        self.tracklets.append(tracklet)
        self._live.append(tracklet)

    def _follow_back(self, first: Detection) -> Tracklet:
        tracklet = {self._now: first}
        for age in range(1, len(self._frames)):
            index = self._now - age
            if next(reversed(tracklet)) - index > self._patience:
                break
            if detection := self._look(
                self._frames[-1 - age], _latest(tracklet).next_crop, looks=2
            ):
                if any(index in t and _coincide(detection, t[index]) for t in self.tracklets):
                    break
                tracklet[index] = detection
        return tracklet

    def _look(self, frame: np.ndarray, crop: Crop, looks: int) -> Detection | None:
        """Look again while the person is far from where the model expects them in its crop."""
        best = None
        for _ in range(looks):
            detection = self._estimate(frame, crop)
            if detection.score < _KEEP_SCORE or detection.next_crop.side < 16:
                break
            best = detection
            if _apart(crop, detection.next_crop) < 0.15:
                break
            crop = detection.next_crop
        if best:
            best = self._look_again(frame, best)
        # The model goes on guessing at a person who has all but left the picture.
        return best if best and (best.visibility[LIMB_LANDMARKS] > 0.5).sum() >= 2 else None

    def _look_again(self, frame: np.ndarray, best: Detection) -> Detection:
        """An unusual pose that the model misreads in one crop, it often reads well in another."""
        crop = best.next_crop
        closer = crop._replace(side=0.82 * crop.side)
        for other in (closer, crop._replace(side=1.1 * crop.side, angle=0.4 * crop.angle)):
            if self._spare_looks < 1 or not best.has_misplaced_limb:
                break
            detection = self._estimate(frame, other)
            if detection.score >= _KEEP_SCORE and detection.clarity > best.clarity:
                best = replace(detection, next_crop=crop)
        return best

    def _estimate(self, frame: np.ndarray, crop: Crop) -> Detection:
        self._spare_looks -= 1
        return self._estimator(frame, crop)


def _latest(tracklet: Tracklet) -> Detection:
    return next(reversed(tracklet.values()))


def usual_colours(tracklet: Tracklet) -> np.ndarray:
    return np.median([detection.colours for detection in tracklet.values()], axis=0)


def _change_of_looks(tracklet: Tracklet) -> float:
    # A young tracklet has had no time to show a change, so it counts as changed.
    return colour_distance(usual_colours(tracklet), _latest(tracklet).colours) + 1 / len(tracklet)
