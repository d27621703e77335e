import inspect
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from pipeline_calls import CASE, GUIDES, IMAGE, distance, guided, plain, seeded, settings
from tiny_models import tiny_adapter

from remove_diffusers import InputError, ReMoVePipeline
from remove_diffusers.steering import ControlAdapter
from remove_diffusers.video import read_video

DEPTH = CASE["depth_video"]
wan_only = pytest.mark.parametrize("base", ["wan"])


def plan(pipe, **arguments):
    call = inspect.signature(pipe.__call__).bind(prompt="", **arguments)
    call.apply_defaults()
    return pipe.check_inputs(**call.arguments)


def test_the_signature_shows_every_documented_argument():
    page = (Path(__file__).parents[2] / "docs" / "pipeline.md").read_text()
    section = page.partition("## Arguments")[2].partition("\n### ")[0]
    listed = "".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE))
    documented = set(re.findall(r"`(\w+)`", listed + section.partition("Both passes")[0]))
    for method in (ReMoVePipeline.__call__, ReMoVePipeline.stream):
        assert documented == inspect.signature(method).parameters.keys() - {"self"}


def test_a_batch_equals_its_videos_made_one_by_one(pipe):
    images, prompts = [IMAGE, ImageOps.mirror(IMAGE)], ["a person walks", "dances"]
    depths = [DEPTH, 255 - DEPTH]
    generators = [seeded(seed) for seed in range(4)]
    batch = guided(
        pipe,
        image=images,
        prompt=prompts,
        depth_video=depths,
        num_videos_per_prompt=2,
        generator=generators,
    )
    assert len(batch) == 4
    for index in (1, 2):
        own = {"image": images, "prompt": prompts, "depth_video": depths}
        single = guided(pipe, **{k: v[index // 2] for k, v in own.items()}, generator=seeded(index))
        assert distance(batch[index], single[0]) < 1e-3


def test_prompt_embeddings_stand_for_the_prompt(pipe):
    embeds = pipe.backbone.encode_prompt(pipe.tokenizer, pipe.text_encoder, ["dances", "walks"])
    given = guided(pipe, prompt=None, prompt_embeds=embeds[:1], negative_prompt_embeds=embeds[1:])
    assert distance(given, guided(pipe, prompt="dances", negative_prompt="walks")) < 1e-3


def test_output_types_agree_and_latents_decode_later(pipe):
    frames = guided(pipe, output_type="np")
    assert frames.shape == (1, 9, 64, 96, 3)
    latents = guided(pipe)
    assert distance(pipe.decode(latents, "pt").permute(0, 1, 3, 4, 2), frames) == 0
    assert distance(np.asarray(pipe.decode(latents, "pil")[0][4]) / 255, frames[0, 4]) < 0.003
    assert torch.equal(pipe(**settings(**GUIDES), return_dict=False)[0], latents)


def test_strength_and_range_steer_each_guide(pipe, stock, base):
    pipe.load_control_adapter(ControlAdapter(tiny_adapter(base).model))
    both, depth_only = guided(pipe), guided(pipe, mesh_video=None)
    assert distance(both, depth_only) > 0.01
    assert torch.equal(guided(pipe, mesh_strength=0), depth_only)

    def after_each_step(call, target, **changes):
        seen = []

        def keep(_, __, ___, tensors):
            seen.append(tensors["latents"])
            return tensors

        call(target, callback_on_step_end=keep, **changes)
        return seen

    unguided, always = after_each_step(plain, stock), after_each_step(guided, pipe)
    late = after_each_step(guided, pipe, mesh_range=(0.5, 1), depth_range=(0.5, 1))
    early = after_each_step(guided, pipe, mesh_range=(0, 0.5))
    assert torch.equal(late[0], unguided[0]) and not torch.equal(late[1], unguided[1])
    assert torch.equal(early[0], always[0]) and not torch.equal(early[1], always[1])


def test_a_callback_sees_the_pipeline_and_can_interrupt(pipe):
    seen = []

    def stop(caller, step, timestep, tensors):
        seen.append((caller is pipe, caller.current_pass, caller.num_timesteps, step, *tensors))
        caller._interrupt = True
        return tensors

    asked = {"callback_on_step_end_tensor_inputs": ["prompt_embeds"]}
    guided(pipe, callback_on_step_end=stop, num_inference_steps=5, **asked)
    assert seen == [(True, "guided", 5, 0, "prompt_embeds")]


@wan_only
def test_an_interrupted_coarse_pass_gives_no_guided_video(pipe, tiny_depth_model):
    def stop(caller, step, timestep, tensors):
        caller._interrupt = True
        return tensors

    pipe.depth_model = str(tiny_depth_model)
    out = pipe(**settings(callback_on_step_end=stop, output_type="np", draft_scale=0.5))
    assert out.frames is None and out.conditions is None
    assert out.latents.shape[-2:] == (2, 4)
    assert out.coarse_frames.shape == (1, 9, 64, 96, 3)


def test_non_finite_latents_name_their_step(pipe):
    def poison(_, step, timestep, tensors):
        return {"latents": tensors["latents"] * torch.nan}

    with pytest.raises(InputError, match="guided pass's latents at step 2 are not finite"):
        guided(pipe, callback_on_step_end=poison, num_inference_steps=3)


def test_defaults_are_the_bases_full_quality(pipe, base):
    shapes = ((160, 90), (300, 400), (500, 500))
    wide, *others = (plan(pipe, image=Image.new("RGB", size)) for size in shapes)
    found = (*(each.size for each in (wide, *others)), wide.num_frames, wide.fps)
    expected = {
        "wan": ((1280, 704), (800, 1088), (928, 928), 121, 24),
        "cogvideox": ((1360, 768), (768, 1024), (768, 768), 81, 16),
    }
    assert found == expected[base] and wide.draft_size == wide.size
    sampling = {"num_inference_steps": 50, "guidance_scale": {"wan": 5, "cogvideox": 6}[base]}
    assert wide.coarse == wide.guided == sampling


def test_fun_control_has_its_makers_settings_in_the_guided_pass_only(converted):
    request = plan(ReMoVePipeline.from_pretrained(converted), image=IMAGE)
    assert request.coarse == {"num_inference_steps": 50, "guidance_scale": 5}
    assert request.guided == {"num_inference_steps": 40, "guidance_scale": 6}


def test_sizes_and_lengths_are_settled_once_and_announced(pipe, base, caplog):
    long = DEPTH.repeat(2, 1, 1, 1)
    asked = {"width": 90, "height": 70, "num_frames": 16, "output_type": "np"}
    frames = guided(pipe, depth_video=long, mesh_video=long, **asked)
    width, length = {"wan": 64, "cogvideox": 80}[base], 16
    assert frames.shape == (1, length, 64, width, 3)
    assert f"Using {width}x64, not 90x70" in caplog.text
    assert f"first {length} of the 18 frames of depth_video" in caplog.text


@wan_only
@pytest.mark.parametrize(
    ("source_fps", "fps", "length"), [(16, 16, 61), (30, 30, 61), (60, 24, 24)]
)
def test_a_coarse_video_keeps_its_size_and_speed(pipe, source_fps, fps, length):
    video = read_video(DEPTH[:1].expand(61, -1, -1, -1), source_fps)
    settled = plan(pipe, coarse_video=video)
    assert (settled.size, settled.fps, settled.num_frames) == ((96, 64), fps, length)
    assert torch.equal(settled.inputs[0].image.tensor()[0], DEPTH[0])


@wan_only
def test_going_beyond_the_trained_length_is_announced(pipe, caplog):
    pipe.load_control_adapter(tiny_adapter("wan", trained_frames=5))
    guided(pipe)
    assert "beyond the 5 of training" in caplog.text


@wan_only
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"depth_video": DEPTH[..., 0] / 40}, "not metres"),
        ({"depth_video": DEPTH[..., 0] / 400}, "not metres"),
        ({"depth_video": DEPTH[:5]}, "has 5 frames"),
        ({"depth_video": "missing.mp4"}, "does not exist"),
        ({"image": None}, "give an image"),
        ({"image": [IMAGE, IMAGE]}, "1 prompts and 2 of image"),
        ({"prompt": None}, "prompt or prompt_embeds"),
        ({"negative_prompt": ["a", "b"]}, "2 negative prompts"),
        ({"eta": 0.5}, "eta is not an argument"),
        ({"width": 8}, "impossible size"),
        ({"num_frames": 10**6}, "frames, not 1000000"),
        ({"camera": "orbit_left"}, "camera would have no effect"),
        ({"portrait": IMAGE}, "portrait would have no effect"),
        ({"slots": ["depth"]}, "mesh slot is not in use"),
        ({"slots": ["edges"]}, "choose from"),
        ({"slots": ["pose"]}, "slot is not in use"),
        ({"pose_video": DEPTH}, "needs the pose slot"),
        ({"strength": 0.5}, "no control weights"),
        ({"redraw": "some"}, "redraw"),
        ({"redraw": "faults"}, "no ready-made guides"),
        ({"mesh_range": (0.6, 0.4)}, "mesh_range"),
        ({"depth_strength": float("nan")}, "depth_strength"),
        ({"guidance_scale": float("nan")}, "guidance_scale"),
        ({"draft_scale": 2}, "draft_scale"),
        ({"output_type": "gif"}, "output_type"),
        ({"output_type": None}, "output_type is None"),
        ({"redraw": None}, "redraw is None"),
        ({"mesh_range": None}, "mesh_range is None"),
        ({"latents": torch.zeros(1, 48, 3, 2, 2)}, "this call needs"),
        ({"generator": [seeded(), seeded()]}, "2 generators"),
    ],
)
def test_bad_arguments_are_refused_before_any_pass(pipe, changes, message):
    with pytest.raises(InputError, match=message):
        pipe.stream(**settings(**GUIDES | changes))
