"""The median, hole filling and the grey encoding."""

from dataclasses import asdict

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from remove_diffusers import DepthEncoding, InputError
from remove_diffusers.background import fill_holes
from remove_diffusers.background.plate import masked_median

sides = st.integers(1, 40)


@given(count=st.sampled_from([1, 2, 7, 255, 256]), height=sides, width=sides, share=st.floats(0, 1))
def test_the_masked_median_is_nanmedian(count, height, width, share):
    torch.manual_seed(0)
    frames = torch.randint(256, (count, height, width, 3), dtype=torch.uint8)
    covered = torch.rand(count, height, width) < share
    expected = frames.float().masked_fill(covered[..., None], torch.nan).nanmedian(dim=0).values
    assert torch.equal(masked_median(frames, covered), expected.nan_to_num(255).byte())


@given(height=sides, width=sides, share=st.floats(0, 1))
def test_filling_keeps_known_depth_and_stays_within_it(height, width, share):
    torch.manual_seed(0)
    depth = (2 + 8 * torch.rand(2, height, width)) * (torch.rand(2, height, width) > share)
    filled = fill_holes(depth, default=5.0)
    assert torch.equal(filled[depth > 0], depth[depth > 0])
    assert filled.min() > 1.999 and filled.max() < 10.001


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("gap", [3, 17, 60])
def test_a_hole_beside_an_object_is_filled_from_the_far_side(turns, gap):
    depth = torch.full((1, 150, 200), 8.0)
    depth[:, 40:120, 30:75] = 3
    depth[:, 40:120, 75 : 75 + gap] = 0
    depth = depth.rot90(turns, (1, 2))
    filling = fill_holes(depth)[depth == 0]
    assert (filling > 7.9).float().mean() > 0.97


def test_grey_is_linear_in_metres_over_the_whole_clip():
    depth = torch.linspace(1, 101, 10_000).reshape(4, 50, 50)
    video = DepthEncoding().encode(depth)
    assert video.shape == (4, 50, 50, 3) and video.dtype == torch.uint8
    expected = (255 * (86 - depth) / (86 - 3)).clamp(0, 255)
    assert (video - expected[..., None]).abs().max() <= 0.51


def test_an_encoding_from_a_config():
    encoding = DepthEncoding(**asdict(DepthEncoding(0, 100, inverse=True)))
    assert encoding.encode(torch.tensor([[[1.0, 1.5, 3.0]]]))[0, 0, :, 0].tolist() == [255, 128, 0]
    with pytest.raises(InputError, match="near_percentile"):
        DepthEncoding(90, 10)


def test_a_flat_wall_is_one_grey():
    assert DepthEncoding().encode(4 + 1e-6 * torch.rand(2, 8, 8)).unique().tolist() == [255]
