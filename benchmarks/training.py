"""A training step beside the bare forward, backward and optimiser step, and memory by data size.

    python benchmarks/training.py

It trains the miniature, where the trainer's own work weighs far more than beside a 5B model.
"""

import resource
import shutil
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch.nn.functional import mse_loss

from remove_diffusers.demo import miniature
from remove_diffusers.synthetic import builtin_motion
from remove_diffusers.training import Trainer, TrainingSet, prepare, read_config
from remove_diffusers.video import write_video

STEPS = 24


def make_data(root: Path) -> None:
    clip = miniature.draw_example(builtin_motion(miniature.FRAMES, miniature.FPS), seed=0)
    write_video(root / "videos" / "a.mp4", clip.frames, miniature.FPS)
    clip.motion.save(root / "videos" / "a.motion.npz")
    np.save(root / "videos" / "a.depth.npy", clip.background_depth[0])
    (root / "videos" / "a.txt").write_text(miniature.PROMPT, encoding="utf-8")
    shape = {
        "size": miniature.SIZE,
        "frames": miniature.FRAMES,
        "fps": miniature.FPS,
        "text_tokens": 8,
    }
    prepare(root / "videos", root / "data", miniature.FOLDER, **shape)


def grow_data(folder: Path, count: int) -> None:
    data = TrainingSet.load(folder)
    first = data.clips[0]
    data.clips = [first, *(replace(first, latents=f"latents/{n}") for n in range(1, count))]
    for clip in data.clips[1:]:
        shutil.copy(folder / first.latents, folder / clip.latents)
    data.save(folder)


def new_trainer(root: Path, name: str, steps: int) -> Trainer:
    folders = {"model": str(miniature.FOLDER), "data": root / "data", "out": root / name}
    precision = "bf16" if torch.cuda.is_available() else "fp32"
    settings = {"compile": False, "precision": precision}
    return Trainer(read_config("miniature", steps=steps, **folders, **settings))


def time_steps(root: Path) -> tuple[float, float]:
    """Median seconds of the trainer's step, reading included, and of the bare one, in turns."""
    trainer, other = new_trainer(root, "timed", STEPS + 1), new_trainer(root, "bare", 1)
    batch, transformer = next(other.batches()), other.model.transformer
    weights = [weight for weight in transformer.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, fused=True)
    noise = batch["noise"]
    timestep = torch.full_like(noise[:, 0, :, ::2, ::2], 500).flatten(1)
    latents, prompt = noise.to(transformer.dtype), batch["prompt"].to(transformer.dtype)

    def bare() -> float:
        with torch.autocast(noise.device.type, torch.bfloat16, enabled=other.model.mixed):
            loss = mse_loss(transformer(latents, timestep, prompt).sample.float(), noise)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    times: list[list[float]] = [[], []]
    steps = (trainer.run().__next__, bare)
    for _ in range(STEPS):
        for step, taken in zip(steps, times, strict=True):
            start = time.perf_counter()
            step()
            taken.append(time.perf_counter() - start)
    return median(times[0]), median(times[1])


def peak_megabytes(root: Path, name: str) -> float:
    list(new_trainer(root, name, 6).run())
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    with TemporaryDirectory() as folder:
        root = Path(folder)
        make_data(root)
        ours, bare = time_steps(root)
        print(f"step {1000 * ours:.0f} ms, bare {1000 * bare:.0f} ms: {ours / bare:.3f}x")
        for count in (50, 5000):
            grow_data(root / "data", count)
            size = sum(path.stat().st_size for path in (root / "data/latents").iterdir()) / 2**20
            # A process that was forked from this one would start with its peak.
            with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
                peak = pool.submit(peak_megabytes, root, f"run-{count}").result()
            print(f"{count} clips ({size:.0f} MB on disk): peak memory {peak:.0f} MB")


if __name__ == "__main__":
    main()
