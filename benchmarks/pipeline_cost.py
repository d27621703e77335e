"""What ReMoVe costs beside one plain generation, with the real 5B configs.

python benchmarks/pipeline_cost.py    # counted on the meta device, so it needs no memory
"""

import math
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from typing import Any

import numpy as np
import torch
from peft import LoraConfig
from real_configs import SCHEDULERS, TRANSFORMERS, VAES
from torch.utils.flop_counter import FlopCounterMode

from remove_diffusers.backbones import BACKBONES, Backbone, backbone_of
from remove_diffusers.control import ControlLora
from remove_diffusers.pipeline.windows import around
from remove_diffusers.steering import ControlAdapter, FunControl

# Each case's base, and whether it is Fun-Control or an adapter with a LoRA.
CASES = {"wan": ("wan", False), "fun-control": ("wan", True), "cogvideox": ("cogvideox", False)}
LORA_RANK = 128
DRAFTS = [(50, 0.5), (20, 0.5), (10, 1.0)]  # draft_steps, draft_scale


def build(base: str) -> tuple[Any, Any, Backbone]:
    """A VAE and a transformer of the real sizes, on the current default device."""
    kind = BACKBONES[base]
    vae, transformer = kind.vae_class(**VAES[base]), kind.transformer_class(**TRANSFORMERS[base])
    return vae.eval(), transformer.eval(), backbone_of(vae, transformer)


def build_adapter(backbone: Backbone, fun_control: bool) -> ControlAdapter:
    slots = ["depth"] if fun_control else ["mesh", "depth"]
    model = backbone.new_control_model(trained_slots=slots, fun_control=fun_control)
    if fun_control:
        return FunControl(model)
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
    offsets = adapter.model(guides, start=start)
    lora = adapter.lora.applied(transformer) if adapter.lora else nullcontext()
    with lora, adapter.attach(backbone, transformer, lambda: offsets):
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
    if with_vae:
        # The worst place for a fault of 0.3 s, with a frame of blending on each side.
        length, fps = math.ceil(0.3 * backbone.fps) + 2, backbone.fps
        broken = (np.isin(range(frames), range(at, at + length)) for at in range(frames - length))
        plans = (around(each, [slice(0, frames)], fps, frames, backbone) for each in broken)
        frames = max(backbone.pad_frames(len(window)) for (window,) in plans)
        coder.cache_clear()
        offsets = offsets[:, :, : latents(full).shape[2] // backbone.patch_size[0]]
        lora = adapter.lora.applied(transformer) if adapter.lora else nullcontext()
        with lora, adapter.attach(backbone, transformer, lambda: offsets):
            steered = calls * forward(full) + (len(guides) + fun_control) * coder(full, True)
        known = coder(full, True) + coder(full, False)
        costs[f"one fault, {frames} frames"] = (steered + known) / plain
        stock = calls * (1 - backbone.reposed_steps[False][0]) * forward(full)
        costs["one fault, no adapter"] = (stock + known) / plain
    return costs


if __name__ == "__main__":
    print(f"As multiples of one plain generation; LoRAs have rank {LORA_RANK}.")
    for case in CASES:
        print(case, {name: round(value, 4) for name, value in measure(case).items()})
