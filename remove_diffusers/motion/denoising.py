"""Denoising 3D joints: swaps, outliers and stretch by rule, the rest by the repairer network."""

import torch
from torch import Tensor
from torch.nn.functional import softshrink

from remove_diffusers.motion.fault_report import LIMBS
from remove_diffusers.motion.key_joints import hip_path, retimed_keys
from remove_diffusers.motion.prior.inputs import repairer_input
from remove_diffusers.motion.prior.network import FOOT_KEYS, FPS, KEY_NAMES, LIMB_KEYS
from remove_diffusers.motion.prior.weights import trained
from remove_diffusers.motion.side_swaps import resolve_swaps
from remove_diffusers.series import fill_gaps, running_median, smooth

_MAX_SKATE_SPEED = 0.5  # m/s; a lowest foot that goes faster is sliding on purpose
_OUTLIER_DISTANCE, _MAX_ACCELERATION = 0.05, 80  # metres from the running median; m/s²


def denoise(keys: Tensor, fps: float) -> tuple[Tensor, Tensor, Tensor]:
    """At 30 fps: denoised keys (T, 19, 3), their spread, and contact probabilities (T, 4)."""
    keys = _without_stretch(_without_outliers(_without_swaps(keys, fps), fps), fps)
    seen, known = retimed_keys(keys, fps, FPS)
    shown = repairer_input(seen.float(), known)
    prediction = trained("repairer").predict(shown.features, shown.guess)
    joints = _restore_slow_detail((prediction.joints + shown.path).double(), seen, known)
    planted = prediction.planted.sigmoid().maximum(_supporting_foot(joints))
    return joints, prediction.spread.double(), planted


def _without_swaps(keys: Tensor, fps: float) -> Tensor:
    hips = hip_path(keys)
    order, signs = resolve_swaps(keys - hips, KEY_NAMES, fps, views="zx")
    return hips + signs * (keys - hips).take_along_dim(order[..., None], 1)


def _without_outliers(keys: Tensor, fps: float) -> Tensor:
    """NaN where a joint leaves its neighbours in time by more than any body could."""
    filled, _ = retimed_keys(keys, fps, fps)
    jump = (filled - running_median(filled, 2)).norm(dim=-1, keepdim=True)
    return keys.where(jump < _OUTLIER_DISTANCE + _MAX_ACCELERATION / fps**2, torch.nan)


def _without_stretch(keys: Tensor, fps: float) -> Tensor:
    """Scale each limb, about its hip or shoulder, back to its usual length."""
    keys = keys.clone()
    for limb in LIMBS.values():
        length = keys[:, limb[:3]].diff(dim=1).norm(dim=-1).sum(1)
        growth = fill_gaps(length / length.nanmedian() - 1, length.isfinite())
        growth = smooth(running_median(growth, round(0.07 * fps)), 0.04 * fps)
        base = fill_gaps(keys[:, limb[:1]], keys[:, limb[:1]].isfinite())
        scale = 1 + softshrink(growth, 0.02).clamp(min=-0.5)
        keys[:, limb[1:]] = base + (keys[:, limb[1:]] - base) / scale[:, None, None]
    return keys


def _restore_slow_detail(joints: Tensor, seen: Tensor, known: Tensor) -> Tensor:
    """Add back the low frequencies that the network removed by favouring common poses."""
    lost = seen - joints
    lost = lost - lost[:, :LIMB_KEYS].median(1, keepdim=True).values
    trust = known[..., None] / (1 + lost.square().sum(-1, keepdim=True) / 0.08**2) ** 2
    return joints + smooth(trust * lost, 2.5) / (smooth(trust, 2.5) + 0.1)


def _supporting_foot(joints: Tensor) -> Tensor:
    """(T, 4): the slowest part of the feet bears the weight, if it is on the floor."""
    feet = smooth(joints[:, FOOT_KEYS], 1.5)
    speed = FPS * feet.diff(dim=0, append=feet[-1:]).norm(dim=-1)
    down = feet[..., 1] < feet[..., 1].quantile(0.2, dim=0) + 0.02
    slowest = speed < speed.amin(1, keepdim=True) + 0.03
    return smooth((down & slowest & (speed < _MAX_SKATE_SPEED)).double(), 1) ** 4
