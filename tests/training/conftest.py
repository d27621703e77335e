from functools import cache
from pathlib import Path
from runpy import run_path

import numpy as np
import pytest
from tiny_models import FUN_CONTROL, tiny_stock

from remove_diffusers.synthetic import builtin_motion, draw_clip, front_camera
from remove_diffusers.training import TrainingConfig, prepare
from remove_diffusers.video import write_video


@pytest.fixture(scope="session")
def add_video():
    """Draws a captioned video that brings its true motion, mask and background depth."""

    def add(stem, seed=0, frames=9, size=(96, 64), fps=8):
        motion = builtin_motion(frames, fps)
        clip = draw_clip(motion, front_camera(motion, size), seed)
        write_video(f"{stem}.mp4", clip.frames, fps)
        write_video(f"{stem}.mask.mp4", clip.mask.float(), fps)
        clip.motion.save(f"{stem}.motion.npz")
        np.save(f"{stem}.depth.npy", clip.background_depth[0])
        stem.with_suffix(".txt").write_text("a person dances")
        return clip

    return add


@pytest.fixture(scope="session")
def base_folder(tmp_path_factory):
    @cache
    def save(base):
        folder = tmp_path_factory.mktemp(base)
        tiny_stock(base).save_pretrained(folder)
        return folder

    return save


@pytest.fixture(scope="session")
def prepared(tmp_path_factory, add_video, base_folder):
    """A folder with `videos` and their `data`. Every third video is upright."""

    @cache
    def make(base, count):
        root = tmp_path_factory.mktemp("prepared")
        for seed in range(count):
            add_video(
                root / "videos" / str(seed), seed, size=(64, 96) if seed % 3 == 2 else (96, 64)
            )
        prepare(root / "videos", root / "data", base_folder(base), size=(96, 64), frames=9, fps=8)
        return root

    return make


@pytest.fixture
def recipe(tmp_path, base_folder, prepared):
    def make(base="wan", clips=3, out="run", **settings):
        quick = {
            "model": str(base_folder(base)),
            "data": prepared(base, clips) / "data",
            "out": tmp_path / out,
            "lora_rank": 4,
            "lora_alpha": 12,
            "steps": 4,
            "learning_rate": 1e-2,
            "warmup_steps": 1,
            "precision": "fp32",
            "gradient_checkpointing": False,
            "workers": 0,
        }
        return TrainingConfig(**quick | settings)

    return make


@pytest.fixture(scope="session")
def converted_repo(tmp_path_factory):
    script = Path(__file__).parents[2] / "conversion_scripts" / "convert_wan_fun_control.py"
    out = tmp_path_factory.mktemp("converted")
    run_path(str(script))["main"](str(FUN_CONTROL / "base"), str(FUN_CONTROL / "control"), out)
    return out
