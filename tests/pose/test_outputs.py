"""`conditions --for` and `--only`."""

import json

import numpy as np
import pytest
import torch

from remove_diffusers import build_conditions
from remove_diffusers.guides import GUIDES
from remove_diffusers.synthetic import builtin_motion, draw_clip, front_camera
from remove_diffusers.video import read_image, read_video, write_video


@pytest.fixture(scope="module")
def drawn():
    motion = builtin_motion(frames=6, fps=3)
    return draw_clip(motion, front_camera(motion, (960, 400)), seed=0)


@pytest.fixture(scope="module")
def video(drawn, tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("clip") / "clip.mp4", drawn.frames, 3)


def names(folder):
    return {path.name for path in folder.glob("[!.]*")}


def test_only_pose_needs_no_depth_model_and_later_files_join_it(cli, video, tmp_path):
    command = ("conditions", video, "--out", tmp_path, "--depth-model", "/nowhere", "--only")
    assert cli(*command, "pose")[0] == 0 and names(tmp_path) == {"pose.mp4"}
    assert read_video(tmp_path / "pose.mp4").tensor().flatten(1).amax(1).min() > 150
    assert "Skipping" in cli(*command, "pose")[1]
    (tmp_path / "motion.npz").write_text("mine")
    assert "overwritten" in cli(*command, "motion")[2]
    assert cli(*command, "report.json, preview")[0] == 0
    assert names(tmp_path) == {"pose.mp4", "motion.npz", "preview.mp4", "report.json"}


def test_every_file_is_written_in_the_familys_encoding(
    cli, drawn, video, tiny_depth_model, tmp_path
):
    options = ("--for", "vace", "--size", "480x200", "--depth-model", tiny_depth_model)
    assert cli("conditions", video, "--out", tmp_path, *options)[0] == 0
    assert names(tmp_path) >= {f"{name}.mp4" for name in GUIDES["vace"]} | {"plate.png"}
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["pose_style"] == "vace" and report["depth_encoding"]["inverse"]

    expected = build_conditions(video, size=(480, 200), depth_model=tiny_depth_model)
    pose, depth = (read_video(tmp_path / f"{x}.mp4").tensor().float() for x in ("pose", "depth"))
    misses = {style: (pose - expected.pose_video(style)).abs().mean() for style in GUIDES}
    assert min(misses, key=misses.get) == "vace"
    assert (depth - GUIDES["vace"]["depth"].frames(expected)).abs().mean() < 2

    plate = torch.tensor(np.asarray(read_image(tmp_path / "plate.png"))).float()
    wrong = (plate - drawn.background[0]).abs().mean(-1)
    person = (drawn.frames[0].float() - drawn.background[0]).abs().mean(-1)[drawn.mask[0]]
    assert wrong.median() < 3 and wrong[drawn.mask[0]].mean() < 0.5 * person.mean()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--for", "sora"], "fun, vace"),
        (["--only", "pose,bones"], "bones"),
        (["--only", ""], "pose"),
    ],
)
def test_a_wrong_name_is_refused_before_any_work(cli, video, tmp_path, options, cause):
    status, _, errors = cli("conditions", video, "--out", tmp_path / "out", *options)
    assert status == 1 and cause in errors and errors.count("\n") == 1
    assert not (tmp_path / "out").exists()
