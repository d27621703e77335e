"""The second pass on the miniature: with no adapter, and on a clip of many windows.

python benchmarks/second_pass.py no-adapter CLIPS [--picture sheet.png]
python benchmarks/second_pass.py joins
python benchmarks/second_pass.py memory CLIP FOLDER --depth-model MODEL

CLIPS is written by `scripts/miniature/draw_clips.py --split test`.
"""

import logging
import os
import subprocess
import sys
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
import typer
from PIL import Image
from torch import Tensor

from remove_diffusers import Motion, ReMoVePipeline
from remove_diffusers.body.skeleton import JOINT
from remove_diffusers.conditions import ConditionBuilder
from remove_diffusers.demo import miniature
from remove_diffusers.guides import DepthEncoding
from remove_diffusers.synthetic import builtin_motion, draw_clip
from remove_diffusers.video import read_video, write_video

FPS, BROKEN = miniature.FPS, slice(3, 6)
commands = typer.Typer()


def small(frames: Tensor) -> Tensor:
    return read_video(frames).resampled(miniature.SIZE).tensor()


@commands.command()
def no_adapter(clips: Path, picture: Path | None = None) -> None:
    """IoU of the person in three frames in which an arm and a leg are thrown out of place.

    The person is the pixels that differ from the empty room by over 40 of 255. The frames are
    marked as broken, and the motion is recovered from the broken clip.
    """
    pipe = ReMoVePipeline.from_pretrained(miniature.FOLDER)
    pipe.set_progress_bar_config(disable=True)
    settings = miniature.SETTINGS | {"num_inference_steps": 12, "output_type": "video"}
    pipe.depth_model = lambda picture: torch.ones(picture.shape[:2])  # It is never reached.

    def run(stage: str = "guided", **changes: object) -> Tensor:
        call = settings | {"generator": torch.Generator().manual_seed(0)} | changes
        out = next(x for name, x in pipe.stream(prompt=miniature.PROMPT, **call) if name == stage)
        return small((out.frames or out.coarse_frames)[0].tensor())

    scores, rows = defaultdict(list), []
    for seed, path in enumerate(sorted(clips.glob("*.motion.npz"))):
        motion = Motion.load(path)
        true, rotations = draw_clip(motion, motion.camera, seed, True), motion.rotations.clone()
        rotations[BROKEN, JOINT["left_hip"], 2] += 0.9
        rotations[BROKEN, JOINT["right_shoulder"], 2] -= 1.0
        thrown = draw_clip(replace(motion, rotations=rotations), motion.camera, seed, True)
        frames = true.frames.clone()
        frames[BROKEN] = thrown.frames.where(thrown.mask[..., None], true.background)[BROKEN]
        builder = ConditionBuilder(mark=[(BROKEN.start / FPS, BROKEN.stop / FPS)])
        clip = builder.recover(read_video(frames, FPS), background_depth=true.background_depth[0])

        videos = {
            "the drawn clip": small(true.frames),
            "the broken clip": small(frames),
            "re-posed, with no model": small(clip.conditions().reposed),
            "unguided": run("coarse", image=frames[0]),
            "the default strength": run(coarse_video=clip),
            "strength=0.3": run(coarse_video=clip, strength=0.3),
            'that, with redraw="faults"': run(coarse_video=clip, strength=0.3, redraw="faults"),
        }
        empty = small(true.background)[BROKEN]
        mask = small(255 * true.mask.byte()[..., None].expand(-1, -1, -1, 3))[BROKEN, ..., 0] > 127
        for name, video in videos.items():
            person = (video[BROKEN].short() - empty).abs().amax(-1) > 40
            scores[name].append(float((person & mask).sum() / (person | mask).sum()))
        rows.append(torch.cat([video[BROKEN.start + 1] for video in videos.values()], dim=1))
    for name, values in scores.items():
        print(f"{name:<28} {np.mean(values):.2f}")
    if picture:
        Image.fromarray(torch.cat(rows).numpy()).save(picture)


@commands.command()
def joins(clips: int = 8) -> None:
    """Mean change between frames, of 255, in clips of five times the miniature's length."""
    pipe, length, changes = miniature.load_miniature(), 5 * miniature.FRAMES, defaultdict(list)
    for seed in range(clips):
        clip = miniature.draw_example(builtin_motion(length, 5 + seed % 6), seed)
        call = miniature.SETTINGS | {"num_frames": None, "generator": torch.manual_seed(0)}
        depth = DepthEncoding().encode(clip.depth)
        out = pipe(clip.frames[0], miniature.PROMPT, depth_video=depth, **call)
        change = 255 * np.abs(np.diff(out.frames[0], axis=0)).mean(axis=(1, 2, 3))
        overlaps = [(start, stop) for (_, stop), (start, _) in pairwise(out.windows[0])]
        inside = [at for start, stop in overlaps for at in range(start - 1, stop)]
        changes["over the joins"].append(change[inside].mean())
        changes["at their two edges"].append(change[np.ravel(overlaps) - 1].mean())
        changes["elsewhere"].append(np.delete(change, inside).mean())
    print({name: round(float(np.mean(values)), 2) for name, values in changes.items()})


@commands.command()
def memory(clip: Path, folder: Path, depth_model: str = typer.Option()) -> None:
    """The peak of `generate` at 384x224 on a tiny random model, for one window and for five."""
    models = Path(__file__).parents[1] / "tests" / "pipeline" / "fun_control"
    frames = list(read_video(clip).resampled((384, 224)))
    for windows in (1, 5):
        there_and_back = ((frames + frames[::-1]) * 121 * windows)[: 121 * windows]
        source = write_video(folder / f"{windows}.mp4", there_and_back, 24)
        line = [sys.executable, "-m", "remove_diffusers", "generate", "--coarse-video", source]
        line += ["--model", models / "base", "--adapter", models / "control", "--steps", "1"]
        line += ["--depth-model", depth_model, "--out", folder / str(windows)]
        _, _, used = os.wait4(subprocess.Popen(line, stdout=subprocess.DEVNULL).pid, 0)
        length = len(read_video(folder / str(windows) / "guided.mp4"))
        seconds = used.ru_utime + used.ru_stime
        print(f"{length} frames: {used.ru_maxrss / 1e6:.2f} GB, {seconds:.0f} s of CPU time")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    commands()
