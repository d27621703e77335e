import pytest
import torch
from diffusers import FlowMatchEulerDiscreteScheduler, WanPipeline
from peft import get_peft_model_state_dict
from pipeline_calls import distance, guided, plain, settings
from safetensors.torch import load_file, save_file
from tiny_models import FUN_CONTROL, add_random_lora, tiny_adapter, tiny_stock

from remove_diffusers import InputError, ReMoVePipeline
from remove_diffusers.steering import load_adapter

LORA = "pytorch_lora_weights.safetensors"


@pytest.fixture
def style(base):
    """The state dict of a user's own LoRA."""
    transformer = tiny_stock(base).transformer
    add_random_lora(transformer, seed=7, spread=0.5)
    weights = get_peft_model_state_dict(transformer)
    return {f"transformer.{key}": value for key, value in weights.items()}


def test_a_zeroed_adapter_equals_the_stock_pipeline(pipe, stock, base):
    assert distance(guided(pipe), plain(stock)) > 0.05
    pipe.load_control_adapter(tiny_adapter(base, spread=0))
    assert distance(guided(pipe, output_type="np"), plain(stock, output_type="np")) == 0


def test_the_stock_pipeline_is_untouched_even_after_an_error(stock, base):
    before, keys = plain(stock), list(stock.transformer.state_dict())
    pipe = ReMoVePipeline.from_pipe(stock)
    pipe.load_control_adapter(tiny_adapter(base))
    guided(pipe)
    with pytest.raises(ZeroDivisionError):
        guided(pipe, callback_on_step_end=lambda *_: 1 / 0)
    assert torch.equal(plain(stock), before)
    assert list(stock.transformer.state_dict()) == keys


def test_the_coarse_pass_is_the_stock_pipeline(pipe, stock, tiny_depth_model):
    pipe.depth_model = str(tiny_depth_model)
    stage, out = next(pipe.stream(**settings()))
    assert stage == "coarse_latents"
    assert torch.equal(out.latents, plain(stock))


def test_from_pipe_shares_weights_and_keeps_their_dtypes():
    stock = WanPipeline.from_pretrained(
        FUN_CONTROL / "base", dtype={"default": torch.bfloat16, "vae": torch.float32}
    )
    models = [stock.transformer, stock.vae, stock.text_encoder]
    before = [weight.dtype for model in models for weight in model.parameters()]
    pipe = ReMoVePipeline.from_pipe(stock)
    pipe.load_control_adapter(tiny_adapter("wan"))
    assert guided(pipe).isfinite().all()
    assert [pipe.transformer, pipe.vae, pipe.text_encoder] == models
    assert [weight.dtype for model in models for weight in model.parameters()] == before


def test_from_pipe_casts_all_but_what_needs_float32():
    pipe = ReMoVePipeline.from_pipe(tiny_stock("wan"), dtype=torch.bfloat16)
    assert (pipe.transformer.dtype, pipe.text_encoder.dtype) == (torch.bfloat16,) * 2
    assert (pipe.vae.dtype, pipe.transformer.scale_shift_table.dtype) == (torch.float32,) * 2


def test_the_saved_lora_acts_as_it_does_in_peft_and_in_diffusers(pipe, base, tmp_path):
    adapter = tiny_adapter(base)
    adapter.save_pretrained(tmp_path)
    pipe.load_control_adapter(tmp_path)
    in_training, loaded = tiny_stock(base), tiny_stock(base)
    add_random_lora(in_training.transformer)
    loaded.load_lora_weights(tmp_path, weight_name=LORA)
    for stock in (in_training, loaded):
        reference = ReMoVePipeline.from_pipe(stock, control_model=tiny_adapter(base).model)
        assert distance(guided(pipe), guided(reference)) < 1e-4


def test_alpha_survives_a_tool_that_drops_metadata(pipe, base, tmp_path):
    expected = guided(pipe)
    tiny_adapter(base).save_pretrained(tmp_path)
    save_file({k: v.clone() for k, v in load_file(tmp_path / LORA).items()}, tmp_path / LORA)
    pipe.load_control_adapter(tmp_path)
    assert distance(guided(pipe), expected) < 1e-4


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        (LORA, lambda w: {k.removeprefix("transformer."): v for k, v in w.items()}, "no layer"),
        (LORA, lambda w: {k.replace("blocks.1", "blocks.9"): v for k, v in w.items()}, "no layer"),
        (LORA, lambda w: {k: v for k, v in w.items() if "blocks.1" not in k}, "lacks"),
        (LORA, lambda w: {k: v[:3] for k, v in w.items()}, "another shape"),
        (LORA, None, "lacks the pytorch_lora_weights"),
        ("diffusion_pytorch_model.safetensors", lambda w: dict([w.popitem()]), "do not match"),
    ],
)
def test_an_adapter_whose_keys_do_not_all_match_raises(tmp_path, file, damage, message):
    tiny_adapter("wan").save_pretrained(tmp_path)
    weights = {key: value.clone() for key, value in load_file(tmp_path / file).items()}
    (tmp_path / file).unlink()
    if damage:
        save_file(damage(weights), tmp_path / file)
    pipe = ReMoVePipeline.from_pipe(tiny_stock("wan"))
    with pytest.raises(ValueError, match=message):
        pipe.load_control_adapter(tmp_path)
    assert pipe.control_adapter is None


def test_an_adapter_for_another_base_is_refused_by_name(pipe, base):
    other = tiny_adapter("cogvideox" if base == "wan" else "wan")
    with pytest.raises(ValueError, match=f"is for {other.model.config.base_model}"):
        pipe.load_control_adapter(other)


def test_what_is_no_adapter_or_base_is_refused():
    with pytest.raises(InputError, match="neither a ReMoVe adapter"):
        load_adapter(FUN_CONTROL / "base" / "vae")
    text_to_video = WanPipeline.from_pretrained(FUN_CONTROL / "base", expand_timesteps=False)
    with pytest.raises(InputError, match="takes no image"):
        ReMoVePipeline.from_pipe(text_to_video)


def test_a_slot_needs_an_adapter(stock):
    with pytest.raises(ValueError, match="slot of a control adapter"):
        guided(ReMoVePipeline.from_pipe(stock))


def test_style_loras_work_beside_the_control_lora(pipe, style):
    alone = guided(pipe)
    pipe.load_lora_weights(style, adapter_name="style")
    styled = guided(pipe)
    assert distance(styled, alone) > 0.01
    assert pipe.get_active_adapters() == ["style"]

    # None of the ways to turn a style off or fold it in reaches the control LoRA.
    assert distance(guided(pipe, attention_kwargs={"scale": 0.0}), alone) < 1e-4
    pipe.disable_lora()
    assert distance(guided(pipe), alone) < 1e-4
    pipe.enable_lora()
    pipe.fuse_lora()
    pipe.unload_lora_weights()
    assert distance(guided(pipe), styled) < 1e-3


@pytest.mark.parametrize("base", ["wan"])
def test_a_style_lora_reaches_a_checkpoints_own_transformer(converted, style):
    pipe = ReMoVePipeline.from_pretrained(converted)
    alone = guided(pipe, mesh_video=None)
    pipe.load_lora_weights(style)
    assert distance(guided(pipe, mesh_video=None), alone) > 0.01


@pytest.mark.parametrize("change", [("transformer.", "unet."), ("blocks.1", "blocks.9")])
def test_a_style_lora_that_does_not_match_raises(pipe, style, change):
    with pytest.raises(InputError, match="keys match"):
        pipe.load_lora_weights({key.replace(*change): value for key, value in style.items()})
    assert not any(pipe.get_list_adapters().values())


def test_fused_projections_would_bypass_the_lora(pipe):
    expected = guided(pipe)
    pipe.transformer.fuse_qkv_projections()
    with pytest.raises(InputError, match="unfuse_qkv_projections"):
        guided(pipe)
    pipe.transformer.unfuse_qkv_projections()
    assert torch.equal(guided(pipe), expected)


@pytest.mark.parametrize("base", ["wan"])
def test_a_scheduler_that_lost_its_shift_is_refused(pipe):
    config = pipe.scheduler.config
    pipe.scheduler = FlowMatchEulerDiscreteScheduler.from_config(config)
    with pytest.raises(InputError, match=r"shift=5\.0"):
        guided(pipe)
    pipe.scheduler = FlowMatchEulerDiscreteScheduler.from_config(config, shift=5.0)
    assert guided(pipe).isfinite().all()
