"""Clothes, props and other people in the depth, on drawn scenes with known truth."""

from dataclasses import replace

import pytest
import torch

from remove_diffusers import build_conditions
from remove_diffusers.body.skeleton import JOINT
from remove_diffusers.camera import Camera
from remove_diffusers.conditions import ConditionBuilder
from remove_diffusers.guides import GUIDES
from remove_diffusers.rendering import Appearance
from remove_diffusers.scene import resolve_camera
from remove_diffusers.synthetic import builtin_motion
from remove_diffusers.synthetic.ensemble import BALL, crossing, draw_ensemble
from remove_diffusers.video import read_video, write_video

SIZE, FRAMES, FPS = (320, 240), 12, 8


def camera(frames=FRAMES, size=SIZE):
    eye = torch.tensor([0, 1.3, 3.2]).expand(frames, 3)
    return Camera.looking_at(eye, torch.tensor([0, 0.95, 0]), 0.9 * size[0], size)


def iou(one, other):
    return float((one & other).sum() / (one | other).sum())


def share_within_5_percent(depth, truth, mask):
    return float(((depth / truth - 1).abs() < 0.05)[mask].float().mean())


def known(drawn, frames=None, **options):
    """With the true motion, masks and room, so that no network runs."""
    builder = ConditionBuilder(None, Appearance(), drawn.motions[0], **options)
    frames = drawn.frames if frames is None else frames
    return builder.recover(frames, mask=drawn.people, background_depth=drawn.background_depth[0])


@pytest.fixture(scope="module")
def drawn():
    return draw_ensemble([builtin_motion(FRAMES, FPS)], camera(), skirt=True, ball=True)


@pytest.fixture(scope="module")
def clip(drawn):
    return known(drawn)


def test_a_skirt_and_a_held_ball_are_in_the_depth_and_not_in_the_mesh(drawn, clip):
    conditions, bare = clip.conditions(), known(drawn, clothed=False).conditions()
    for part in (drawn.people, drawn.labels == BALL):
        assert share_within_5_percent(conditions.depth, drawn.depth, part) > 0.9
        assert share_within_5_percent(bare.depth, drawn.depth, part) < 0.7
    assert iou(conditions.people_mask, drawn.people) > 0.9
    assert torch.equal(conditions.mesh, bare.mesh) and torch.equal(bare.people_mask, bare.mask)


def test_a_skirt_has_volume_from_another_camera(drawn, clip):
    turned = resolve_camera("orbit_left:30", drawn.motions[0])[[FRAMES - 1] * FRAMES]
    truth = draw_ensemble(drawn.motions, turned, skirt=True)
    assert iou(clip.conditions(turned).people_mask, truth.people) > 0.8


def test_the_ball_and_the_skirt_follow_an_edited_motion(drawn, clip):
    rotations = drawn.motions[0].rotations.clone()
    rotations[6:, JOINT["right_shoulder"]] = torch.tensor([0, 0, -0.7])
    edited = replace(drawn.motions[0], rotations=rotations)
    truth = draw_ensemble([edited], camera(), skirt=True, ball=True)
    conditions, late = clip.with_motion(edited).conditions(), slice(8, None)
    ball, before = ((each.labels == BALL)[late] for each in (truth, drawn))
    assert share_within_5_percent(conditions.depth[late], truth.depth[late], ball) > 0.6
    assert share_within_5_percent(conditions.depth[late], drawn.depth[late], before) < 0.1
    assert iou(conditions.people_mask[late], truth.people[late]) > 0.8


def test_a_shadow_and_flicker_are_no_things(drawn):
    plain = draw_ensemble(drawn.motions, camera())
    frames = plain.frames.float()
    for index, frame in enumerate(frames):
        frame[205:230, 10 + 20 * index : 50 + 20 * index] *= 0.55
        frame *= 1 - 0.2 * (index % 2)
    conditions = known(plain, frames.byte()).conditions()
    empty = ~conditions.people_mask
    assert torch.equal(conditions.depth[empty], plain.background_depth[empty])


def test_a_broken_arm_does_not_come_along_and_the_skirt_stays():
    sound = builtin_motion(8, 16)
    rotations = sound.rotations.clone()
    rotations[3:5, JOINT["left_shoulder"]] = torch.tensor([0, 0, 0.6])
    truth, broken = (
        draw_ensemble([motion], camera(8, (480, 360)), skirt=True)
        for motion in (sound, replace(sound, rotations=rotations))
    )
    options = {"guides": {"mask": GUIDES["fun"]["people_mask"]}, "depth_model": "/nowhere"}
    mask = build_conditions(broken.frames, motion=truth.motions[0], **options).people_mask[3:5]
    stray = (broken.people & ~truth.people)[3:5]
    assert stray.sum() > 500 and mask[stray].float().mean() < 0.15
    assert iou(mask, truth.people[3:5]) > 0.8


def test_two_people_hide_each_other_and_each_has_a_motion(cli, tmp_path):
    motions = [motion[:14] for motion in crossing(24, 8)]
    drawn = draw_ensemble(motions, camera(14, (480, 360)))
    video = read_video(write_video(tmp_path / "clip.mp4", drawn.frames, 8))
    clip = ConditionBuilder(subject=1, depth_model=lambda _: drawn.background_depth[0]).recover(
        video
    )
    conditions = clip.conditions()
    behind, front = conditions.motions
    assert conditions.motion is behind and (front.root - behind.root)[:, 2].median() > 0.6
    assert all(each.joints[..., 1].amin(dim=1).median().abs() < 0.08 for each in (behind, front))
    assert iou(conditions.people_mask, drawn.people) > 0.8
    depth = conditions.depth / (conditions.depth / drawn.depth)[drawn.people].median()
    assert ((depth / drawn.depth - 1).abs() < 0.1)[drawn.labels == 1].float().mean() > 0.9

    clip.save(tmp_path / "scene")
    options = ("--scene", tmp_path / "scene", "--only", "motion,scene")
    assert cli("conditions", tmp_path / "clip.mp4", "--out", tmp_path / "out", *options)[0] == 0
    names = {path.name for path in (tmp_path / "out").glob("[!.]*")}
    assert names == {"motion.npz", "motion_0.npz", "motion_1.npz", "scene.glb"}
