import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from remove_diffusers import Motion
from remove_diffusers.body import AnnyBody
from remove_diffusers.demo import miniature
from remove_diffusers.demo.staging import still_camera
from remove_diffusers.synthetic import builtin_motion, draw_clip
from remove_diffusers.video import read_video

VIDEOS = ("mesh.mp4", "depth.mp4", "guided.mp4", "preview.mp4")


def mesh_mask(folder):
    return read_video(folder / "mesh.mp4").tensor().amax(-1) > 20


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


def test_the_mesh_follows_the_sound_motion_behind_the_broken_clip(cli, tmp_path):
    status, printed, _ = cli("demo", "--out", tmp_path)
    assert status == 0 and "miniature" in printed
    assert {len(read_video(tmp_path / name)) for name in VIDEOS} == {miniature.FRAMES}
    repairs = json.loads((tmp_path / "report.json").read_bytes())["motion"]["repairs"]
    assert {"jump"} == {repair["fault"] for repair in repairs}

    found, sound = (
        Motion.load(tmp_path / "motion.npz"),
        builtin_motion(miniature.FRAMES, miniature.FPS),
    )
    poses = [each.joints[:, :22] - each.joints[:, :1] for each in (found, sound)]
    print([(p - poses[1]).norm(dim=-1).mean() for p in (poses[0], poses[1][:1])])
    assert (poses[0] - poses[1]).norm(dim=-1).mean() < 0.1


def test_the_guided_video_follows_a_motion_file(cli, tmp_path):
    motion = builtin_motion(400, 50)[150:]  # a part of the routine that the plain demo never shows
    names = motion.joint_names
    np.savez(tmp_path / "given.npz", joints=motion.joints, joint_names=names, fps=motion.fps)
    out = tmp_path / "out"
    assert cli("demo", "--motion", tmp_path / "given.npz", "--out", out)[0] == 0
    assert {len(read_video(out / name)) for name in VIDEOS} == {miniature.FRAMES}

    drawn = Motion.load(out / "motion.npz")
    room = draw_clip(drawn, drawn.camera, plain=True).background
    empty = read_video(room).resampled(miniature.SIZE).tensor()
    person = (read_video(out / "guided.mp4").tensor().int() - empty).abs().amax(-1) > 40
    mesh = mesh_mask(out)
    assert iou(person, mesh) > 0.7 > 0.5 > iou(person[:1], mesh[3:])


@pytest.mark.parametrize(("name", "cause"), [("absent.bvh", "not exist"), ("motion.npz", "input")])
def test_bad_motion_files_are_refused(cli, tmp_path, name, cause):
    builtin_motion(3).save(tmp_path / "motion.npz")
    status, _, error = cli("demo", "--motion", tmp_path / name, "--out", tmp_path)
    assert status == 1 and cause in error


@given(st.none() | st.integers(0, 1000), st.tuples(*[st.floats(-4, 4)] * 2))
def test_the_still_camera_keeps_the_whole_body_in_view(seed, velocity):
    motion = builtin_motion(6, 2.4)
    motion.root[:, ::2] += torch.arange(6)[:, None] / motion.fps * torch.tensor(velocity)
    camera = still_camera(motion, miniature.SIZE, seed)
    pixels = camera.project(AnnyBody().vertices(motion))
    assert pixels.min() > 0 and pixels.max() < 128
    assert (pixels - 64).abs().max() > 45


def test_the_miniature_stays_small():
    assert sum(path.stat().st_size for path in miniature.FOLDER.rglob("*.*")) <= 15_000_000
