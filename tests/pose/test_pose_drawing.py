"""`draw_pose`, against what each model's makers draw for the keypoints in pose_guides/."""

from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from remove_diffusers import InputError, draw_pose
from remove_diffusers.video import read_image

FOLDER = Path(__file__).with_name("pose_guides")
KEYPOINTS = torch.from_numpy(np.load(FOLDER / "keypoints.npy"))[None]
SIZE = (1280, 704)
STYLES = ("fun", "vace", "animate")


def difference(picture, reference):
    ours, theirs = (cv2.GaussianBlur(np.float32(x), (0, 0), 1) for x in (picture, reference))
    return np.abs(ours - theirs).sum() / theirs.sum()


def reference(style):
    return np.asarray(read_image(FOLDER / f"{style}.png"))


@pytest.mark.parametrize("style", STYLES)
def test_each_style_is_its_makers(style):
    frames = draw_pose(KEYPOINTS, SIZE, style)
    assert frames.shape == (1, 704, 1280, 3) and frames.dtype == torch.uint8
    assert difference(frames[0].numpy(), reference(style)) < 0.03


@pytest.mark.parametrize("style", ["fun", "vace"])
@pytest.mark.parametrize("scale", [0.125, 0.25, 0.6875, 1.5])
def test_a_style_drawn_at_a_fixed_size_scales_with_the_picture(style, scale):
    size = (round(scale * SIZE[0]), round(scale * SIZE[1]))
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    expected = cv2.resize(reference(style), size, interpolation=method)
    assert difference(draw_pose(scale * KEYPOINTS, size, style)[0].numpy(), expected) < 0.1


@pytest.mark.parametrize(("side", "width"), [(256, 3), (704, 5), (1080, 9)])
def test_animate_widens_its_limbs_in_steps(side, width):
    shoulders = torch.full((1, 1, 133, 2), torch.nan)
    shoulders[0, 0, 5:7] = torch.tensor([[220.0, 100], [20, 100]])
    assert draw_pose(shoulders, (side, side), "animate")[0, :, 70].any(-1).sum() == width


@given(st.sampled_from(STYLES), st.integers(20, 400), st.integers(20, 400), st.integers(0, 99))
def test_a_frame_shows_only_its_own_points_that_are_in_the_picture(style, width, height, seed):
    size = (width, height)
    points = torch.rand(2, 2, 133, 2, generator=torch.Generator().manual_seed(seed))
    points = (1.4 * points - 0.2) * torch.tensor(size)
    points[1, :, ::7], points[1, :, 3] = torch.nan, torch.inf
    inside = ((points >= 0) & (points < torch.tensor(size))).all(-1, keepdim=True)
    alone = draw_pose(points.where(inside, torch.nan)[1:], size, style)
    assert alone.any() and torch.equal(draw_pose(points, size, style)[1:], alone)


@pytest.mark.parametrize("style", STYLES)
def test_a_canvas_shows_around_the_skeleton_and_not_through_it(style):
    plain = draw_pose(KEYPOINTS, SIZE, style)
    grey = torch.full((1, 704, 1280), 90, dtype=torch.uint8)
    over = draw_pose(KEYPOINTS, SIZE, style, canvas=grey)
    assert (over[plain.amax(-1) == 0] == 90).float().mean() > 0.9999 and (grey == 90).all()
    assert (over[0, 168, 345].int() - plain[0, 168, 345]).abs().max() <= 1  # on a shoulder


def test_nobody_gives_black():
    assert not draw_pose(torch.empty(2, 0, 133, 2), (64, 48)).any()
    assert not draw_pose(torch.full((2, 1, 133, 2), torch.nan), (64, 48)).any()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((KEYPOINTS, SIZE, "openpose"), "fun, vace, animate"),
        ((KEYPOINTS[0], SIZE), "people"),
        ((KEYPOINTS, (0, 5)), "positive"),
        ((KEYPOINTS, SIZE, "fun", torch.zeros(1, 8, 8, 3)), "canvas"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    with pytest.raises(InputError, match=cause):
        draw_pose(*arguments)
