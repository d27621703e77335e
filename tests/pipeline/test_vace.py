import numpy as np
import pytest
import torch
from PIL import Image
from pipeline_calls import CASE, IMAGE, distance, seeded, settings
from tiny_models import tiny_adapter

from remove_diffusers import InputError, ReMoVePipeline
from remove_diffusers.backbones import VaceBackbone
from remove_diffusers.guides import DepthEncoding, DepthGuide

pytestmark = pytest.mark.parametrize("base", ["vace"])
GUIDE = CASE["depth_video"]


def by_hand(stock, image, guide, **changes):
    """The call that VACE's makers describe."""
    video = [image, *map(Image.fromarray, np.asarray(guide[1:]))]
    mask = [Image.new("L", image.size, 255 * (number > 0)) for number in range(len(video))]
    arguments = settings(width=image.width, height=image.height, **changes)
    del arguments["image"]
    negative = VaceBackbone.negative_prompt
    return stock(video=video, mask=mask, negative_prompt=negative, **arguments).frames


@pytest.mark.parametrize("slot", ["pose", "depth"])
def test_the_guided_pass_is_the_stock_call(stock, slot):
    ours = settings(**{f"{slot}_video": GUIDE, f"{slot}_strength": 0.7}, output_type="np")
    frames = ReMoVePipeline.from_pipe(stock)(**ours).frames
    expected = by_hand(stock, IMAGE, GUIDE, conditioning_scale=0.7, output_type="np")
    assert np.array_equal(frames, expected)


def test_the_coarse_pass_draws_over_grey(stock, tiny_depth_model):
    pipe = ReMoVePipeline.from_pipe(stock, depth_model=str(tiny_depth_model))
    _, out = next(pipe.stream(**settings()))
    assert torch.equal(out.latents, by_hand(stock, IMAGE, torch.full_like(GUIDE, 128)))


@pytest.mark.parametrize("camera", [None, "orbit_left"])
def test_a_new_camera_puts_the_skeleton_over_the_backgrounds_depth(stock, recovered, camera):
    call = settings(image=None, coarse_video=recovered, camera=camera, width=96, height=96)
    out = ReMoVePipeline.from_pipe(stock)(**call)
    (drawn,) = out.conditions
    guide = drawn.pose_video("vace")
    if camera:
        skeleton, guide = guide, ReMoVePipeline.from_pipe(stock).steering.guides_for(["pose"], True)
        guide = guide["pose"].frames(drawn)
        behind = DepthGuide(DepthEncoding(0, 100, inverse=True), people=False).frames(drawn)
        assert (guide == behind).all(-1)[skeleton.sum(-1) == 0].float().mean() > 0.95
        assert not torch.equal(guide, behind)
    assert torch.equal(out.frames, by_hand(stock, Image.fromarray(drawn.footage[0]), guide))


def test_a_batch_is_made_one_video_at_a_time(stock):
    pipe, twice = ReMoVePipeline.from_pipe(stock), {"pose_video": GUIDE, "num_videos_per_prompt": 2}
    listed = pipe(**settings(**twice, generator=[seeded(0), seeded(1)])).frames
    assert torch.equal(listed[1:], by_hand(stock, IMAGE, GUIDE, generator=seeded(1)))
    first, second = pipe(**settings(**twice)).frames
    assert torch.equal(first, listed[0]) and not torch.equal(first, second)


def test_it_saves_and_loads(stock, tmp_path):
    stock.save_pretrained(tmp_path / "stock")
    ReMoVePipeline.from_pretrained(tmp_path / "stock").save_pretrained(tmp_path / "ours")
    frames = ReMoVePipeline.from_pretrained(tmp_path / "ours")(**settings(pose_video=GUIDE)).frames
    assert distance(frames, by_hand(stock, IMAGE, GUIDE)) < 1e-4


def test_what_it_cannot_follow_is_refused(stock):
    pipe = ReMoVePipeline.from_pipe(stock)
    with pytest.raises(InputError, match="takes no control adapter"):
        pipe.load_control_adapter(tiny_adapter("wan"))
    for changes, message in (
        ({"mesh_video": GUIDE}, "only pose or depth"),
        ({"pose_video": GUIDE, "depth_video": GUIDE}, "one input"),
        ({"pose_video": GUIDE, "pose_range": (0, 0.5)}, "no pose_range"),
    ):
        with pytest.raises(InputError, match=message):
            pipe.stream(**settings(**changes))
