"""The source camera's focal length, vertical and travel in metres, from the scene and a person."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from remove_diffusers.camera.pinhole import Camera, intrinsics
from remove_diffusers.motion.directions import swing
from remove_diffusers.motion.prior.network import FOOT_KEYS, FPS, Prediction
from remove_diffusers.motion.resampled_track import CUES, ResampledTrack
from remove_diffusers.series import smooth
from remove_diffusers.tracking import Tracking
from remove_diffusers.tracking.lines import Lines

_FOCAL_STEPS = torch.linspace(-0.7, 0.9, 17)  # logs of the candidates over the default
_FOCAL_SPREAD = 0.22  # of the log of the focal length, about the default one
_MIN_PEAK, _MIN_PEAK_SHARE = 8, 0.2  # by which right angles must stand out: segments, and of all
_LIFTER_UP_ERROR = math.radians(8)
_BACKGROUND_DISTANCE = 2.0  # the background's usual distance over the person's
_BACKGROUND_SPREAD = 0.5  # of its log
_RESTING_SPEED = 0.15  # m/s that a planted foot seems to move
_EVIDENCE_SECONDS = 0.5  # for which errors of speed are alike


@dataclass(frozen=True, eq=False)
class Calibration:
    focal: float  # pixels
    up: Tensor  # (3,) in the first frame's camera axes
    from_lines: bool  # whether the scene gave `up`; the lifter alone may be 20 degrees off
    travel_scale: float  # metres in the egomotion's unit

    @property
    def axes(self) -> Tensor:
        """(3, 3) from the world's axes (Y up, Z towards the camera) to the first frame's."""
        right = normalize(torch.tensor([0.0, 0, 1]).cross(self.up, dim=0), dim=0)
        return torch.stack([right, self.up, right.cross(self.up, dim=0)], 1)

    def camera(self, observed: ResampledTrack) -> Camera:
        """In a world whose origin is the first frame's camera."""
        poses = torch.eye(4).repeat(len(observed.seen), 1, 1)
        poses[:, :3, :3] = observed.rotations @ self.axes
        poses[:, :3, 3:] = -self.travel_scale * observed.rotations @ observed.travel[..., None]
        K = intrinsics(self.focal, observed.size)
        return Camera(K.repeat(len(poses), 1, 1), poses, observed.size)


def calibrate(
    observed: ResampledTrack, prediction: Prediction, view: Tensor, tracking: Tracking
) -> Calibration:
    """From the lifter's `prediction` at 30 fps, in the axes `view` (T, 3, 3)."""
    focal, side, lines = tracking.egomotion.focal, max(tracking.size), tracking.lines
    guess, posture = predicted_up(observed, prediction, view), prediction.joints @ view
    if tracking.egomotion.still:
        from_corners = _focal_from_lines(lines, focal / side, guess)
        focal = (
            side * from_corners
            if from_corners
            else _focal_from_steps(observed, prediction, view, focal)
        )
    up = lines.vertical(focal / side, guess, _LIFTER_UP_ERROR)
    scale = _travel_scale(observed, posture, view, focal)
    return Calibration(focal, guess if up is None else up, up is not None, scale)


def predicted_up(observed: ResampledTrack, prediction: Prediction, view: Tensor) -> Tensor:
    weight = observed.visibility[:, CUES].mean(1, keepdim=True) + 1e-6
    return normalize((weight * (prediction.up[:, None] @ view)[:, 0]).sum(0), dim=0)


def _focal_from_lines(lines: Lines, default: float, guess: Tensor) -> float | None:
    """The focal length, in long sides, at which the scene's lines are at right angles.

    A wall seen head-on is square at any length, so only a clear peak counts.
    """
    candidates = default * _FOCAL_STEPS.exp()
    up = lines.vertical(default, guess, _LIFTER_UP_ERROR)
    if up is None:
        return None
    # The vertical's vanishing point stays where it is in the picture.
    ups = normalize(up * torch.stack([*[torch.ones_like(candidates)] * 2, candidates / default], 1))
    support = torch.tensor([*map(lines.squareness, candidates.tolist(), ups)])
    best = int(support.argmax())
    peak = support[best] - support[: best + 1].min().maximum(support[best:].min())
    if peak < max(_MIN_PEAK, _MIN_PEAK_SHARE * float(support[best])):
        return None
    return float(((6 * support / peak).softmax(0) @ candidates.log()).exp())


def _focal_from_steps(
    observed: ResampledTrack, prediction: Prediction, view: Tensor, default: float
) -> float:
    """The focal length at which the path in depth agrees with the steps that the legs take."""
    if len(observed.seen) < FPS / 2:
        return default
    velocity, spread = prediction.velocity[:-1], smooth(prediction.velocity_spread[:-1], 10) + 0.05
    # Noise in depth shrinks with the focal length, which is no evidence for a short one.
    moving = (smooth(velocity, 10).norm(dim=-1) / 0.4).clamp(max=1) ** 2 * observed.seen[:-1]
    costs, ahead = [], view[:, 2]
    for step in _FOCAL_STEPS.tolist():
        # The view turns to where the person is at this focal length.
        turned = swing(normalize(ahead * torch.tensor([1, 1, math.exp(step)])), ahead)
        hips = observed.locate_hips(default * math.exp(step), prediction.joints @ view @ turned)
        lag = smooth((FPS * hips.diff(dim=0) @ (view @ turned)[:-1].mT)[:, 0] - velocity, 10)
        costs.append((lag / spread).square().sum(-1).log1p() @ moving)
    return default * _posterior_factor(torch.stack(costs), _FOCAL_STEPS, _FOCAL_SPREAD)


def _travel_scale(observed: ResampledTrack, posture: Tensor, view: Tensor, focal: float) -> float:
    """The scale of the camera's path at which one foot or the other is mostly at rest."""
    hips = observed.locate_hips(focal, posture)
    usual = _BACKGROUND_DISTANCE * float(hips.norm(dim=-1).median())
    if not observed.travel.any():
        return usual
    steps = torch.linspace(-1, 1.5, 51)
    feet = smooth(hips + posture[:, FOOT_KEYS], 1.5).diff(dim=0)
    carried = usual * steps.exp()[:, None, None, None] * observed.travel.diff(dim=0)[:, None]
    velocities = (
        FPS * (feet + carried) @ view[:-1].mT * torch.tensor([1, 1, 0.25])
    )  # depth is noisy
    slowest = velocities.square().sum(-1).amin(-1) / _RESTING_SPEED**2
    in_view = observed.visibility[:-1, CUES[4:6]].amin(1)
    # A bounded cost, so that feet that never rest, as a rider's, leave the usual scale.
    costs = 4 * (slowest / (1 + slowest)) @ in_view
    return usual * _posterior_factor(costs, steps, _BACKGROUND_SPREAD)


def _posterior_factor(costs: Tensor, logs: Tensor, spread: float) -> float:
    """The mean of candidate factors, from their `logs` and their costs summed over frames."""
    total = costs / (_EVIDENCE_SECONDS * FPS) + 0.5 * (logs / spread) ** 2
    return float(((-total).softmax(0) @ logs).exp())
