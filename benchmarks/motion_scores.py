"""How near a motion is to a reference, on the twelve limb joints at 30 fps."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import roma
import torch
from torch import Tensor

from remove_diffusers.motion.prior.network import KEY_NAMES, LIMB_KEYS
from remove_diffusers.series import neighbours

FPS = 30
ANKLES, LIMB_ENDS = [4, 5], [4, 5, 10, 11]
RESTING = 0.003  # metres a frame


def limbs(joints: Tensor, names: Sequence[str], fps: float) -> Tensor:
    """(T, 12, 3) at 30 fps."""
    chosen = joints[:, [list(names).index(name) for name in KEY_NAMES[:LIMB_KEYS]]].double()
    count = int((len(chosen) - 1) * FPS / fps + 1e-6) + 1
    before, after, blend = neighbours(len(chosen), fps / FPS, count)
    return chosen[before].lerp(chosen[after], blend[:, None, None].double())


def read_limbs(path: Path) -> Tensor:
    with np.load(path) as data:
        return limbs(torch.tensor(data["joints"]), data["joint_names"], float(data["fps"]))


def _registered(points: Tensor, onto: Tensor) -> Tensor:
    rotation, shift, scale = roma.rigid_points_registration(points, onto, compute_scaling=True)
    return scale[..., None, None] * points @ rotation.mT + shift[..., None, :]


def scores(motion: Tensor, truth: Tensor) -> dict[str, float]:
    """The five figures that docs/benchmarks.md defines."""
    motion, truth = motion[: len(truth)], truth[: len(motion)]
    placed = _registered(motion.flatten(0, 1), truth.flatten(0, 1)).view_as(truth)
    ours, theirs = (x.diff(dim=0).norm(dim=-1) for x in (placed, truth))
    figures = {
        "pose_mm": 1000 * (_registered(motion, truth) - truth).norm(dim=-1).mean(),
        "world_mm": 1000 * (placed - truth).norm(dim=-1).mean(),
        "accel": FPS**2 * (placed - truth).diff(n=2, dim=0).norm(dim=-1).mean(),
        "slide_mm": 1000 * ours[:, ANKLES][theirs[:, ANKLES] < RESTING].mean(),
        "speed": ours[:, LIMB_ENDS].quantile(0.95) / theirs[:, LIMB_ENDS].quantile(0.95),
    }
    return {name: float(value) for name, value in figures.items()}


def print_means(label: str, rows: list[dict[str, float]]) -> None:
    means = (f"{name} {np.nanmean([row[name] for row in rows]):7.2f}" for name in rows[0])
    print(f"{label:28}", *means, sep="  ")
