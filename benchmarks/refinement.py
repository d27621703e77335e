"""Spoil held-out motion capture, repair it, and compare with a median and Savitzky-Golay filter.

    python benchmarks/refinement.py MOCAP_DIR

The folder has index.tsv and .npz files of (T, 21, 3) takes at 30 fps; see the motion prior's card.
"""

import argparse
import csv
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import scipy.ndimage
import scipy.signal
import torch
from motion_scores import FPS, LIMB_ENDS, limbs, print_means, scores
from torch import Tensor

from remove_diffusers import fit_joints
from remove_diffusers.body.skeleton import SIDES, other_side
from remove_diffusers.series import fill_gaps, smooth

LENGTH = 5 * FPS
_ORDER = "pelvis *hip spine *knee chest *ankle neck *foot head *shoulder *elbow *wrist *hand"
NAMES = [
    name
    for word in _ORDER.split()
    for name in ([f"{side}_{word[1:]}" for side in SIDES] if "*" in word else [word])
]
OTHER = torch.tensor([NAMES.index(other_side(name)) for name in NAMES])
CHAINS = torch.tensor(
    [
        [NAMES.index(f"{side}_{part}") for part in limb.split()]
        for limb in ("hip knee ankle foot", "shoulder elbow wrist hand")
        for side in SIDES
    ]
)


def lively_takes(folder: Path) -> Iterator[Tensor]:
    """Five seconds of each test take in which a hand or foot passes 1 m/s, in random order."""
    with (folder / "index.tsv").open(newline="") as index:
        rows = [row for row in csv.DictReader(index, delimiter="\t") if row["split"] == "test"]
    for row in (rows[i] for i in torch.randperm(len(rows))):
        take = torch.tensor(np.load(folder / row["file"])[row["key"]]).float()
        if len(take) >= LENGTH:
            take = take[_between(0, len(take) - LENGTH) :][:LENGTH]
            steps = limbs(take, NAMES, FPS)[:, LIMB_ENDS].diff(dim=0).norm(dim=-1)
            if FPS * steps.quantile(0.95) > 1:
                yield take


def _between(low: int, high: int) -> int:
    return int(torch.randint(low, high + 1, ()))


def spoiled(take: Tensor) -> Tensor:
    joints = take.clone()

    def stretch_of(shortest: int, longest: int) -> Tensor:
        return joints[_between(2, LENGTH - longest - 3) :][: _between(shortest, longest)]

    for _ in range(2):
        part, chain = stretch_of(10, 30), CHAINS[_between(0, 3)]
        size = 1 + (0.7 * torch.rand(()) - 0.35) * torch.hann_window(len(part), periodic=False)
        part[:, chain] = part[:, chain[:1]].lerp(part[:, chain], size[:, None, None])
        part, pair = stretch_of(3, 12), CHAINS.view(2, 2, 4)[_between(0, 1), :, 1:].flatten()
        part[:, pair] = part[:, OTHER[pair]]
    backwards = stretch_of(3, 12)
    backwards[:] = backwards[:, OTHER]
    backwards[..., 2] -= 2 * (backwards[..., 2] - backwards[:, :1, 2])
    for _ in range(6):
        stretch_of(1, 2)[:, _between(0, len(NAMES) - 1)] += 0.25 * torch.randn(3)
    drift = smooth(torch.randn(3 * LENGTH, 1, 3), 12)[LENGTH:-LENGTH]
    joints += drift / drift.std() * torch.tensor([0.02, 0.02, 0.04])
    joints += torch.randn_like(joints) * torch.tensor([0.01, 0.01, 0.025])
    for _ in range(2):
        stretch_of(5, 15)[:, CHAINS[_between(0, 3), 1:]] = torch.nan
    stretch_of(2, 6).fill_(torch.nan)
    return joints


def filtered(joints: Tensor) -> Tensor:
    whole = fill_gaps(joints, joints.isfinite()).numpy()
    median = scipy.ndimage.median_filter(whole, 15, mode="nearest", axes=0)
    return limbs(torch.tensor(scipy.signal.savgol_filter(median, 21, 3, axis=0)), NAMES, FPS)


def repaired(joints: Tensor) -> Tensor:
    motion = fit_joints(joints, NAMES, FPS, refine=True)
    return limbs(motion.joints, motion.joint_names, FPS)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mocap", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    torch.manual_seed(args.seed)
    takes = list(islice(lively_takes(args.mocap), 16))
    truths, faulty = [limbs(take, NAMES, FPS) for take in takes], [*map(spoiled, takes)]
    print_means("filter", [*map(scores, map(filtered, faulty), truths)])
    print_means("repaired", [*map(scores, map(repaired, faulty), truths)])
    print_means("clean takes, repaired", [*map(scores, map(repaired, takes), truths)])
