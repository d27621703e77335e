"""From a person's landmarks to a first 3D motion, with the focal length and gravity."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from remove_diffusers.camera.pinhole import Camera, intrinsics
from remove_diffusers.motion.out_of_frame import standing_where_hidden
from remove_diffusers.motion.prior.inputs import CUE_NAMES, lifter_input, middle, view_frames
from remove_diffusers.motion.prior.network import FPS, KEY_OTHER_SIDE, LIMB_KEYS, Prediction
from remove_diffusers.motion.prior.weights import trained
from remove_diffusers.motion.side_swaps import resolve_swaps
from remove_diffusers.series import fill_gaps, retime, smooth
from remove_diffusers.tracking import LANDMARK, LANDMARK_NAMES, Track, Tracking

_CUES = [LANDMARK[name] for name in CUE_NAMES]
_FOCAL_SPREAD = 0.22  # of the log of the focal length, about the default one
_TRUSTED_OPENING = 0.5  # seconds for which the first frames must agree to keep their left and right
_BACKGROUND_DISTANCE = 2.0  # how many times as far away as the person the background is taken to be


@dataclass(frozen=True, eq=False)
class ResampledTrack:
    """A track at one rate with its gaps filled, and the camera in its own first frame's axes."""

    pixels: Tensor  # (T, 33, 2)
    points_3d: Tensor  # (T, 33, 3) the tracker's 3D guess
    visibility: Tensor  # (T, 33)
    seen: Tensor  # (T,) bool
    rotations: Tensor  # (T, 3, 3)
    travel: Tensor  # (T, 3) in the egomotion's units
    size: tuple[int, int]

    @classmethod
    def of(cls, track: Track, tracking: Tracking, rate: float) -> "ResampledTrack":
        def retimed(values: Tensor) -> Tensor:
            return retime(values, tracking.fps, rate)

        seen = retimed(track.seen.float()) > 0.5
        pixels, points_3d, visibility = (
            retimed(fill_gaps(values, track.seen))
            for values in (track.points, track.points_3d, track.visibility)
        )
        turns = retimed(tracking.egomotion.rotations)
        travel = retimed(tracking.egomotion.translations)
        return cls(
            pixels, points_3d, visibility * seen[:, None], seen, turns, travel, tracking.size
        )

    def rays(self, focal: float) -> Tensor:
        """The cues' directions (T, 21, 3)."""
        flat = (self.pixels[:, _CUES] - torch.tensor(self.size) / 2) / focal
        return normalize(pad(flat, (0, 1), value=1) @ self.rotations, dim=-1)

    def camera(self, focal: float, distance: float, up: Tensor) -> Camera:
        """For a person `distance` metres away, and `up` (3,) in the first frame's axes."""
        right = normalize(torch.tensor([0.0, 0, 1]).cross(up, dim=0), dim=0)
        poses = torch.eye(4).repeat(len(self.seen), 1, 1)
        poses[:, :3, :3] = self.rotations @ torch.stack([right, up, right.cross(up, dim=0)], 1)
        poses[:, :3, 3] = _BACKGROUND_DISTANCE * distance * self.travel
        return Camera(intrinsics(focal, self.size).repeat(len(poses), 1, 1), poses, self.size)


@dataclass(frozen=True, eq=False)
class Lifted:
    """The lifter's prediction at one rate, in a world with Y up and Z towards the camera."""

    camera: Camera
    view: Tensor  # (T, 3, 3) from the world's axes to the prediction's
    prediction: Prediction
    hips: Tensor  # (T, 1, 3)
    levelled: bool  # whether Y is known to be up, so that the floor may not tilt

    @property
    def posture(self) -> Tensor:
        """The keys (T, 19, 3) from between the hips, in the world's axes."""
        return self.prediction.joints @ self.view


def lift(
    track: Track, tracking: Tracking, rate: float, learnt: bool, camera: Camera | None = None
) -> Lifted:
    """Without `learnt`, the joints are the tracker's own and only the camera is estimated.

    A `camera` at `rate`, from another person's fit, fixes the focal length and the world.
    """
    if learnt:
        track = _without_swaps(track, tracking.fps)
    observed = ResampledTrack.of(track, tracking, FPS)
    focal = tracking.egomotion.focal if camera is None else float(camera.K[0, 0, 0])
    prediction, guess = _predict(observed, focal, tracking.fps)
    if tracking.egomotion.still and camera is None:
        focal = _estimate_focal(observed, prediction, focal)
        prediction, guess = _predict(observed, focal, tracking.fps)
    if not learnt:
        prediction = replace(prediction, joints=guess)

    observed = ResampledTrack.of(track, tracking, rate)
    count = len(observed.seen)
    prediction = Prediction(
        **{name: retime(x, FPS, rate, count) for name, x in vars(prediction).items()}
    )
    view = _views(observed.rays(focal), rate)
    hips = _locate_hips(observed, focal, prediction.joints @ view)
    levelled = camera is not None
    if camera is None:
        distance = float(hips.norm(dim=-1).median())
        camera = observed.camera(focal, distance, _up(prediction, view, observed))
    to_first = camera.world_to_camera[0, :3, :3]
    view = view @ to_first
    prediction = standing_where_hidden(prediction, view, observed.visibility, observed.seen, rate)
    hips = hips @ to_first + camera_positions(camera)[:, None]
    return Lifted(camera, view, prediction, hips, levelled)


def camera_positions(camera: Camera) -> Tensor:
    """(T, 3) in the world."""
    return camera.world_to_camera.inverse()[:, :3, 3]


def _without_swaps(track: Track, fps: float) -> Track:
    # The tracker's depth is too noisy to count as much as what the picture shows.
    points_3d = track.points_3d.where(track.seen[:, None, None], torch.nan) * torch.tensor(
        [1, 1, 0.4]
    )
    order, signs = resolve_swaps(points_3d, LANDMARK_NAMES, fps, views="z")
    opening = _relabelled_opening(order, track.seen, fps)
    order[opening], signs[opening] = torch.arange(order.shape[1]), 1
    return replace(
        track,
        points=track.points.take_along_dim(order[..., None], 1),
        points_3d=signs * track.points_3d.take_along_dim(order[..., None], 1),
        visibility=track.visibility.gather(1, order),
    )


def _relabelled_opening(order: Tensor, seen: Tensor, fps: float) -> slice:
    """The first frames, if they are many and `order` exchanges their left and right.

    The guided video starts from the first picture, so its sides are kept, and the change that
    follows becomes a step or a turn. A short opening is more likely the tracker's mistake.
    """
    relabelled = (order != torch.arange(order.shape[1])).any(1) | ~seen
    length = int(relabelled.cumprod(0).sum())
    return slice(length if seen[0] and length >= _TRUSTED_OPENING * fps else 0)


def _predict(observed: ResampledTrack, focal: float, fps: float) -> tuple[Prediction, Tensor]:
    cues = (observed.rays(focal), observed.points_3d[:, _CUES], observed.visibility[:, _CUES])
    shown = lifter_input(*cues, torch.tensor(fps))
    return trained("lifter").predict(shown.features, shown.guess), shown.guess


def _views(rays: Tensor, rate: float) -> Tensor:
    return view_frames(smooth(middle(rays, "hip")[:, 0], 4 * rate / FPS))


def _up(prediction: Prediction, view: Tensor, observed: ResampledTrack) -> Tensor:
    weight = observed.visibility[:, _CUES].mean(1, keepdim=True) + 1e-6
    return normalize((weight * (prediction.up[:, None] @ view)[:, 0]).sum(0), dim=0)


def _locate_hips(observed: ResampledTrack, focal: float, posture: Tensor) -> Tensor:
    """Where the hips (T, 1, 3) must be, from the camera, for this posture to lie on the rays."""
    rays, joints = observed.rays(focal)[:, :LIMB_KEYS], posture[:, :LIMB_KEYS]
    across = torch.eye(3) - rays[..., None] * rays[..., None, :]
    weight = (observed.visibility[:, _CUES[:LIMB_KEYS]] + 0.05)[..., None, None]
    normal = (weight * across).sum(1) + 1e-7 * torch.eye(3)
    misses = []
    for sides in (joints, joints[:, KEY_OTHER_SIDE[:LIMB_KEYS]]):  # the tracker may have mixed them
        hips = torch.linalg.solve(normal, -(weight * across @ sides[..., None]).sum(1))[:, None]
        miss = (weight * (across @ (hips + sides[..., None])) ** 2).sum((1, 2, 3), keepdim=True)
        misses.append((hips[..., 0], miss[..., 0]))
    hips = misses[0][0].where(misses[0][1] <= misses[1][1], misses[1][0])
    in_front = (hips * rays).sum(-1).mean(1) > 0.3
    return fill_gaps(hips, in_front) if in_front.any() else 3 * middle(rays, "hip")


def _estimate_focal(observed: ResampledTrack, prediction: Prediction, usual: float) -> float:
    """The focal length at which the path in depth agrees with the steps that the legs take."""
    candidates = usual * torch.linspace(-0.7, 0.9, 17).exp()
    if len(observed.seen) < FPS / 2:
        return usual
    costs = []
    for focal in candidates.tolist():
        view = _views(observed.rays(focal), FPS)
        hips = _locate_hips(observed, focal, prediction.joints @ view)
        lag = FPS * hips.diff(dim=0) @ view[:-1].mT - prediction.velocity[:-1, None]
        lag = smooth(lag[:, 0], 10) / (smooth(prediction.velocity_spread[:-1], 10) + 0.05)
        # Noise in depth shrinks with the focal length, which is no evidence for a short one.
        moving = (smooth(prediction.velocity[:-1], 10).norm(dim=-1) / 0.4).clamp(max=1) ** 2
        costs.append(
            (lag.square().sum(-1).log1p() * moving * observed.seen[:-1]).sum() / (0.5 * FPS)
        )
    cost = torch.stack(costs) + 0.5 * ((candidates / usual).log() / _FOCAL_SPREAD) ** 2
    return float(((-cost).softmax(0) @ candidates.log()).exp())
