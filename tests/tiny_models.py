"""Seeded random models of the real diffusers classes, small enough to run in milliseconds."""

from pathlib import Path

import torch
from diffusers import (
    AutoencoderKLCogVideoX,
    AutoencoderKLWan,
    CogVideoXDPMScheduler,
    CogVideoXImageToVideoPipeline,
    CogVideoXTransformer3DModel,
    WanImageToVideoPipeline,
    WanTransformer3DModel,
    WanVACEPipeline,
    WanVACETransformer3DModel,
)
from peft import LoraConfig
from transformers import (
    AutoTokenizer,
    CLIPImageProcessorPil,
    CLIPVisionConfig,
    CLIPVisionModel,
    T5Config,
    T5EncoderModel,
)

from remove_diffusers.backbones import backbone_of
from remove_diffusers.control import ControlLora
from remove_diffusers.steering import adapter_class

BASES = ("wan", "cogvideox")
# base/ and control/ have the layouts of Wan2.2-TI2V-5B and Wan2.2-Fun-5B-Control, with random
# weights. case.safetensors holds one run's inputs, and what VideoX-Fun's pipeline made of them.
FUN_CONTROL = Path(__file__).parent / "pipeline" / "fun_control"


def tiny_stock(base):
    """A fresh stock image-to-video pipeline. All run at 96x64 and 9 frames."""
    pipe = {"wan": _wan, "cogvideox": _cogvideox}.get(base, lambda: _larger_wan(base))()
    pipe.set_progress_bar_config(disable=True)
    return pipe


def _wan():
    return WanImageToVideoPipeline.from_pretrained(FUN_CONTROL / "base")


def _larger_wan(base):
    """The layouts of "vace", of "wan2.1" with its CLIP, and of "wan2.2" with its two experts."""
    small = _wan()
    parts = {name: getattr(small, name) for name in ("tokenizer", "text_encoder", "scheduler")}
    torch.manual_seed(0)
    parts["vae"] = AutoencoderKLWan(base_dim=2, dim_mult=[1, 1, 1, 1], num_res_blocks=1).eval()
    sizes = {"num_attention_heads": 2, "attention_head_dim": 16, "text_dim": 32, "ffn_dim": 32}
    sizes["num_layers"] = 1
    if base == "vace":
        model = WanVACETransformer3DModel(**sizes, vace_layers=[0])
        return WanVACEPipeline(**parts, transformer=model.eval())
    if base == "wan2.1":
        sizes |= {"image_dim": 8, "added_kv_proj_dim": 32}
        clip = CLIPVisionConfig(
            hidden_size=8, intermediate_size=8, num_hidden_layers=2, num_attention_heads=1
        )
        parts |= {
            "image_encoder": CLIPVisionModel(clip).eval(),
            "image_processor": CLIPImageProcessorPil(),
        }
    else:
        second = WanTransformer3DModel(**sizes, in_channels=36).eval()
        parts |= {"transformer_2": second, "boundary_ratio": 0.9}
    first = WanTransformer3DModel(**sizes, in_channels=36).eval()
    return WanImageToVideoPipeline(**parts, transformer=first)


def _cogvideox():
    torch.manual_seed(0)
    text = T5Config(vocab_size=8, d_model=32, d_kv=8, d_ff=32, num_layers=1, num_heads=2)
    return CogVideoXImageToVideoPipeline(
        tokenizer=AutoTokenizer.from_pretrained(FUN_CONTROL / "base" / "tokenizer"),
        text_encoder=T5EncoderModel(text).eval(),
        vae=AutoencoderKLCogVideoX(
            block_out_channels=(4, 4, 4, 4),
            latent_channels=4,
            layers_per_block=1,
            norm_num_groups=2,
            scaling_factor=0.7,
            invert_scale_latents=True,
        ).eval(),
        transformer=CogVideoXTransformer3DModel(
            num_attention_heads=2,
            attention_head_dim=16,
            in_channels=8,
            out_channels=4,
            num_layers=2,
            time_embed_dim=8,
            ofs_embed_dim=8,
            text_embed_dim=32,
            max_text_seq_length=226,
            patch_size=2,
            patch_size_t=2,
            sample_height=96,
            sample_width=96,
            use_rotary_positional_embeddings=True,
        ).eval(),
        scheduler=CogVideoXDPMScheduler(
            prediction_type="v_prediction",
            rescale_betas_zero_snr=True,
            timestep_spacing="trailing",
            snr_shift_scale=1.0,
            clip_sample=False,
        ),
    )


def add_random_lora(transformer, name="default", seed=1, spread=0.1):
    """Inject a PEFT LoRA whose alpha differs from its rank. With no spread it does nothing."""
    torch.manual_seed(seed)
    config = LoraConfig(r=4, lora_alpha=12, target_modules=["to_q", "to_v", "to_out.0", "net.2"])
    transformer.add_adapter(config, name)
    for key, weight in transformer.named_parameters():
        if f"lora_B.{name}" in key:
            weight.data = torch.randn_like(weight) * spread


def tiny_adapter(base, spread=0.1, **config):
    """A control model and LoRA for `tiny_stock(base)`; with no spread, one that changes nothing."""
    stock = tiny_stock(base)
    model = backbone_of(stock.vae, stock.transformer).new_control_model(**config)
    add_random_lora(stock.transformer, spread=spread)
    for weight in model.parameters():
        weight.data = torch.randn_like(weight) * spread
    return adapter_class(model.config)(model, ControlLora.from_peft(stock.transformer))
