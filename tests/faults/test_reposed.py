"""The re-posed video and the redraw mask as guides."""

from dataclasses import replace

import pytest
import torch
from drawn_take import SIZE, drawn, turned

from remove_diffusers import InputError, mend_video
from remove_diffusers.conditions import ConditionBuilder
from remove_diffusers.guides import GUIDES
from remove_diffusers.synthetic import draw_clip
from remove_diffusers.video import read_video

BOTH = {name: GUIDES["fun"][name] for name in ("reposed", "redraw_mask")}
PART = slice(18, 32)  # its frames 5 to 8 are broken


def wrong(frames, truth):
    return (frames.int() - truth.int()).abs().amax(-1) > 40


@pytest.fixture(scope="module")
def frames(take):
    return take.broken("jump")[0][PART]


@pytest.fixture(scope="module")
def clip(take, frames):
    builder = ConditionBuilder(depth_model="/nowhere/depth", guides=BOTH)
    return builder.recover(read_video(frames, take.fps))


def test_only_the_fault_changes_and_no_depth_model_is_needed(take, frames, clip, tmp_path):
    conditions, truth = clip.conditions(), take.sound.frames[PART]
    reposed, mask = conditions.reposed, conditions.redraw_mask
    assert (mask.dtype, mask.flatten(1).any(1).nonzero()[:, 0].tolist()) == (
        torch.bool,
        [5, 6, 7, 8],
    )
    assert torch.equal(reposed[~mask], frames[~mask])
    assert wrong(reposed, truth).sum() < 0.3 * wrong(frames, truth).sum()

    clip.save(tmp_path / "scene")
    saved = ConditionBuilder(scene=tmp_path / "scene").recover(clip.video).conditions()
    assert torch.equal(BOTH["reposed"].frames(saved[6:8]), reposed[6:8])
    with pytest.raises(InputError, match="without its background"):
        _ = clip.conditions("orbit_left").reposed


def test_at_another_rate_and_shape_the_mask_follows_the_fault(take, clip):
    conditions = clip.resampled(8, 7).conditions(size=(120, 200))
    reposed, mask, source = conditions.reposed, conditions.redraw_mask, conditions.footage.tensor()
    truth = conditions.framed(read_video(take.sound.frames[PART][::2])).tensor()
    assert mask.flatten(1).any(1).nonzero()[:, 0].tolist() == [3, 4]
    assert torch.equal(reposed[~mask], source[~mask])
    assert wrong(reposed, truth).sum() < 0.3 * wrong(source, truth).sum()


def test_a_given_motion_wears_the_filmed_pixels(take, clip):
    given = turned("left_shoulder", (0.0, 0.0, 1.0))[PART]
    truth = drawn(given, PART)
    conditions = clip.with_motion(truth.motion).conditions()[:3]
    reposed, holes = (guide.frames(conditions) for guide in BOTH.values())
    empty = take.sound.background[:3]
    person, was = wrong(reposed, empty), wrong(take.sound.frames[PART][:3], empty)
    raised, left = truth.mask[:3] & ~was, was & ~truth.mask[:3]
    assert person[raised].float().mean() > 0.5 > 0.3 > person[left].float().mean()
    assert 0 < (holes > 0).float().mean() < 0.15


def test_another_camera_sees_what_was_filmed_and_marks_the_rest(take):
    sound, part = take.sound, slice(20, 23)
    builder = ConditionBuilder("orbit_left:20", motion=sound.motion[part], guides=BOTH)
    conditions = builder(
        read_video(sound.frames[part], take.fps),
        mask=sound.mask[part],
        background_depth=sound.background_depth[part],
    )
    # The room is built around the first camera, so the source's stays in the clip.
    camera = type(conditions.camera).joined([sound.motion.camera[:-1], conditions.camera[-1:]])
    motion = replace(sound.motion[[*range(len(camera) - 1), 22]], camera=None)
    truth, holes = draw_clip(motion, camera, seed=1).frames[-1], conditions.redraw_mask[-1]
    assert 0.03 < holes.float().mean() < 0.45
    errors = [wrong(x[-1], truth)[~holes].sum() for x in (conditions.reposed, sound.frames[part])]
    assert errors[0] < 0.2 * errors[1]


def test_each_shot_is_mended_alone_and_listed_in_the_time_of_the_video(take, frames):
    other = take.sound.frames[:8].flip(1).roll(100, 2) // 2
    video = read_video(torch.cat([other, frames]), take.fps)
    mended = mend_video(video)
    conditions = ConditionBuilder(guides=BOTH, keep=["0-0.4"])(video)
    for report in (mended.report, conditions.report["motion"]):
        said = [item["sentence"] for item in report["repairs"]]
        assert said == ["the left leg jumps out of place, 0.8 to 1.1 s"]
    masks = torch.stack([torch.from_numpy(frame.mask) for frame in mended])
    assert masks.shape == (22, *SIZE) and masks[13:17].any()
    assert torch.equal(masks, conditions.redraw_mask)
