"""No finished result is lost, no two runs mix, and a rerun equals an undisturbed run."""

import json
import os
import shutil
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from diffusers import AutoencoderKLWan
from PIL import Image
from safetensors import SafetensorError
from tiny_models import FUN_CONTROL

from remove_diffusers import progress
from remove_diffusers.pipeline import load_pipeline
from remove_diffusers.results import claim
from remove_diffusers.scene import recovery
from remove_diffusers.video import write_video

GENERATE = "generate --image image.png --prompt walks --size 64x64 --frames 9 --steps 1"
GENERATE += f" --model {FUN_CONTROL / 'base'} --adapter {FUN_CONTROL / 'control'}"
COMMANDS = {"generate": GENERATE, "conditions": "conditions person.mp4 --size 64x64"}


class Killed(BaseException):
    pass


@pytest.fixture
def run(cli, person, tiny_depth_model, tmp_path, monkeypatch):
    """Gives the exit status, what was printed, and the costly work that was done."""
    monkeypatch.chdir(tmp_path)
    Image.fromarray(person.frames[0].numpy()).save("image.png")
    write_video("person.mp4", person.frames, 16)
    work = set()

    def report(name, _, total):
        if (name, total) != ("Tracking people", 1):  # a look at the image, to frame it
            work.add(name)

    monkeypatch.setattr(progress, "report", report)
    # Random weights draw nobody, so the person stands in for the decoded coarse video.
    frames = person.frames[None]
    monkeypatch.setattr("remove_diffusers.pipeline.pipeline_remove.as_frames", lambda _: frames)

    def run(line, out="out"):
        work.clear()
        status, *text = cli(*line.split(), "--depth-model", tiny_depth_model, "--out", out)
        return status, "".join(text), work

    return run


def contents(folder):
    """Each result. Reports hold times, and an npz the date, so only their content counts."""
    found = {path.name: path.read_bytes() for path in Path(folder).glob("*.mp4")}
    for path in Path(folder).glob("*.npz"):
        with np.load(path) as motion:
            found[path.name] = motion["joints"].tobytes()
    for path in Path(folder).glob("report.json"):
        found[path.name] = json.loads(path.read_text())["camera"]
    return found


def remembering(function):
    """Computes once for each length of video, which keeps dozens of reruns quick."""
    kept = {}

    def call(first, *arguments, **options):
        if len(first) not in kept:
            kept[len(first)] = function(first, *arguments, **options)
        return kept[len(first)]

    return call


@pytest.mark.parametrize(("command", "holds_a_run"), [("generate", True), ("conditions", False)])
def test_a_kill_at_each_file_operation_loses_nothing(run, command, holds_a_run, monkeypatch):
    monkeypatch.setattr(
        "remove_diffusers.pipeline.loading.load_pipeline", remembering(load_pipeline)
    )
    for name in ("track_people", "facing_as_in", "_recover_shot"):
        monkeypatch.setattr(recovery, name, remembering(getattr(recovery, name)))
    line = f"{COMMANDS[command]} --camera zoom_in"
    assert run(COMMANDS[command], "old")[0] == run(line, "new")[0] == 0
    old, new = contents("old"), contents("new")
    assert old["depth.mp4"] != new["depth.mp4"]

    def fatal(operation):
        """Once killed, the process changes no file: not even to clean up."""

        def call(*arguments, **options):
            nonlocal left
            left -= operation is replace or Path(arguments[0]).parent.name == "out"
            if left < 0:
                raise Killed
            return operation(*arguments, **options)

        return call

    replace = os.replace
    for stop in count():
        shutil.rmtree("out", ignore_errors=True)
        if holds_a_run:
            shutil.copytree("old", "out")
        left = stop
        with monkeypatch.context() as patch:
            for name in ("replace", "unlink", "rmdir"):
                patch.setattr(os, name, fatal(getattr(os, name)))
            try:
                run(line)
                break
            except Killed:
                pass
        found = contents("out")
        if "report.json" in found:
            assert found in (old, new)
        elif holds_a_run:  # Killed among the last renames, which the next run of any kind ends.
            with claim("out", command, []):
                assert contents("out") == new
        assert run(line)[0] == 0 and contents("out") == new
        assert not list(Path("out").rglob(".partial-*"))
    assert stop > 10


@pytest.mark.parametrize("command", COMMANDS)
def test_a_finished_run_is_skipped_and_outlives_a_failed_one(run, command, monkeypatch):
    assert run(COMMANDS[command])[0] == 0
    finished = contents("out")
    status, printed, work = run(COMMANDS[command])
    assert (status, work) == (0, set()) and "Skipping" in printed

    def full_disk(*_):
        raise SafetensorError("Error while serializing: No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("remove_diffusers.storage.save_file", full_disk)
        status, printed, _ = run(f"{COMMANDS[command]} --camera zoom_in")
    assert status == 1 and "No space left" in printed.splitlines()[-1]
    assert contents("out") == finished


def test_a_failed_decode_resumes_from_the_latents_of_both_passes(run, monkeypatch):
    line = f"{GENERATE} --camera orbit_left"
    assert run(line, "whole")[0] == 0
    decode, calls = AutoencoderKLWan.decode, count()

    def failing(vae, *arguments, **options):
        if next(calls) in (0, 2):
            raise KeyboardInterrupt
        return decode(vae, *arguments, **options)

    monkeypatch.setattr(AutoencoderKLWan, "decode", failing)
    costly = {"Coarse video", "Tracking people", "Estimating depth", "Guided video"}
    for status, done in ((130, {"Coarse video"}), (130, costly - {"Coarse video"}), (0, set())):
        found, _, work = run(line, "orbit_left")  # The folder has the camera path's name.
        assert (found, work & costly) == (status, done)
    assert contents("orbit_left") == contents("whole")


def test_conditions_keeps_its_finished_steps(run, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    line, costly = COMMANDS["conditions"], {"Tracking people", "Estimating depth"}
    for target, done in (
        ("scene.recovery.estimate_background", {"Tracking people"}),
        ("video.VideoWriter.write", {"Estimating depth"}),
    ):
        with monkeypatch.context() as patch:
            patch.setattr(f"remove_diffusers.{target}", stop)
            assert run(line)[2] & costly == done
    assert "motion.npz" in contents("out")
    assert not run(line)[2] & costly
    assert run(line, "whole")[0] == 0 and contents("out") == contents("whole")


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("name", ["depth.mp4", "report.json"])
def test_a_users_own_file_is_never_replaced(run, command, name):
    Path("out").mkdir()
    Path("out", name).write_text('{"format_version": 1}')
    status, printed, work = run(COMMANDS[command])
    assert (status, work) == (1, set()) and name in printed
    assert [path.read_text() for path in Path("out").iterdir()] == ['{"format_version": 1}']


def test_a_folder_holds_one_run(run, cli):
    assert run(GENERATE)[0] == 0
    status, printed, _ = run(COMMANDS["conditions"])
    assert status == 1 and "holds a run of `generate`" in printed
    with claim("out", "generate", []):
        status, printed, _ = run(f"{GENERATE} --seed 1")
    assert status == 1 and "another run is writing" in printed

    Path("out", "notes.txt").write_text("mine")
    shutil.copy("out/motion.npz", "given.npz")
    assert run(f"{GENERATE} --motion given.npz")[0] == 0
    assert "coarse.mp4" not in contents("out") and Path("out", "notes.txt").exists()
    assert cli("evaluate", "out", "--out", "out")[0] == 0
    assert list(json.loads(Path("out", "metrics.json").read_text())) == ["guided"]

    Path("out", "motion.npz").write_text("edited by hand")
    assert run(GENERATE)[0] == 1 and Path("out", "motion.npz").read_text() == "edited by hand"
