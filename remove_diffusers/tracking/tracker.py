"""One pass over a video that tracks its people, their hands and its camera."""

import math
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import cycle

import numpy as np
import torch

from remove_diffusers import progress
from remove_diffusers.camera.pinhole import Size
from remove_diffusers.tracking.crops import Crop
from remove_diffusers.tracking.egomotion import EgomotionTracker
from remove_diffusers.tracking.hands import HAND_LANDMARKS, HandEstimator
from remove_diffusers.tracking.lines import Lines, find_segments
from remove_diffusers.tracking.models import LandmarkModels
from remove_diffusers.tracking.pose import Detection, PersonDetector, PoseEstimator
from remove_diffusers.tracking.reidentification import join_tracklets
from remove_diffusers.tracking.tracklets import Tracklet, TrackletBuilder
from remove_diffusers.tracking.tracks import Track, Tracking
from remove_diffusers.video import Video

_LONGEST_SIDE = 1920  # the models see 256 pixels of a person, so more only costs memory
_SEARCHES_A_SECOND = 8
_LINE_FRAMES = (0, 0.6)  # shares of the clip at which the background is searched for lines
_DEFAULT_FOCAL = 0.9  # of the picture's longer side: a 58 degree view, as from a phone
_NEAREST = 1.0  # metres; a face that fills the picture was taken with a long lens, or cropped


def track_people(video: Video, models: LandmarkModels | None = None) -> Tracking:
    """Track everyone in `video`. With nobody in it, `people` is empty."""
    models = models or LandmarkModels()
    scale = min(1.0, _LONGEST_SIDE / max(video.size))
    size = (round(video.size[0] * scale), round(video.size[1] * scale))
    builder = TrackletBuilder(PoseEstimator(models), video.fps, size)
    detector, hand_estimator = PersonDetector(models), HandEstimator(models)
    camera = EgomotionTracker(video.size)
    sweep, period = _search_regions(size), max(1, round(video.fps / _SEARCHES_A_SECOND))
    # Even a single picture is searched everywhere once.
    regions, at_once = cycle(sweep), math.ceil(len(sweep) / math.ceil(len(video) / period))
    hands: dict[Detection, Future[np.ndarray]] = {}
    camera_updates, segments = [], {}
    searched_for_lines = {int(len(video) * share) for share in _LINE_FRAMES}
    frames = progress.track(video.resampled(size=size), "Tracking people", len(video))

    # Each landmark crop depends on the frame before. The rest runs on a second thread.
    with ThreadPoolExecutor(1) as worker:
        for index, frame in enumerate(frames):
            searched = [next(regions) for _ in range(at_once)] if index % period == 0 else []
            proposals = [worker.submit(detector, frame, region) for region in searched]
            builder.advance(frame)
            for region, found in zip(searched, proposals, strict=True):
                builder.search(region, found.result())
            for person in builder.in_view if searched else ():
                hands[person] = worker.submit(hand_estimator, frame, person)
            boxes = np.array([person.boxes for person in builder.in_view]) / scale
            camera_updates.append(worker.submit(camera.update, frame, boxes))
            if index in searched_for_lines:
                segments[index] = worker.submit(find_segments, frame, scale * boxes)
    for update in camera_updates:
        update.result()

    tracklets = join_tracklets(builder.tracklets, video.fps, len(video))
    people = [_stack(tracklet, hands, len(video), scale) for tracklet in tracklets]
    egomotion = camera.solve(_default_focal(people, video.size))
    lines = Lines.of({index: found.result() for index, found in segments.items()}, egomotion)
    return Tracking(people, egomotion, video.fps, video.size, tracklets, size, lines)


def _default_focal(people: list[Track], size: Size) -> float:
    focal = _DEFAULT_FOCAL * max(size)
    if not people:
        return focal
    track = people[0]
    pixels, metres = (x[track.seen, :, :2].var(1).sum(1) for x in (track.points, track.points_3d))
    return max(focal, _NEAREST * float((pixels / metres).median().sqrt()))


def _search_regions(size: Size) -> list[Crop]:
    """The whole picture, alternating with tiles in which small people can be detected."""
    width, height = size
    whole = Crop(width / 2, height / 2, max(size))
    side = max(min(size), max(size) / 2.5) * 0.8
    xs, ys = (np.linspace(side / 2, n - side / 2, 3 if n > 1.3 * side else 1) for n in size)
    parts = [
        Crop(x if len(xs) > 1 else whole.x, y if len(ys) > 1 else whole.y, side)
        for x in np.roll(xs, -1)
        for y in ys
    ]
    return [region for part in parts for region in (whole, part)]


def _stack(
    tracklet: Tracklet, hands: dict[Detection, Future[np.ndarray]], length: int, scale: float
) -> Track:
    seen = torch.zeros(length, dtype=torch.bool)
    seen[list(tracklet)] = True

    def stacked(name: str) -> torch.Tensor:
        rows = torch.from_numpy(
            np.stack([getattr(tracklet[i], name) for i in sorted(tracklet)])
        ).float()
        return rows.new_zeros(length, *rows.shape[1:]).index_put((seen,), rows)

    fingers = torch.full((length, 2, HAND_LANDMARKS, 3), torch.nan)
    for index, detection in tracklet.items():
        if detection in hands:
            fingers[index] = torch.from_numpy(hands[detection].result())
    return Track(
        seen,
        stacked("points") / scale,
        stacked("points_3d"),
        stacked("visibility"),
        fingers,
        stacked("heat"),
    )
