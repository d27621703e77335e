import pytest
import sentencepiece
import torch
from diffusers import (
    AutoencoderKLWan,
    CogVideoXDDIMScheduler,
    CogVideoXDPMScheduler,
    WanTransformer3DModel,
)
from pipeline_calls import CASE, distance, guided, plain
from tiny_models import tiny_adapter, tiny_stock
from transformers import T5Tokenizer

from remove_diffusers import ReMoVePipeline
from remove_diffusers.backbones import backbone_of
from remove_diffusers.steering import ControlAdapter

CLIP = CASE["depth_video"][None]


def loss_of(stock, latents, noise, level):
    backbone = backbone_of(stock.vae, stock.transformer)
    image = backbone.encode_image(stock.vae, CASE["image"][None])
    prompt = backbone.encode_prompt(stock.tokenizer, stock.text_encoder, ["a person walks"])
    return backbone.loss(stock.transformer, stock.scheduler, latents, image, prompt, noise, level)


def test_training_shows_the_model_what_sampling_does(stock, base):
    """At the highest noise level, both call the transformer with the same tensors."""
    backbone = backbone_of(stock.vae, stock.transformer)
    latents = backbone.encode_video(stock.vae, CLIP)
    assert latents.shape[1:] == backbone.latent_shape((96, 64), 9)
    noise, calls = torch.randn_like(latents), []
    stock.transformer.register_forward_pre_hook(lambda _, __, k: calls.append(k), with_kwargs=True)
    if base == "cogvideox":  # its pipeline samples the image's latent; make that the mode
        stock.vae.encoder.conv_out.conv.weight.data[4:] = 0
        stock.vae.encoder.conv_out.conv.bias.data[4:] = -30
    plain(stock, latents=backbone.stock_layout(noise), guidance_scale=1, num_inference_steps=1)
    loss_of(stock, latents, noise, torch.tensor([1 - 1e-6]))
    sampling, training = calls
    for name in training.keys() - {"return_dict"}:
        torch.testing.assert_close(training[name], sampling[name], atol=1e-3, rtol=1e-3)


def test_the_loss_is_zero_for_the_prediction_that_the_sampler_needs(stock, base):
    backbone = backbone_of(stock.vae, stock.transformer)
    latents = backbone.encode_video(stock.vae, CLIP)

    def oracle(_, __, inputs, output):
        noisy, timestep = inputs["hidden_states"], inputs["timestep"]
        if base == "wan":
            return ((noisy - latents) / (timestep[0, -1] / 1000),)
        alpha = stock.scheduler.alphas_cumprod[timestep].float()
        clean = backbone.stock_layout(latents)
        return ((alpha.sqrt() * noisy[:, :, :4] - clean) / (1 - alpha).sqrt(),)

    arguments = (stock, latents, torch.randn_like(latents), torch.tensor([0.4]))
    assert loss_of(*arguments) > 0.1
    stock.transformer.register_forward_hook(oracle, with_kwargs=True)
    assert loss_of(*arguments) < 1e-8


def test_each_control_token_lands_on_its_own_patch(stock, base):
    """With the base's own patch weights, adding a guide is adding it to the noisy latents."""
    backbone, transformer = backbone_of(stock.vae, stock.transformer), stock.transformer
    control, guide = backbone.new_control_model(), backbone.encode_video(stock.vae, CLIP)
    patches = transformer.patch_embedding if base == "wan" else transformer.patch_embed.proj
    weight = patches.weight.view(backbone.inner_dim, -1, *backbone.patch_size)
    control.slots["depth"].weight.data = weight[:, : backbone.latent_channels]
    with torch.no_grad(), backbone.attach(transformer, lambda: control({"depth": guide})):
        attached = plain(stock)

    def add_guide(_, args, inputs):
        latents = backbone.stock_layout(inputs["hidden_states"].clone())
        latents[:, : backbone.latent_channels] += guide
        return args, inputs | {"hidden_states": backbone.stock_layout(latents)}

    assert distance(attached, plain(stock)) > 0.01
    transformer.register_forward_pre_hook(add_guide, with_kwargs=True)
    assert distance(attached, plain(stock)) < 1e-4


def test_control_gradients_survive_checkpointing(stock, base):
    backbone = backbone_of(stock.vae, stock.transformer)
    control, latents = tiny_adapter(base).model, backbone.encode_video(stock.vae, CLIP)
    noise = torch.randn_like(latents)

    def gradient():
        with backbone.attach(stock.transformer, lambda: control({"mesh": latents})):
            loss = loss_of(stock, latents, noise, torch.tensor([0.5]))
        return torch.autograd.grad(loss.sum(), control.slots["mesh"].weight)[0]

    expected = gradient()
    stock.transformer.enable_gradient_checkpointing()
    assert expected.abs().max() > 0
    torch.testing.assert_close(gradient(), expected)


@pytest.mark.parametrize("temporal", [[False, True], [True, True]])
def test_a_wan_whose_vae_compresses_less_runs(temporal):
    stock = tiny_stock("wan")
    vae = AutoencoderKLWan(
        base_dim=4,
        z_dim=4,
        dim_mult=[1, 1, 1],
        num_res_blocks=1,
        temperal_downsample=temporal,
        latents_mean=[0.0] * 4,
        latents_std=[1.0] * 4,
        scale_factor_spatial=4,
        scale_factor_temporal=2 ** sum(temporal),
    )
    transformer = WanTransformer3DModel.from_config(
        stock.transformer.config, in_channels=4, out_channels=4
    )
    pipe = ReMoVePipeline.from_pipe(stock, vae=vae, transformer=transformer)
    pipe.load_control_adapter(ControlAdapter(pipe.backbone.new_control_model()))
    assert guided(pipe, width=88, height=48, output_type="np").shape == (1, 9, 48, 80, 3)


@pytest.mark.parametrize("base", ["cogvideox"])
def test_cogvideox_runs_past_the_sample_size_of_its_config(pipe):
    upright = {"width": 64, "height": 96}
    expected = guided(pipe, **upright)
    pipe.transformer.register_to_config(sample_height=8, sample_width=12)
    assert torch.equal(guided(pipe, **upright), expected)


@pytest.mark.parametrize("base", ["cogvideox"])
def test_dynamic_guidance_comes_with_the_dpm_scheduler_only(pipe, stock, base):
    pipe.load_control_adapter(tiny_adapter(base, spread=0))
    pipe.scheduler = stock.scheduler = CogVideoXDDIMScheduler.from_config(stock.scheduler.config)
    assert torch.equal(guided(pipe), plain(stock, use_dynamic_cfg=False))
    assert type(pipe.backbone.makers_scheduler(pipe.scheduler)) is CogVideoXDPMScheduler


def test_a_t5_tokenizer_loads_from_its_sentencepiece_file_alone(tmp_path):
    """CogVideoX's repo has no tokenizer.json."""
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["a person walks", "a person dances"]),
        model_prefix=tmp_path / "spiece",
        vocab_size=17,
        hard_vocab_limit=False,
        minloglevel=2,
    )
    tokenizer = T5Tokenizer.from_pretrained(tmp_path)
    assert tokenizer.decode(tokenizer("a person").input_ids, skip_special_tokens=True) == "a person"
