import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from remove_diffusers import Motion
from remove_diffusers.body import AnnyBody
from remove_diffusers.demo import damage, miniature
from remove_diffusers.demo.staging import still_camera
from remove_diffusers.synthetic import builtin_motion, draw_clip
from remove_diffusers.video import read_video

VIDEOS = ("mesh.mp4", "depth.mp4", "guided.mp4", "preview.mp4")


def mesh_mask(folder):
    return read_video(folder / "mesh.mp4").tensor().amax(-1) > 20


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


def test_the_demo_mends_its_clip_and_the_mesh_follows_the_sound_motion(cli, tmp_path):
    status, printed, _ = cli("demo", "--out", tmp_path)
    assert status == 0 and "before_after.mp4 first" in printed and "miniature" in printed
    assert {len(read_video(tmp_path / name)) for name in VIDEOS} == {miniature.FRAMES}
    repairs = json.loads((tmp_path / "report.json").read_bytes())["motion"]["repairs"]
    faults = [(repair["fault"], repair["part"]) for repair in repairs]
    assert faults == [("extra", "right arm"), ("jump", "left leg"), ("skate", "feet")]

    sound = builtin_motion(damage.FRAMES, damage.FPS)
    camera, both = still_camera(sound, (512, 512)), read_video(tmp_path / "before_after.mp4")
    assert (both.fps, len(both)) == (24, len(sound))
    truth = draw_clip(sound[35:36], camera[:1], plain=True)
    before, after = torch.tensor(both[35][24:]).chunk(2, dim=1)
    missing = [((x.int() - truth.frames).abs().amax(-1) > 40)[truth.mask] for x in (before, after)]
    assert missing[1].sum() < 0.4 * missing[0].sum()

    def worst_miss(motion):
        """The pixels by which a joint is ever furthest from the sound one."""
        ours, theirs = (
            x.camera.resized(camera.size).project(x.joints[:, :22])
            for x in (
                each.resampled(miniature.FPS, miniature.FRAMES)
                for each in (motion, replace(sound, camera=camera))
            )
        )
        return (ours - theirs).norm(dim=-1).max()

    unrepaired = replace(damage.broken_motion(), camera=camera)
    assert worst_miss(Motion.load(tmp_path / "motion.npz")) < 20
    assert min(worst_miss(unrepaired), worst_miss(unrepaired[:1])) > 70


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
