"""Cuts, black bars and labels."""

import cv2
import numpy as np
import pytest
import torch
from torch.nn.functional import pad

from remove_diffusers.background.labels import find_labels
from remove_diffusers.conditions import ConditionBuilder
from remove_diffusers.scene import find_shots
from remove_diffusers.synthetic import builtin_motion, draw_clip, front_camera
from remove_diffusers.video import read_video

SIZE, FRAMES, FPS = (320, 240), 8, 12


@pytest.fixture(scope="module")
def clips():
    routine = builtin_motion(48, FPS)
    motions = routine[:FRAMES], routine[-FRAMES:]
    return [draw_clip(x, front_camera(x, SIZE), seed).frames for seed, x in enumerate(motions)]


def barred(frames):
    return pad(frames, (0, 0, 0, 0, 30, 30))


def shots(*parts):
    return [(x.frames.start, x.picture) for x in find_shots(read_video(torch.cat(parts), FPS))]


def test_a_cut_is_found_and_a_glitch_or_a_flash_is_none(clips):
    one, other = clips
    assert shots(one, other) == [(0, None), (FRAMES, None)]
    assert shots(one, other[:2], one.flip(0)) == [(0, None)]
    assert shots(one, one.flip(0) // 2) == [(0, None)]


def test_bars_are_found_and_a_dark_floor_is_none(clips):
    assert shots(barred(clips[0])) == [(0, (0, 30, 320, 270))]
    assert shots(pad(clips[0], (0, 0, 0, 0, 0, 40))) == [(0, None)]


def test_each_shot_between_bars_is_recovered_as_it_is_alone(clips):
    def wall(picture):
        return torch.linspace(9, 3, len(picture))[:, None].expand(picture.shape[:2])

    builder = ConditionBuilder(depth_model=wall)
    whole, alone = (builder(read_video(x, FPS)) for x in (barred(torch.cat(clips)), clips[1]))
    assert [motion.present.sum() for motion in whole.motions] == [FRAMES, FRAMES]
    assert (whole.motions[1].joints[FRAMES:] - alone.motion.joints).abs().max() < 0.015
    grey = whole.depth_video()[FRAMES:].float()
    assert (grey[:, 30:-30] - alone.depth_video()).abs().mean() < 1
    assert not grey[:, :30].any() and not grey[:, -30:].any()


@pytest.mark.parametrize("words", ["Video model 2", "+  Model  a  2"])
def test_a_label_in_a_corner_is_found_and_a_room_has_none(clips, words):
    frames = [cv2.resize(frame, (768, 576)) for frame in clips[0].numpy()]
    assert not find_labels(torch.from_numpy(np.stack(frames))).any()
    text = np.zeros((576, 768), np.uint8)
    cv2.putText(text, words, (10, 30), cv2.FONT_HERSHEY_SIMPLEX, 0.7, 255, 2)
    labelled = np.where(text[..., None] > 127, 255, np.stack(frames) // 2).astype(np.uint8)
    found = find_labels(torch.from_numpy(labelled)).numpy()
    assert found[text > 127].all() and found.mean() < 0.03
