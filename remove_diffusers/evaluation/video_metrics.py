"""One pass over a video's frames, in which every measure of it is taken."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from queue import Full, Queue

import cv2
import numpy as np
import torch

from remove_diffusers.evaluation import motion
from remove_diffusers.evaluation.frames import WINDOW, mean_difference, psnr, ssim
from remove_diffusers.evaluation.metrics import Score, Scores
from remove_diffusers.evaluation.networks import ClipNetwork, Lpips
from remove_diffusers.tracking import LandmarkModels, Tracking, track_people
from remove_diffusers.video import Video

_THUMBNAIL = (64, 64)
_STILL_LEVELS = 6  # the most that compression changes a pixel of a still picture's thumbnail
_MESH_LEVEL = 24  # above compression's noise on black, and below the darkest shaded skin


@dataclass
class Networks:
    """The networks that the user named."""

    landmarks: LandmarkModels
    lpips: Lpips | None = None
    clip_networks: dict[str, ClipNetwork] = field(default_factory=dict)


class _FedTracker:
    """Tracks, on a thread of its own, frames that the caller decodes."""

    def __init__(self, video: Video, models: LandmarkModels, stack: ExitStack) -> None:
        self._queue: Queue[np.ndarray | None] = Queue(maxsize=4)
        fed = Video(video.name, video.size, video.fps, self._fetch, np.arange(len(video)))
        self.tracking = stack.enter_context(ThreadPoolExecutor(1)).submit(track_people, fed, models)
        stack.callback(self.add, None)

    def _fetch(self, numbers: np.ndarray) -> Iterator[np.ndarray]:
        while (frame := self._queue.get()) is not None:
            yield frame

    def add(self, frame: np.ndarray | None) -> None:
        """Hand over the next frame, or None at the end. A failed tracker ignores it."""
        while not self.tracking.done():
            with suppress(Full):
                self._queue.put(frame, timeout=0.1)
                return


class VideoMetrics:
    """Give `add` each frame of one video in turn; then `scores` has its measures."""

    def __init__(self, video: Video, networks: Networks, stack: ExitStack) -> None:
        self._tracker = _FedTracker(video, networks.landmarks, stack)
        self._comparisons: dict[str, Callable[[np.ndarray, np.ndarray], float]] = {}
        self._comparisons["psnr"] = psnr
        if min(video.size) >= WINDOW:
            self._comparisons["ssim"] = ssim
        if networks.lpips and min(video.size) >= Lpips.SMALLEST_SIDE:
            self._comparisons["lpips"] = networks.lpips
        self._curves: dict[str, list[float]] = defaultdict(list)
        self._previous: np.ndarray | None = None
        self._darkest = np.full((*_THUMBNAIL, 3), 255, np.uint8)
        self._brightest = np.zeros_like(self._darkest)

    def add(self, frame: np.ndarray, reference: np.ndarray | None) -> None:
        self._tracker.add(frame)
        if self._previous is not None:
            self._curves["temporal_flickering"].append(1 - mean_difference(frame, self._previous))
        self._previous = frame
        thumbnail = cv2.resize(frame, _THUMBNAIL, interpolation=cv2.INTER_AREA)
        self._darkest = np.minimum(self._darkest, thumbnail)
        self._brightest = np.maximum(self._brightest, thumbnail)
        if reference is not None:
            for key, compare in self._comparisons.items():
                self._curves[key].append(compare(frame, reference))

    def scores(self, mesh: Video | None) -> Scores:
        """Call this once the stack has closed."""
        tracking = self._tracker.tracking.result()
        scores = motion.motion_scores(tracking)
        for key, curve in self._curves.items():
            weight = len(curve) if key in self._comparisons else 1
            scores[key] = Score(float(np.mean(curve)), weight=weight, curve=curve)
        speed = scores["motion_amount"].value
        still_picture = (self._brightest - self._darkest).max() <= _STILL_LEVELS
        still_person = speed is not None and speed < motion.STILL_SPEED
        scores["frozen"] = Score(float(still_picture or still_person))
        if mesh is not None:
            scores["mesh_iou"] = _mesh_overlap(tracking, mesh)
        return scores


def _mesh_overlap(tracking: Tracking, mesh: Video) -> Score:
    """Where the mesh is drawn and nobody is tracked, the overlap is 0."""
    curve = []
    for index, frame in enumerate(mesh):
        drawn = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) > _MESH_LEVEL
        seen = tracking.mask(index).numpy()
        union = np.count_nonzero(drawn | seen)
        curve.append(np.count_nonzero(drawn & seen) / union if union else np.nan)
    return motion.mean_score(torch.tensor(curve), "neither a mesh nor a person shows")
