"""Draw clips for the miniature from motion capture, laid out as `prepare` takes them.

    python scripts/miniature/draw_clips.py MOCAP OUT --count 900 --seed 1

MOCAP holds an index.tsv (file, key, frames, split) and .npz files of (T, 21, 3) joint positions at
30 fps. With `--split test`, each take that is long enough gives one clip, from its middle.
"""

import argparse
import csv
from dataclasses import replace
from functools import partial
from multiprocessing import Pool
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from remove_diffusers.demo.miniature import FPS, FRAMES, PROMPT, draw_example
from remove_diffusers.motion import fit_joints
from remove_diffusers.video import write_video

JOINTS = (  # noqa: SIM905
    "pelvis left_hip right_hip spine left_knee right_knee chest left_ankle right_ankle neck "
    "left_foot right_foot head left_shoulder right_shoulder left_elbow right_elbow left_wrist "
    "right_wrist left_hand right_hand"
).split()
STRIDE = round(30 / FPS)
LONGEST = 700  # frames; longer takes are slow to fit, and mostly repeat themselves


def draw_take(options: argparse.Namespace, job: tuple[dict[str, str], list[int]]) -> None:
    take, seeds = job
    torch.set_num_threads(1)
    joints = np.load(options.mocap / take["file"])[take["key"]][::STRIDE]
    motion = fit_joints(torch.from_numpy(joints).float(), JOINTS, FPS)
    for seed in seeds:
        random, spare = np.random.default_rng([seed, 1]), len(motion) - FRAMES
        start = spare // 2 if options.split == "test" else random.integers(spare + 1)
        build = torch.from_numpy(random.uniform(-0.8, 0.8, 3)).float()
        clip = draw_example(replace(motion[start : start + FRAMES], shape=build), seed)

        stem = options.out / f"{take['key']}-{seed}"
        write_video(f"{stem}.mask.mp4", clip.mask.float(), FPS)
        clip.motion.save(f"{stem}.motion.npz")
        np.save(f"{stem}.depth.npy", clip.background_depth[0])
        Image.fromarray(clip.background[0].numpy()).save(f"{stem}.empty.png", compress_level=1)
        Path(f"{stem}.txt").write_text(PROMPT, encoding="utf-8")
        write_video(f"{stem}.mp4", clip.frames, FPS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mocap", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--split", choices=["train", "test"], default="train")
    parser.add_argument("--count", type=int, default=900, help="clips of the train split")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    with (options.mocap / "index.tsv").open(encoding="utf-8") as index:
        takes = [
            take
            for take in csv.DictReader(index, delimiter="\t")
            if take["split"] == options.split and int(take["frames"]) >= STRIDE * FRAMES
        ]
    chosen = np.arange(len(takes))
    if options.split == "train":
        takes = [take for take in takes if int(take["frames"]) < LONGEST]
        weights = np.sqrt([int(take["frames"]) for take in takes])
        random = np.random.default_rng(options.seed)
        chosen = random.choice(len(takes), options.count, p=weights / weights.sum())
    seeds = 1_000_000 * options.seed + np.arange(len(chosen))
    jobs = [(takes[take], seeds[chosen == take].tolist()) for take in np.unique(chosen)]
    with Pool() as pool:
        pool.map(partial(draw_take, options), sorted(jobs, key=lambda job: -len(job[1])), 1)
    print(f"Drew {len(chosen)} clips from {len(jobs)} takes into {options.out}")


if __name__ == "__main__":
    main()
