"""Measure the pose guide: its drawing, its points, its mouths and its cost.

    python benchmarks/pose.py drawing tests/pose/pose_guides
    python benchmarks/pose.py points FOLDER
    python benchmarks/pose.py mouths
    python benchmarks/pose.py command VIDEO

For `points`, each NAME.mp4 has a NAME.npz with a detector's `points` (T, 12, 2), left then right
of hip, knee, ankle, shoulder, elbow and wrist, and the person's `masks` (T, H, W). Times are CPU
seconds over all threads.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch

from remove_diffusers import build_conditions, draw_pose
from remove_diffusers.guides import GUIDES, PoseGuide
from remove_diffusers.synthetic.talking import talking_clip
from remove_diffusers.video import Video, read_video

LIMBS = [*range(11, 17), *range(5, 11)]


def keypoints_of(video: Path | Video) -> torch.Tensor:
    return build_conditions(video, guides={"pose": PoseGuide()}).keypoints[:, 0]


def drawing(folder: Path) -> None:
    keypoints = torch.from_numpy(np.load(folder / "keypoints.npy"))[None]
    for style in GUIDES:
        reference = read_video(folder / f"{style}.png")
        ours, theirs = (
            cv2.GaussianBlur(np.float32(picture), (0, 0), 1)
            for picture in (draw_pose(keypoints, reference.size, style)[0].numpy(), reference[0])
        )
        times = []
        for people in (1, 2):
            draw = partial(
                draw_pose, keypoints[:, :people].repeat(4, 1, 1, 1), reference.size, style
            )
            seconds = timeit.repeat(draw, timer=time.process_time, number=5, repeat=9)
            times.append(f"{1000 * np.median(seconds) / 20:.2f} ms a frame for {people}")
        print(f"{style}: differs by {abs(ours - theirs).sum() / theirs.sum():.1%};", *times)


def points(folder: Path) -> None:
    for video in sorted(folder.glob("*.mp4")):
        marks = np.load(video.with_suffix(".npz"))
        ours, theirs = keypoints_of(video)[:, LIMBS], torch.from_numpy(marks["points"])
        height = np.mean([np.ptp(mask.any(1).nonzero()) for mask in marks["masks"]])
        misses = (ours - theirs).norm(dim=-1) / height
        jitter = [each.diff(n=2, dim=0).norm(dim=-1).nanmean() for each in (ours, theirs)]
        print(
            f"{video.stem}: mean {misses.nanmean():.1%} and median {misses.nanmedian():.1%} of "
            f"height; jitter {jitter[0]:.2f} px against {jitter[1]:.2f}"
        )


def mouths() -> None:
    for seed, height in enumerate((0.5, 0.9, 1.8, 2.6)):
        frames, openings = talking_clip(48, height=height, seed=seed)
        face = keypoints_of(read_video(frames, 24))[:, 23:91]
        correlation = np.corrcoef((face[:, 62] - face[:, 66]).norm(dim=-1), openings)[0, 1]
        print(f"a face {(face[0, 0] - face[0, 16]).norm():.0f} px wide: {correlation:.3f}")


def command(video: Path) -> None:
    def seconds(*arguments: object) -> float:
        program = [sys.executable, "-m", "remove_diffusers", *map(str, arguments)]
        _, status, usage = os.wait4(subprocess.Popen(program, stdout=subprocess.DEVNULL).pid, 0)
        if status:
            sys.exit(f"{arguments[0]} failed")
        return usage.ru_utime + usage.ru_stime

    with tempfile.TemporaryDirectory() as folder:
        motion = seconds("motion", video, "--out", Path(folder, "motion.npz"))
        pose = seconds("conditions", video, "--out", Path(folder, "pose"), "--only", "pose")
    print(f"motion {motion:.1f} s, conditions --only pose {pose:.1f} s: {pose / motion:.2f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("what", choices=["drawing", "points", "mouths", "command"])
    parser.add_argument("path", type=Path, nargs="*")
    options = parser.parse_args()
    globals()[options.what](*options.path)
