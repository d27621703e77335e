"""Framing, relief, timing and the saved scene. Nothing here is tracked unless a test says so."""

import json
from dataclasses import replace

import pytest
import torch
from stage import gliding, shoot

from remove_diffusers import DepthEncoding, InputError, Motion, build_conditions
from remove_diffusers.conditions import ConditionBuilder
from remove_diffusers.control import MeshDepthControlModel
from remove_diffusers.guides import DepthGuide
from remove_diffusers.rendering import Appearance
from remove_diffusers.synthetic import builtin_motion, draw_clip, front_camera
from remove_diffusers.video import read_video, write_video

NO_MODELS = {"depth_model": "/nowhere", "landmark_models": "/nowhere"}


def recovered(motion, depth=None):
    frames, mask, room = shoot(motion)
    builder = ConditionBuilder(None, Appearance(), motion, **NO_MODELS)
    return builder.recover(frames, mask=mask, background_depth=room if depth is None else depth)


@pytest.fixture(scope="module")
def clip():
    """Someone well left of the centre."""
    return recovered(gliding(8, (-1.6, 0), (-1.4, 0)))


def test_another_shape_keeps_the_person_in_one_crop_that_the_footage_shares(clip):
    tall, whole = clip.conditions(size=(72, 144)), clip.conditions()
    assert tall.mask.sum() > 0.97 * whole.mask.sum()
    assert (tall.camera.K[0] == tall.camera.K).all()
    left = int(whole.camera.K[0, 0, 2] - tall.camera.K[0, 0, 2])
    assert torch.equal(tall.footage.tensor(), clip.video.tensor()[:, :, left : left + 72])
    first = tall.framed(clip.video[:1].resampled((512, 288))).tensor()
    assert (first.float() - tall.footage[:1].tensor()).abs().mean() < 3


def test_a_wide_crop_keeps_the_head(clip):
    wide = clip.conditions(size=(256, 32))
    assert wide.mask[:, 1:].any() and not wide.mask[:, 0].any()


def test_a_camera_that_loses_the_person_is_refused_unless_it_follows():
    clip = recovered(replace(gliding(12, (-1.5, 0), (1.5, 0)), fps=2.0))
    with pytest.raises(InputError, match=r"only \d of 12 frames.*\+follow"):
        clip.conditions("pan_left:170")
    centres = clip.conditions("orbit_left+follow").keypoints[:, 0, :, 0].nanmean(dim=1)
    assert centres.std() < 0.3 * clip.conditions().keypoints[:, 0, :, 0].nanmean(dim=1).std()


def test_a_camera_through_the_body_is_refused():
    with pytest.raises(InputError, match="through a body"):
        recovered(gliding(24, (0, 0), (0, 0))).conditions("dolly_in:4")


@pytest.mark.parametrize("inverse", [False, True])
def test_a_small_person_before_a_deep_background_is_not_clipped(inverse):
    far = torch.linspace(60, 20, 144)[:, None].expand(144, 256)
    conditions = recovered(gliding(2, (0, -3), (0, -3)), far).conditions()
    assert conditions.people_mask.float().mean() < 0.02
    greys = conditions.depth_video(DepthEncoding(inverse=inverse))[conditions.people_mask]
    assert greys.max() < 255 and len(greys.unique()) >= (8 if inverse else 2)


def test_a_saved_scene_draws_the_same_with_no_model_and_only_for_its_video(clip, tmp_path):
    clip.save(tmp_path / "scene")
    builder = ConditionBuilder("orbit_left", scene=tmp_path / "scene", **NO_MODELS)
    assert torch.equal(builder(clip.video).depth, clip.conditions("orbit_left").depth)
    with pytest.raises(InputError, match="another video"):
        builder(read_video(clip.video.tensor().flip(2), clip.video.fps))
    (tmp_path / "scene").write_text("mine")
    with pytest.raises(InputError, match="damaged"):
        builder(clip.video)


def test_the_saved_target_camera_draws_the_same_guides_again(cli, clip, tmp_path):
    video = write_video(tmp_path / "clip.mp4", clip.video, clip.video.fps)
    replace(clip, video=read_video(video)).save(tmp_path / "scene")
    command = ("conditions", video, "--scene", tmp_path / "scene", "--inverse-depth", "--only")
    command += ("depth,scene,report", "--depth-model", "/nowhere")
    assert cli(*command, "--out", tmp_path / "a", "--camera", "orbit_right")[0] == 0
    assert cli(*command, "--out", tmp_path / "b", "--camera", tmp_path / "a" / "scene.glb")[0] == 0
    first, again = (read_video(tmp_path / name / "depth.mp4").tensor().float() for name in "ab")
    assert (first - again).abs().mean() < 0.5 < 5 < (first - first[0]).abs().mean()
    assert json.loads((tmp_path / "a" / "report.json").read_text())["depth_encoding"]["inverse"]


def test_a_fast_motion_on_a_photo_is_thinned_and_starts_from_its_pose(tmp_path):
    routine = builtin_motion(240, 120)
    photo = draw_clip(routine[:1], front_camera(routine[:1], (320, 240)), seed=0).frames
    routine[90:].save(tmp_path / "given.npz")  # it opens with both arms out
    options = {"motion": tmp_path / "given.npz", "depth_model": lambda x: x[..., 0] * 0 + 9.0}
    motion = build_conditions(photo, **options).motion
    assert (motion.fps, len(motion)) == (30, 38)

    def apart(one: Motion, other: Motion):
        return ((one.joints - one.root[:, None]) - (other.joints - other.root[:, None])).norm(
            dim=-1
        )

    assert apart(motion[:1], routine[:1])[:, :22].mean() < 0.08
    assert apart(routine[90:91], routine[:1])[:, :22].mean() > 0.08
    assert torch.allclose(motion.rotations[25, 1:], routine.rotations[190, 1:], atol=1e-3)


def test_start_frames_and_fps_choose_what_is_drawn(clip):
    timing = ConditionBuilder(start=1 / 12, frames=2, fps=12).timing
    assert torch.equal(timing.of_video(clip.video, None).tensor(), clip.video.tensor()[[2, 4]])
    with pytest.raises(InputError, match="lasts"):
        ConditionBuilder(start=9, **NO_MODELS)(clip.video)


@pytest.mark.parametrize(
    ("config", "clothed"),
    [
        ({}, False),
        ({"clothed": True}, True),
        ({"fun_control": True}, True),
        ({"fun_control": True, "lora_config": {"r": 4}}, False),
    ],
)
def test_weights_get_the_depth_that_they_were_trained_on(config, clothed):
    model = MeshDepthControlModel(latent_channels=1, inner_dim=1, **config)
    assert model.depth_guide == DepthGuide(clothed=clothed)
