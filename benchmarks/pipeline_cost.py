"""What ReMoVe costs beside one plain generation, with the real 5B configs.

python benchmarks/pipeline_cost.py flops          # counted on the meta device; needs no memory
python benchmarks/pipeline_cost.py memory wan     # random weights on a GPU held to 24 GB
"""

import time
from collections.abc import Callable
from contextlib import nullcontext
from copy import deepcopy
from functools import cache
from typing import Any

import diffusers
import torch
import transformers
import typer
from peft import LoraConfig
from torch.utils.flop_counter import FlopCounterMode

from remove_diffusers import ReMoVePipeline
from remove_diffusers.backbones import BACKBONES, Backbone, backbone_of
from remove_diffusers.control import ControlLora
from remove_diffusers.hub import ControlAdapter

TRANSFORMERS = {
    "wan": {
        "num_layers": 30,
        "num_attention_heads": 24,
        "attention_head_dim": 128,
        "ffn_dim": 14336,
        "in_channels": 48,
        "out_channels": 48,
    },
    "cogvideox": {
        "num_layers": 42,
        "num_attention_heads": 48,
        "attention_head_dim": 64,
        "in_channels": 32,
        "ofs_embed_dim": 512,
        "patch_size_t": 2,
        "sample_height": 300,
        "sample_width": 300,
        "use_rotary_positional_embeddings": True,
    },
}
VAES = {
    "wan": {
        "base_dim": 160,
        "decoder_base_dim": 256,
        "z_dim": 48,
        "latents_mean": [0.0] * 48,
        "latents_std": [1.0] * 48,
        "in_channels": 12,
        "out_channels": 12,
        "is_residual": True,
        "patch_size": 2,
        "scale_factor_spatial": 16,
    },
    "cogvideox": {"scaling_factor": 0.7, "invert_scale_latents": True},
}
SCHEDULERS = {
    "wan": lambda: diffusers.FlowMatchEulerDiscreteScheduler(shift=5.0),
    "cogvideox": lambda: diffusers.CogVideoXDPMScheduler(prediction_type="v_prediction"),
}
# Each case's base, and whether it is the converted Fun-Control or an adapter with a LoRA.
CASES = {"wan": ("wan", False), "fun-control": ("wan", True), "cogvideox": ("cogvideox", False)}
LORA_RANK = 128
DRAFTS = [(50, 0.5), (20, 0.5), (10, 1.0)]  # draft_steps, draft_scale

app = typer.Typer(add_completion=False)


def build(base: str) -> tuple[Any, Any, Backbone]:
    """A VAE and a transformer of the real sizes, on the current default device."""
    kind = BACKBONES[base]
    vae, transformer = kind.vae_class(**VAES[base]), kind.transformer_class(**TRANSFORMERS[base])
    return vae.eval(), transformer.eval(), backbone_of(vae, transformer)


def build_adapter(backbone: Backbone, fun_control: bool) -> ControlAdapter:
    slots = ["depth"] if fun_control else ["mesh", "depth"]
    model = backbone.new_control_model(trained_slots=slots, fun_control=fun_control)
    if fun_control:
        return ControlAdapter(model)
    with torch.device("meta"):
        layers = backbone.transformer_class.from_config(backbone.transformer_config)
        layers.add_adapter(LoraConfig(r=LORA_RANK, target_modules=list(backbone.lora_targets)))
    weights = {
        f"transformer.{key.replace('.default', '')}": torch.zeros(value.shape)
        for key, value in layers.state_dict().items()
        if ".lora_" in key
    }
    settings = {"r": LORA_RANK, "target_modules": list(backbone.lora_targets)}
    return ControlAdapter(model, ControlLora(weights, settings))


def count(work: Callable[[], Any]) -> int:
    with FlopCounterMode(display=False) as counter:
        work()
    return counter.get_total_flops()


@torch.no_grad()
def measure(case: str, with_vae: bool = True) -> dict[str, float]:
    """Full-size FLOPs as multiples of one plain generation: 50 steps, guidance and decoding."""
    base, fun_control = CASES[case]
    with torch.device("meta"):
        vae, transformer, backbone = build(base)
        adapter = build_adapter(backbone, fun_control)
    full, frames, scheduler = backbone.native_size(16 / 9), backbone.num_frames, SCHEDULERS[base]()

    def latents(size: Any) -> torch.Tensor:
        return torch.empty(1, *backbone.latent_shape(size, frames), device="meta")

    def forward(size: Any) -> int:
        """The training objective runs one forward pass, and needs the output's shape right."""
        video, level = latents(size), torch.empty(1, device="meta")
        text = torch.empty(1, backbone.max_sequence_length, 4096, device="meta")
        inputs = (video, video[:, :, :1], text, video, level)
        return count(lambda: backbone.loss(transformer, scheduler, *inputs))

    @cache
    def coder(size: Any, encode: bool) -> int:
        if not with_vae:
            return 0
        if not encode:
            return count(lambda: backbone.decode(vae, latents(size)))
        pixels = torch.empty(1, 3, frames, *size[::-1], device="meta")
        return count(lambda: backbone.encode_pixels(vae, pixels))

    guides = dict.fromkeys(adapter.model.config.trained_slots, latents(full))
    start = torch.empty(1, 52, *latents(full).shape[2:], device="meta") if fun_control else None
    control = count(lambda: adapter.model(guides, start=start))
    lora = adapter.lora.applied(transformer) if adapter.lora else nullcontext()
    with lora, backbone.attach(transformer, adapter.model(guides, start=start)):
        guided_forward = forward(full)

    calls, plain_forward = 2 * backbone.num_inference_steps, forward(full)
    plain = calls * plain_forward + coder(full, False)
    encodes = (len(guides) + fun_control) * coder(full, True)
    guided = calls * guided_forward + control + encodes + coder(full, False)
    costs = {
        "plain generation, PFLOP": plain / 1e15,
        "guided step": guided_forward / plain_forward,
        "guided pass": guided / plain,
        "whole method": (plain + guided) / plain,
    }
    for steps, scale in DRAFTS if with_vae else []:
        size = backbone.draft_size(full, scale)
        draft = 2 * steps * forward(size) + coder(size, False)
        costs[f"draft_steps={steps}, draft_scale={scale}"] = (draft + guided) / plain
    return costs


@app.command()
def flops() -> None:
    print(f"As multiples of one plain generation; LoRAs have rank {LORA_RANK}.")
    for case in CASES:
        print(case, {name: round(value, 4) for name, value in measure(case).items()})


@app.command()
def memory(case: str, gib: float = 23.0) -> None:
    """One full-size guided step with its encoding and decoding, under the plan for `gib`."""
    base, fun_control = CASES[case]
    with torch.device("cuda"):
        vae, transformer, backbone = build(base)
        vae.to("cpu", backbone.vae_dtype or torch.bfloat16)
        transformer.to("cpu", torch.bfloat16)
        # A stand-in for the text encoder, which has left the card before any of this.
        text = transformers.T5EncoderModel(transformers.T5Config(num_layers=1)).cpu()
    adapter = build_adapter(backbone, fun_control)
    if fun_control:
        adapter.transformer, adapter.scheduler = deepcopy(transformer), SCHEDULERS[base]()
    pipe = ReMoVePipeline(None, text, vae, transformer, SCHEDULERS[base]())
    pipe.load_control_adapter(adapter)
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(gib * 2**30 / torch.cuda.mem_get_info()[1])
    pipe.enable_model_cpu_offload()
    pipe.vae.enable_tiling()

    width, height = backbone.native_size(16 / 9)
    video = torch.zeros(backbone.num_frames, height, width, 3, dtype=torch.uint8)
    embeds = torch.randn(1, backbone.max_sequence_length, 4096)
    prompts = {"prompt_embeds": embeds, "negative_prompt_embeds": embeds}
    torch.cuda.reset_peak_memory_stats()
    start = time.perf_counter()
    for stage, _ in pipe.stream(video[0], depth_video=video, num_inference_steps=1, **prompts):
        peak = torch.cuda.max_memory_allocated() / 2**30
        print(f"{case} {stage}: {time.perf_counter() - start:.0f} s, peak {peak:.1f} GiB")
        torch.cuda.reset_peak_memory_stats()


if __name__ == "__main__":
    app()
