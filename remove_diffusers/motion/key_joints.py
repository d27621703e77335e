"""Selecting the 19 key joints ("keys") that the networks use from any set of named joints."""

import re
from collections.abc import Sequence

import torch
from torch import Tensor

from remove_diffusers.errors import InputError
from remove_diffusers.motion.prior.inputs import body_size, middle
from remove_diffusers.motion.prior.network import BODY_SIZE, KEY_NAMES, LIMB_KEYS
from remove_diffusers.series import bridged, fill_gaps, retime

_ALIASES = {"ball": ("foot",), "hand": ("hand", "middle1"), "nape": ("neck",), "skull": ("head",)}
# Seconds unseen that are bridged inside a clip, at its start and at its end.
_LONGEST_GAPS = (1.0, 0.2, 0.07)


def key_joints(joints: Tensor, names: Sequence[str]) -> tuple[Tensor, float]:
    """The keys (T, 19, 3) on a 1.70 m body, NaN where missing, and the source's size over that."""
    columns = {re.sub(r"\W", "_", name.strip().lower()): i for i, name in enumerate(names)}
    keys = torch.full((len(joints), len(KEY_NAMES), 3), torch.nan, dtype=torch.float64)
    for key, name in enumerate(KEY_NAMES):
        part = name.rpartition("_")[2]
        for candidate in (name.replace(part, other) for other in _ALIASES.get(part, (part,))):
            if candidate in columns:
                keys[:, key] = joints[:, columns[candidate]]
    known = keys.isfinite().all(-1)
    if missing := [KEY_NAMES[key] for key in range(LIMB_KEYS) if not known[:, key].any()]:
        raise InputError(f"Cannot place these joints, absent or never seen: {', '.join(missing)}.")

    filled = fill_gaps(keys, known)
    scale = float(body_size(filled).median()) / BODY_SIZE
    if not 0.3 < scale < 2:
        raise InputError(f"The joints make a body {1.7 * scale:.3g} tall; give them in metres.")
    rise = (middle(filled, "shoulder") - middle(filled, "ankle"))[:, 0].median(0).values
    on_floor_z = filled[:, :LIMB_KEYS, 2].amin(1).median().abs() < 0.2
    if rise[2] > 0.85 * rise.norm() and on_floor_z and filled[..., 1].amin(1).median().abs() > 0.1:
        raise InputError("The joints stand along Z; give them with Y up, as (x, z, -y).")
    return keys.where(known[..., None], torch.nan) / scale, scale


def hip_path(keys: Tensor) -> Tensor:
    """(T, 1, 3) between the hips, with no gaps."""
    return middle(fill_gaps(keys, keys.isfinite()), "hip")


def retimed_keys(keys: Tensor, fps: float, rate: float) -> tuple[Tensor, Tensor]:
    """The keys at another rate with their gaps filled, and (T, 19) which of them were seen."""
    known, hips = keys.isfinite().all(-1), hip_path(keys)
    filled = fill_gaps(keys - hips, known) + hips
    return retime(filled, fps, rate), retime(known.double(), fps, rate) > 0.5


def presence(seen: Tensor, fps: float) -> Tensor:
    """(T,): whether to draw someone who was `seen` in these frames. Short gaps are bridged."""
    return bridged(seen, *(seconds * fps for seconds in _LONGEST_GAPS))
