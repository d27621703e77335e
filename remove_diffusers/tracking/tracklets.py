"""Tracking people from frame to frame, forwards and backwards from where they are detected."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import combinations, islice

import numpy as np

from remove_diffusers.tracking.crops import Crop
from remove_diffusers.tracking.occlusion import erase_others
from remove_diffusers.tracking.pose import (
    LANDMARK,
    LIMB_LANDMARKS,
    Detection,
    Eraser,
    PoseEstimator,
    Proposal,
)

Tracklet = dict[int, Detection]
"""One person by frame index, for as long as they are tracked without a break."""

MAX_PEOPLE = 6
_KEEP_SCORE, _START_SCORE = 0.5, 0.9  # the landmark model's person score, from 0 to 1
_PATIENCE = 0.5  # seconds for which a lost person is searched for at their last position
_HISTORY_SECONDS, _HISTORY_BYTES = 2, 400e6  # of past frames, to track a new person backwards
_SAME_PERSON_OVERLAP = 0.55  # share of one mask that lies in the other
_SURE_FACE = 0.5  # the detector's score; weaker proposals are tried only with spare runs
_HEAD_SIZE = 0.08  # of a crop's side
_SAME_CROP = 0.15  # a `_crop_distance`
_PALETTE_FRAMES, _RECENT_FRAMES = 30, 90
_CLEAR, _CLEAR_SHARE = 0.67, 0.2  # a detection's clarity; furniture and shadows reach about 0.5
_EARS, _FACE = [LANDMARK["left_ear"], LANDMARK["right_ear"]], slice(LANDMARK["left_shoulder"])
# Model runs a frame beyond one for each person. Searches always run; doubtful poses are retried
# only with what is left, which bounds the time.
_SPARE_RUNS, _MAX_RUN_DEBT = 0.4, 16


def colour_distance(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.linalg.norm(a - b, axis=-1).mean())


def is_clear(detections: Iterable[Detection]) -> bool:
    """Whether the model found sharp joints in enough of them to be sure of a person."""
    return bool(np.mean([detection.clarity > _CLEAR for detection in detections]) >= _CLEAR_SHARE)


def _same_person(a: Detection, b: Detection) -> bool:
    """Whether two detections are of one body: much of one's mask lies in the other's."""
    return max(a.covers(b.mask_points), b.covers(a.mask_points)) > _SAME_PERSON_OVERLAP


def _crop_distance(a: Crop, b: Crop) -> float:
    """How far two crops differ in place, size and angle; 1 is a different view altogether."""
    turn = abs((a.angle - b.angle + np.pi) % (2 * np.pi) - np.pi)
    return max(2 * np.hypot(a.x - b.x, a.y - b.y) / a.side, abs(b.side / a.side - 1), turn / 2)


def _already_tracked(detection: Detection, found: Proposal) -> bool:
    """Whether a proposal is of the person of this detection, and would not improve on it."""
    crop, head = detection.next_crop, detection.points[_EARS].mean(0)
    same_head = np.hypot(*(found.head - head)) < _HEAD_SIZE * crop.side
    if found.score < _SURE_FACE:
        return same_head or detection.covers(found.head[None]) > 0
    return same_head and (detection.score > 0.98 or _crop_distance(crop, found.crop) < 0.3)


def _shows_person(detection: Detection) -> bool:
    """The model still reports a person who has almost left the picture."""
    visible = detection.visibility > 0.5
    return bool(visible[LIMB_LANDMARKS].sum() >= 2 or visible[_FACE].all())


class TrackletBuilder:
    """Give `advance` each frame in turn, and `search` the detector's proposals for that frame."""

    def __init__(self, estimator: PoseEstimator, fps: float, size: tuple[int, int]) -> None:
        self.tracklets: list[Tracklet] = []
        self._estimator = estimator
        self._patience = max(2, round(_PATIENCE * fps))
        self._live: list[Tracklet] = []
        self._tried: deque[tuple[int, np.ndarray]] = deque(maxlen=32)  # weak proposals' heads
        self._now = -1
        self._spare_runs = 4.0
        history = min(_HISTORY_SECONDS * fps, _HISTORY_BYTES / (3 * size[0] * size[1]))
        self._frames: deque[np.ndarray] = deque(maxlen=max(2, int(history)))

    @property
    def in_view(self) -> list[Detection]:
        return [tracklet[self._now] for tracklet in self._live if self._now in tracklet]

    def advance(self, frame: np.ndarray) -> None:
        self._now += 1
        self._spare_runs = max(self._spare_runs, -_MAX_RUN_DEBT) + _SPARE_RUNS + len(self._live)
        self._frames.append(frame)
        for tracklet in self._live:
            if detection := self._detect(self._now, _latest(tracklet).next_crop, 2, tracklet):
                tracklet[self._now] = detection
        # At a crossing two tracklets can land on one person; end the one whose colours changed.
        for pair in combinations(self._live, 2):
            now = [tracklet.get(self._now) for tracklet in pair]
            if now[0] and now[1] and _same_person(now[0], now[1]):
                loser = max(pair, key=_colour_change)
                del loser[self._now]
                self._live = [tracklet for tracklet in self._live if tracklet is not loser]
        self._live = [t for t in self._live if self._now - next(reversed(t)) < self._patience]

    def search(self, region: Crop, proposals: list[Proposal]) -> None:
        """Start tracklets for the new people in a region of the current frame."""
        for found in proposals:
            if any(_already_tracked(known, found) for known in self.in_view):
                continue
            if found.score >= _SURE_FACE:
                self._try_start(found.crop)
            elif self._spare_runs >= 1 and not self._just_tried(found):
                self._tried.append((self._now, found.head))
                self._try_start(found.crop)
        # The detector needs a head, and the landmark model does not.
        headless = all(found.score < _SURE_FACE for found in proposals)
        if headless and not self.in_view:
            self._try_start(region._replace(side=1.25 * min(region.side, len(self._frames[-1]))))

    def _just_tried(self, found: Proposal) -> bool:
        """Furniture that looks a little like a head is proposed at every search."""
        return any(
            self._now - index < 2 * self._patience
            and np.hypot(*(head - found.head)) < _HEAD_SIZE * found.crop.side
            for index, head in self._tried
        )

    def _try_start(self, crop: Crop) -> None:
        if len(self.in_view) >= MAX_PEOPLE:
            return
        first = self._detect(self._now, crop, 3, None)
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
        for index in range(self._now - 1, self._now - len(self._frames), -1):
            if next(reversed(tracklet)) - index > self._patience:
                break
            if detection := self._detect(index, _latest(tracklet).next_crop, 2, tracklet):
                if any(index in t and _same_person(detection, t[index]) for t in self.tracklets):
                    break
                tracklet[index] = detection
        return tracklet

    def _detect(self, index: int, crop: Crop, runs: int, own: Tracklet | None) -> Detection | None:
        """Run the landmark model, re-centring the crop until it frames the person."""
        frame, erase = self._frames[index - self._now - 1], self._eraser(index, crop, own)

        def estimate(crop: Crop) -> Detection:
            self._spare_runs -= 1
            return self._estimator(frame, crop, erase)

        best = None
        for _ in range(runs):
            detection = estimate(crop)
            if detection.score < _KEEP_SCORE or detection.next_crop.side < 16:
                break
            best = detection
            if _crop_distance(crop, detection.next_crop) < _SAME_CROP:
                break
            crop = detection.next_crop
        if best:
            best = self._retry_crops(estimate, best)
        return best if best and _shows_person(best) else None

    def _eraser(self, index: int, crop: Crop, own: Tracklet | None) -> Eraser:
        """For everyone but `own`. A new crop may be of someone known, who is then left in."""
        others = []
        for tracklet in self._live:
            detection = tracklet.get(index) or tracklet.get(index - 1)
            # Painting out a misread body would leave the rest of it to be found as someone new.
            recent = islice(reversed(tracklet.values()), _RECENT_FRAMES)
            if tracklet is own or not detection or not is_clear(recent):
                continue
            if own or _crop_distance(detection.next_crop, crop) > _SAME_CROP:
                others.append((detection, _palette(tracklet)))
        person = (_latest(own), _palette(own)) if own and others else None
        return partial(erase_others, own=person, others=others)

    def _retry_crops(self, estimate: Callable[[Crop], Detection], best: Detection) -> Detection:
        """The best of up to three crops. The model often misreads an unusual pose in only one."""
        crop = best.next_crop
        closer = crop._replace(side=0.82 * crop.side)
        for other in (closer, crop._replace(side=1.1 * crop.side, angle=0.4 * crop.angle)):
            if self._spare_runs < 1 or not best.has_misplaced_limb:
                break
            detection = estimate(other)
            if detection.score >= _KEEP_SCORE and detection.limb_heat > best.limb_heat:
                best = replace(detection, next_crop=crop)
        return best


def _palette(tracklet: Tracklet) -> np.ndarray:
    """From its first frames, which a later mix-up with someone else cannot change."""
    first = islice(tracklet.values(), _PALETTE_FRAMES)
    return np.array([detection.palette for detection in first], np.float32).mean(0)


def _latest(tracklet: Tracklet) -> Detection:
    return next(reversed(tracklet.values()))


def median_colours(tracklet: Tracklet) -> np.ndarray:
    return np.median([detection.colours for detection in tracklet.values()], axis=0)


def _colour_change(tracklet: Tracklet) -> float:
    # A short tracklet has no reliable median, so it loses ties.
    return colour_distance(median_colours(tracklet), _latest(tracklet).colours) + 1 / len(tracklet)
