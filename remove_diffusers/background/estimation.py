"""From a clip to its `Background`: estimated from the pictures, or taken from known depth."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any

import torch
from torch import Tensor

from remove_diffusers import progress
from remove_diffusers.background import calibration
from remove_diffusers.background.background import Background
from remove_diffusers.background.body_points import BodyPoints
from remove_diffusers.background.depth_cleanup import clean_depth
from remove_diffusers.background.depth_model import DepthEstimator
from remove_diffusers.background.filters import dilate
from remove_diffusers.background.labels import find_labels
from remove_diffusers.background.plate import Plate, choose_views, make_plate
from remove_diffusers.background.surface import Surface, same_view, shrunk
from remove_diffusers.body import Body
from remove_diffusers.camera import Camera, Size
from remove_diffusers.errors import InputError
from remove_diffusers.motion import Motion
from remove_diffusers.progress import Timings, track
from remove_diffusers.rendering import BodyRenderer
from remove_diffusers.video import Video

PeopleMasks = Callable[[int, Size], Tensor]
"""From a frame's number and a size to bool (H, W): where anybody is."""

SAMPLED_FRAMES = 48  # whatever the clip's length, so that memory does not grow with it
_PLATE_ACROSS = 768  # pixels; depth networks read less
_DEPTH_RANGE = (0.1, 1000.0)  # metres
_ESTIMATE_TOLERANCE, _KNOWN_TOLERANCE = 0.1, 0.02


def estimate_background(
    video: Video,
    motions: list[Motion],
    people: PeopleMasks,
    body: Body,
    estimate_depth: DepthEstimator,
    timings: Timings,
    replacement: Motion | None = None,
) -> tuple[Background, list[Plate], dict[str, Any]]:
    """The background in the world of `motions`, which are those of the people in `video`.

    `replacement` is a motion that will be drawn in the first's place, and must not be swallowed.
    """
    progress.report("Finding the background", 0, 1)
    with timings.step("plate"):
        plates, frames, masks, camera = make_plates(video, motions, people, body)

    progress.report("Estimating depth", 0, 1)
    with timings.step("depth_network"):
        depths = [
            _checked(estimate_depth(plate.picture), plate)
            for plate in track(plates, "Estimating depth", len(plates))
        ]

    progress.report("Estimating depth", 1, 1)
    with timings.step("scale"):

        def observed(person: Motion) -> BodyPoints:
            there, unseen = person.present, BodyPoints.unseen(body, person)
            return unseen.observed(frames[there], masks[there], camera[there], plates[0])

        points = reduce(add, (observed(each[_sampled(len(video))]) for each in motions))
        if replacement is not None:
            points += BodyPoints.unseen(body, replacement[_sampled(len(replacement))])
        depths = [clean_depth(depth, plate) for depth, plate in zip(depths, plates, strict=True)]
        scale, cue = calibration.fit_scale(depths[0], plates[0].camera, points)

        def calibrated(depth: Tensor, view: Camera) -> Tensor:
            depth = calibration.meet_feet(depth, view, points, reach=0.1)
            depth = calibration.clear_body(depth, view, points)
            depth = calibration.meet_feet(depth, view, points, reach=0.03)
            return calibration.meet_feet(depth, view, points, reach=0.012)

        views = [(scale * depth, plate.camera) for depth, plate in zip(depths, plates, strict=True)]
        background = _joined(views, _ESTIMATE_TOLERANCE, calibrated)
    report = {
        "plates": len(plates),
        "inpainted_share": round(1 - float(plates[0].seen.float().mean()), 4),
        "depth_scale": round(scale, 4),
        "scale_from": cue,
    }
    return background, plates, report


def make_plates(
    video: Video, motions: list[Motion], people: PeopleMasks, body: Body
) -> tuple[list[Plate], Tensor, Tensor, Camera]:
    """The plates; and the frames that they were made from, with their masks and their camera."""
    assert motions[0].camera is not None
    sampled, size = _sampled(len(video)), shrunk(video.size, _PLATE_ACROSS)
    frames = video[sampled].resampled(size).tensor()
    masks = torch.stack([people(frame, size) for frame in range(len(video))[sampled]])
    camera = motions[0].camera[sampled].resized(size)
    covered = masks | find_labels(frames)
    for motion in motions:
        meshes = BodyRenderer(body, motion[sampled], camera).render()[1] > 0
        covered |= torch.stack(list(map(_covered, masks, meshes)))
    distance = 1.5 * float(camera.to_camera(motions[0].root[sampled, None]).norm(dim=-1).median())
    plates = [
        make_plate(frames[near], covered[near], camera[near], camera[key : key + 1])
        for key, near in choose_views(camera, distance)
    ]
    return plates, frames, masks, camera


def known_background(depth: Tensor, camera: Camera) -> Background:
    """The background of true `depth` in metres: each frame's (T, H, W), or the first's (H, W)."""
    if depth.ndim == 2:
        still = same_view(camera[:1], camera)
        depth, camera = (
            (depth.expand(len(camera), -1, -1), camera) if still else (depth[None], camera[:1])
        )
    depths, views = depth[_sampled(len(depth))], camera[_sampled(len(depth))]
    keys = [key for key, _ in choose_views(views, float(depth[0].median()), mosaic=False)]
    background = _joined([(depths[key], views[key : key + 1]) for key in keys], _KNOWN_TOLERANCE)
    return replace(background, recording=(camera, depth))


def _sampled(count: int) -> slice:
    return slice(None, None, -(-count // SAMPLED_FRAMES))


def _covered(mask: Tensor, mesh: Tensor) -> Tensor:
    """A frame's mask of people, mended by the body's silhouette where it lost them or a limb.

    Far from a good mask the silhouette is left out: that part is behind something, which must stay.
    """
    lost = (mask & mesh).count_nonzero() < 0.2 * mesh.count_nonzero()
    return mask | (mesh if lost else mesh & dilate(mask, max(mask.shape) // 50))


def _checked(depth: Tensor, plate: Plate) -> Tensor:
    depth = torch.as_tensor(depth).detach().float().cpu()
    if depth.shape != plate.seen.shape or depth.isnan().any():
        raise InputError(
            f"The depth model must give {tuple(plate.seen.shape)} numbers for this picture; "
            f"it gave {tuple(depth.shape)}, of which {int(depth.isnan().sum())} are NaN."
        )
    return depth.clamp(*_DEPTH_RANGE)


def _joined(
    views: list[tuple[Tensor, Camera]],
    tolerance: float,
    calibrated: Callable[[Tensor, Camera], Tensor] | None = None,
) -> Background:
    """One surface, to which each view adds only what the earlier ones do not show."""
    (first, camera), *others = views
    first = calibrated(first, camera) if calibrated else first
    surface = Surface.lifted(first, camera)
    for depth, camera in others:
        earlier = surface.draw(camera)[0]
        if calibrated:
            depth = calibrated(calibration.match_overlap(depth, earlier), camera)
        surface += Surface.lifted(depth, camera, keep=earlier == 0)
    distance = float(first[::4, ::4].quantile(0.85))
    return Background(surface, surface.backdrop(views[0][1], distance), distance, tolerance)
