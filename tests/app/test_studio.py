"""The app's jobs and housekeeping, without a browser."""

import json
import os
import pickle
import time
import tomllib
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
from diffusers import AutoencoderKLWan
from diffusers.models.autoencoders.vae import DecoderOutput
from PIL import Image
from tiny_models import tiny_adapter, tiny_stock

from remove_diffusers import ReMoVePipeline, progress
from remove_diffusers.app import Studio, views
from remove_diffusers.app.relay import relayed
from remove_diffusers.app.server import remove_old
from remove_diffusers.app.studio import Order
from remove_diffusers.backbones import as_pixels
from remove_diffusers.synthetic import builtin_motion, draw_clip, front_camera
from remove_diffusers.video import read_video

ROOT = Path(__file__).parents[2]


def through_pickle(job):
    """What ZeroGPU does to a job's arguments and updates."""

    def copied(value):
        return pickle.loads(pickle.dumps(value))

    return lambda *arguments: (copied(update) for update in job(*copied(arguments)))


def outcome(updates):
    return {name: value for update in updates for name, value in update.items()}


@pytest.fixture
def studio(tiny_depth_model):
    """A model whose adapter has only the depth slot, as the public weights do."""
    pipe = ReMoVePipeline.from_pipe(tiny_stock("wan"))
    pipe.load_control_adapter(tiny_adapter("wan", trained_slots=["depth"]))
    settings = {"width": 256, "height": 256, "num_frames": 9, "num_inference_steps": 2}
    return Studio(pipe, tiny_depth_model, settings=settings, on_gpu=through_pickle)


@pytest.fixture
def image(tmp_path, monkeypatch):
    """Random weights draw nobody, so diffusers' decoder is made to return this image's clip."""
    motion = builtin_motion(frames=9, fps=24)
    frames = draw_clip(motion, front_camera(motion, (256, 256)), seed=1).frames
    decoded = DecoderOutput(as_pixels(frames[None]))
    monkeypatch.setattr(AutoencoderKLWan, "decode", lambda *_, **__: decoded)
    Image.fromarray(frames[0].numpy()).save(tmp_path / "image.png")
    return tmp_path / "image.png"


def test_an_image_gets_one_coarse_pass_however_many_cameras(studio, image, tmp_path):
    passes = []
    studio.pipe.transformer.register_forward_hook(
        lambda *_: passes.append(studio.pipe.current_pass)
    )
    order = Order(image, "she steps aside")
    take = outcome(studio.redraw(order, tmp_path))["take"]
    assert set(passes) == {"coarse", "guided"} and len(read_video(take.coarse)) == 9

    passes.clear()
    updates = list(studio.redraw(replace(order, camera="dolly_in"), tmp_path, take))
    assert set(passes) == {"guided"} and "Tracking" not in str([u.get("progress") for u in updates])
    with zipfile.ZipFile(outcome(updates)["download"]) as archive:
        assert {"coarse.mp4", "guided.mp4", "motion.bvh"} < set(archive.namelist())
        assert json.loads(archive.read("report.json"))["camera"] == "dolly_in"
    assert "guided by the depth." in views.model_notice(studio)

    for change, coarse in [
        ({"person": 1}, take.coarse),
        ({"seed": 1}, None),
        ({"prompt": ""}, None),
    ]:
        kept = take.kept_for(replace(order, **change))
        assert (kept.coarse, kept.clip) == (coarse, None)

    image.unlink()
    assert "give them again" in outcome(studio.redraw(order, tmp_path, take))["error"]


def test_a_bad_order_is_refused_before_any_work(studio, image, tmp_path):
    Image.new("RGB", (64, 64)).save(blank := tmp_path / "blank.png")
    for order, cause in [(Order(image, " "), "prompt"), (Order(image, "a", blank), "face")]:
        refused = outcome(studio.redraw(order, tmp_path))
        assert cause in refused["error"] and "take" not in refused


def test_closing_a_job_returns_when_its_work_has_stopped():
    stopped = []

    def endless(emit):
        try:
            while True:
                progress.report("Working", 1, 2)
                time.sleep(0.05)
        finally:
            stopped.append(True)

    updates = relayed(endless)
    assert next(filter(None, updates)) == {"progress": ("Working", 1, 2)}
    updates.close()
    assert stopped


def test_a_crash_is_raised_after_what_was_finished():
    def crash(emit):
        emit(mesh="mesh.mp4")
        raise MemoryError

    seen = {}
    with pytest.raises(MemoryError):
        for update in relayed(crash):
            seen |= update
    assert seen == {"mesh": "mesh.mp4"}


def test_only_old_files_are_removed(tmp_path):
    for name in ("old/a", "mixed/a", "mixed/new", "loose"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    for name in ("old/a", "old", "mixed/a", "mixed", "loose"):
        os.utime(tmp_path / name, (time.time() - 7200,) * 2)
    remove_old(tmp_path, 3600)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a", "mixed", "new"]


def test_the_space_requires_all_that_the_package_does():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    listed = (ROOT / "examples/space/requirements.txt").read_text().splitlines()
    assert listed[1:] == project["dependencies"]


def test_an_adapter_needs_its_model(cli):
    status, _, errors = cli("app", "--adapter", "somewhere")
    assert status == 1 and "--model" in errors
