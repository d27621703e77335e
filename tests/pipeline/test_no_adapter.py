"""A stock model, guided by the re-posed video; and redrawing only the faults."""

import numpy as np
import pytest
import torch
from diffusers import FlowMatchEulerDiscreteScheduler
from pipeline_calls import distance, seeded
from tiny_models import FUN_CONTROL, tiny_adapter, tiny_stock

from remove_diffusers import InputError, ReMoVePipeline
from remove_diffusers.conditions import ConditionBuilder
from remove_diffusers.synthetic import builtin_motion, draw_clip, front_camera
from remove_diffusers.video import read_video, write_video

STOCKS = ["wan", "wan2.1", "wan2.2", "cogvideox"]
MARK = (1.0, 1.15, 0, "left leg")


@pytest.fixture(scope="module")
def frames():
    motion = builtin_motion(frames=34, fps=16)
    return draw_clip(motion, front_camera(motion, (250, 236)), seed=1).frames


@pytest.fixture(scope="module")
def marked(frames, tiny_depth_model):
    builder = ConditionBuilder(mark=[MARK], depth_model=tiny_depth_model)
    return builder.recover(read_video(frames, 16))


def call(pipe, clip, **changes):
    usual = {"width": 64, "height": 64, "num_inference_steps": 4, "generator": seeded()}
    return pipe(prompt="walks", coarse_video=clip, **usual | changes)


def each_step(pipe, clip, **changes):
    seen = []

    def keep(_, __, timestep, tensors):
        seen.append((float(timestep), tensors["latents"]))
        return tensors

    return call(pipe, clip, callback_on_step_end=keep, output_type="latent", **changes), seen


@pytest.mark.parametrize("base", STOCKS)
def test_it_starts_late_and_holds_the_person(stock, base, recovered):
    pipe, (skipped, held) = (
        ReMoVePipeline.from_pipe(stock),
        (4, 5) if base == "cogvideox" else (3, 4),
    )
    out, seen = each_step(pipe, recovered, num_inference_steps=50, guidance_scale=1)
    scheduler, backbone, (drawn,) = stock.scheduler, pipe.backbone, out.conditions
    scheduler.set_timesteps(50)
    assert out.slots == ["reposed"]
    assert [time for time, _ in seen] == scheduler.timesteps[skipped:].tolist()

    clean = backbone.stock_layout(backbone.encode_video(pipe.vae, drawn.reposed[None]))
    noise = torch.randn(clean.shape, generator=seeded())
    person = backbone.stock_layout(backbone.latent_mask(drawn.people_mask[None])).expand_as(clean)
    for step, (_, latents) in enumerate(seen[: held + 1], skipped + 1):
        error = (latents - backbone.noised(scheduler, clean, noise, step)).abs()
        assert (error[person].max() < 1e-5) == (step <= skipped + held)
        assert error[~person].max() > 1e-4


@pytest.mark.parametrize("base", ["wan2.2"])
def test_both_experts_run_on_a_distilled_schedule(stock, recovered):
    stock.scheduler, calls = FlowMatchEulerDiscreteScheduler(shift=5.0), []
    for name in ("transformer", "transformer_2"):
        getattr(stock, name).register_forward_hook(lambda *_, name=name: calls.append(name))
    call(ReMoVePipeline.from_pipe(stock), recovered, guidance_scale=1)
    assert calls == ["transformer", "transformer_2", "transformer_2"]


@pytest.mark.parametrize("base", ["wan"])
def test_less_strength_stays_closer_to_the_reposed_video(stock, recovered):
    pipe = ReMoVePipeline.from_pipe(stock)
    outs = [each_step(pipe, recovered, num_inference_steps=10, strength=x) for x in (0.1, 0.9)]
    assert [len(seen) for _, seen in outs] == [1, 9]
    clean = pipe.backbone.encode_video(pipe.vae, outs[0][0].conditions[0].reposed[None])
    near, far = (distance(out.frames, clean) for out, _ in outs)
    assert near < far / 2
    with pytest.raises(InputError, match="at least 2 steps"):
        call(pipe, recovered, num_inference_steps=1)


@pytest.mark.parametrize("weights", ["wan", "wan2.2", "cogvideox", "vace", "adapter", "fun"])
def test_only_the_faults_are_redrawn(weights, frames, marked):
    controls = {"adapter": lambda: tiny_adapter("wan"), "fun": lambda: FUN_CONTROL / "control"}
    pipe = ReMoVePipeline.from_pipe(tiny_stock("wan" if weights in controls else weights))
    if weights in controls:
        pipe.load_control_adapter(controls[weights]())
    out = call(pipe, marked, redraw="faults", num_inference_steps=2)
    (drawn,), ((start, stop),) = out.conditions, out.windows[0]
    mask, source = drawn.redraw_mask.numpy(), frames.numpy() / np.float32(255)
    assert 0 < start < 16 < 19 < stop and stop - start <= 17 and 0 < mask.mean() < 0.1
    assert np.array_equal(out.frames[0][~mask], source[~mask])
    assert np.abs(out.frames[0] - drawn.reposed.numpy() / 255)[mask].mean() > 0.02


@pytest.mark.parametrize("base", ["wan"])
def test_latents_outside_the_mask_do_not_depend_on_the_seed(pipe, marked):
    out, other = (call(pipe, marked, redraw="faults", generator=seeded(seed)) for seed in (0, 1))
    same = (out.latents - other.latents).abs().amax(1) == 0
    assert same[0, -1].all() and 0.5 < same.float().mean() < 1


@pytest.mark.parametrize("base", ["wan"])
def test_a_sound_clip_gets_no_second_pass(stock, person, recovered, caplog):
    stock.transformer.register_forward_pre_hook(lambda *_: pytest.fail("the model ran"))
    out = call(ReMoVePipeline.from_pipe(stock), recovered, redraw="faults", output_type="video")
    assert (out.windows, out.slots) == ([[]], []) and "no second pass" in caplog.text
    assert torch.equal(out.frames[0].tensor(), person.frames)


def test_fix_with_a_model_keeps_the_clip_and_loads_none_for_a_sound_one(cli, frames, tmp_path):
    source = write_video(tmp_path / "in.mp4", frames, 16)
    line = ["fix", source, "--model", FUN_CONTROL / "base", "--adapter", FUN_CONTROL / "control"]
    line += ["--steps", 2, "--size", "64x64", "--out"]
    status, printed, _ = cli(*line, tmp_path / "out.mp4", "--mark", "1-1.15:left-leg")
    assert status == 0 and "guided by the pose" in printed
    before, after = read_video(source), read_video(tmp_path / "out.mp4")
    assert (after.size, len(after), after.fps) == (before.size, len(before), before.fps)
    change = (after.tensor().float() - before.tensor()).abs().mean(dim=(1, 2, 3))
    assert change[17] > 2 * change[:8].max() and change[:8].max() < 1.5

    status, printed, _ = cli(*line, tmp_path / "sound.mp4")
    assert status == 0 and "unchanged" in printed and "Running" not in printed
