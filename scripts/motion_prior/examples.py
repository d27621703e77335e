"""Batches of faulty input and true motion for the two networks."""

import math
from dataclasses import dataclass

import roma
import torch
from chance import sometimes, uniform, wander
from corpus import Corpus, turned, vary
from faults import distort, hidden_limbs, lost_frames
from torch import Tensor
from torch.nn.functional import normalize
from tracker_errors import TrackerErrors

from remove_diffusers.motion.prior.inputs import (
    CUE_NAMES,
    lifter_input,
    middle,
    repairer_input,
    view_frames,
)
from remove_diffusers.motion.prior.network import FOOT_KEYS, FPS, KEY_NAMES, LIMB_KEYS, WINDOW
from remove_diffusers.series import fill_gaps, smooth


@dataclass(frozen=True)
class Batch:
    features: Tensor
    guess: Tensor
    valid: Tensor  # (T, B)
    joints: Tensor  # the truth, laid out as a `Prediction`
    planted: Tensor
    velocity: Tensor
    up: Tensor


def _velocity(points: Tensor) -> Tensor:
    return FPS * points.diff(dim=0, append=points[-1:])


def _planted(keys: Tensor) -> Tensor:
    return ((0.13 - _velocity(keys[:, :, FOOT_KEYS]).norm(dim=-1)) / 0.025).sigmoid()


def _sampled(batch: int) -> tuple[Tensor, Tensor]:
    """(T, B) the frames that a slower source has, and (B,) its rate."""
    rate = (5 * 6 ** torch.rand(batch).sqrt()).where(sometimes(0.5, batch), FPS)
    tick = (torch.arange(-1, WINDOW)[:, None] * rate / FPS + 1e-4).floor()
    return tick.diff(dim=0) > 0, rate


def _yaw(angle: Tensor) -> Tensor:
    return angle[:, None, None] * torch.tensor([0.0, 1, 0])


def repairer_batch(corpus: Corpus, batch: int) -> Batch:
    keys, valid = corpus.windows(batch)
    varied = keys.where(sometimes(0.3, batch, 1, 1), vary(keys, wild_share=0.08))
    keys = turned(varied, _yaw(uniform(0, 2 * math.pi, batch))) * uniform(0.96, 1.04, batch, 1, 1)
    keys = fill_gaps(keys, valid)

    faulty = sometimes(0.8, batch)
    share = faulty * torch.rand(batch).sqrt() * sometimes(0.85, batch)
    hips = middle(keys, "hip")
    seen = hips + distort(keys - hips, KEY_NAMES, share)

    def amount(most: float) -> Tensor:
        along_view = torch.ones(batch, 1, 3)
        along_view[..., 2] = uniform(1, 3, batch, 1)
        chosen = (faulty & sometimes(0.85, batch))[:, None, None]
        return most * torch.rand(batch, 1, 1) * along_view * chosen

    keys_shape = (batch, len(KEY_NAMES), 3)
    seen = seen + amount(0.018) * torch.randn(WINDOW, *keys_shape)
    seen = seen + amount(0.008) * wander(2, *keys_shape) * sometimes(0.4, batch, 1, 1)
    seen = seen + amount(0.01) * wander(10, *keys_shape) * sometimes(0.3, batch, 1, 1)
    for frames, most in ((5, 0.012), (12, 0.03), (30, 0.025)):
        seen = seen + amount(most) * wander(frames, batch, 1, 3)

    # Trackers' worlds often have an axis along the view, in which their errors are worst.
    square = torch.randint(4, (batch,)) * math.pi / 2
    view = _yaw(square.where(sometimes(0.6, batch), uniform(0, 2 * math.pi, batch)))
    keys, seen = turned(keys, view), turned(seen, view)

    absent = sometimes(0.5, batch, 5) & sometimes(0.3, batch, 1)
    absent = torch.nn.functional.pad(absent[:, [0, 0, 1, 1, 2, 3, 4]], (LIMB_KEYS, 0))
    present = valid & ~lost_frames(share)
    known = present[..., None] & ~hidden_limbs(KEY_NAMES, share) & ~absent
    # A slower source arrives interpolated.
    sampled = _sampled(batch)[0] | sometimes(0.7, batch)
    shown = repairer_input(fill_gaps(seen, sampled), known)
    velocity = _velocity(middle(keys, "hip")[..., 0, :])
    up = torch.tensor([0.0, 1, 0]).expand_as(velocity)
    truth = (keys - shown.path, _planted(keys), velocity, up)
    return Batch(shown.features, shown.guess, valid, *truth)


def film(keys: Tensor) -> tuple[Tensor, Tensor]:
    """Keys (T, B, 19, 3) in the axes of a random still camera, and its up direction (B, 3)."""
    batch = keys.shape[1]
    keys = turned(keys, _yaw(uniform(0, 2 * math.pi, batch)))
    hips = middle(keys, "hip")[..., 0, :]
    centre, distance = hips.mean(0), 1.3 * 7 ** torch.rand(batch)
    height = uniform(0.3, 1.9, batch).where(sometimes(0.9, batch), uniform(0.1, 4, batch))
    eye = torch.stack([centre[:, 0], height, hips[..., 2].amax(0) + distance], -1)
    to_opencv = torch.tensor([1.0, -1, -1])
    aim = roma.rotvec_to_rotmat(torch.randn(batch, 3) * torch.tensor([0.1, 0.2, 0.03]))
    rotation = aim @ view_frames((centre - eye) * to_opencv) * to_opencv
    return (keys - eye[:, None]) @ rotation.mT, rotation[..., 1]


def _out_of_picture(cues: Tensor) -> Tensor:
    """(T, B, n): how far each cue (from the hips, y down) is past an edge of the picture."""
    batch = cues.shape[1]
    beyond = []
    for share, axis, sign, nearest in ((0.2, 1, 1, -0.25), (0.06, 1, -1, 0), (0.05, 0, 1, -0.1)):
        edge = uniform(nearest, 0.75, batch, 1) + 0.1 * wander(30, batch, 1)
        beyond.append((sign * cues[..., axis] - edge) * sometimes(share, batch, 1))
    return torch.stack(beyond).amax(0).clamp(min=0)


def lifter_batch(corpus: Corpus, errors: TrackerErrors, batch: int) -> Batch:
    keys, valid = corpus.windows(batch)
    keys = vary(keys, wild_share=0.2)
    # On a treadmill, or before a camera that keeps pace, the feet are not still.
    pace = smooth(middle(keys, "hip"), 20) * torch.tensor([1, 0, 1]) * sometimes(0.07, batch, 1, 1)
    keys, up = film(fill_gaps(keys - pace, valid))
    hips = middle(keys, "hip")
    view = view_frames(smooth(hips[..., 0, :], 4))
    truth = (keys - hips) @ view.mT

    cues, points_3d, visibility = errors.imitate(truth)
    outside = _out_of_picture(cues)
    hidden = hidden_limbs(CUE_NAMES, 0.3 * torch.rand(batch))
    guessing = (0.22 * outside + 0.08 * hidden)[..., None]
    invention = wander(4, batch, len(CUE_NAMES), 3) / 2 + torch.randn(batch, len(CUE_NAMES), 3)
    visibility = visibility * (outside == 0) * torch.where(hidden, torch.rand(batch, 1), 1)
    share = torch.rand(batch) * sometimes(0.45, batch)
    cues, points_3d = distort(
        torch.stack([cues, points_3d]) + guessing * invention, CUE_NAMES, share
    )

    rays = cues @ view + hips
    rays = rays * torch.nn.functional.pad((0.15 * torch.randn(batch, 1, 1)).exp(), (2, 0), value=1)
    sampled, rate = _sampled(batch)
    present = valid & ~lost_frames(share)
    rays, points_3d, visibility = (
        fill_gaps(x, sampled & present) for x in (normalize(rays, dim=-1), points_3d, visibility)
    )
    shown = lifter_input(rays, points_3d, visibility * (present | ~valid)[..., None], rate)
    velocity = (_velocity(hips) @ view.mT)[..., 0, :]
    up = (up[:, None] @ view.mT)[..., 0, :]
    return Batch(shown.features, shown.guess, valid, truth, _planted(keys), velocity, up)
