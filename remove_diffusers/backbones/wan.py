"""Wan2.2-TI2V-5B, and what all of Wan's models share."""

import math
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any, ClassVar

import torch
from diffusers import AutoencoderKLWan, WanImageToVideoPipeline, WanTransformer3DModel
from diffusers.utils.torch_utils import get_module_execution_device
from torch import Tensor
from torch.nn.functional import pad

from remove_diffusers.backbones.base import Backbone
from remove_diffusers.errors import InputError


class WanBackbone(Backbone):
    name = "wan"
    title = "Wan2.2-TI2V-5B"
    repo = "Wan-AI/Wan2.2-TI2V-5B-Diffusers"
    license = "apache-2.0"
    license_link = "https://www.apache.org/licenses/LICENSE-2.0"
    pipeline_class: ClassVar[Any] = WanImageToVideoPipeline
    transformer_class: ClassVar[Any] = WanTransformer3DModel
    vae_class = AutoencoderKLWan
    vae_dtype = latent_dtype = torch.float32
    block_name = "WanTransformerBlock"
    fps = 24.0
    num_frames = 121
    guidance_scale = 5.0
    trained_size = (1280, 704)
    reposed_steps: ClassVar = {False: (3 / 50, 4 / 50), True: (2 / 50, 3 / 50)}
    # `sample_neg_prompt` of Wan-Video/Wan2.2, which VideoX-Fun also uses.
    negative_prompt = "色调艳丽，过曝，静态，细节模糊不清，字幕，风格，作品，画作，画面，静止，整体发灰，最差质量，低质量，JPEG压缩残留，丑陋的，残缺的，多余的手指，画得不好的手部，画得不好的脸部，畸形的，毁容的，形态畸形的肢体，手指融合，静止不动的画面，杂乱的背景，三条腿，背景人很多，倒着走"  # noqa: E501, RUF001

    def __init__(self, vae: Mapping[str, Any], transformer: Mapping[str, Any]) -> None:
        super().__init__(vae, transformer)
        self.latent_channels = vae["z_dim"]
        self.spatial_stride = vae.get("scale_factor_spatial", 8)
        self.temporal_stride = vae.get("scale_factor_temporal", 4)
        self.patch_size = (1, 2, 2)
        if tuple(transformer["patch_size"]) != self.patch_size:
            raise InputError(f"ReMoVe runs on Wan models with patches of {self.patch_size} only")
        # Whatever the strides, the stock pipeline wants multiples of 16 pixels, and the VAE
        # encodes four frames at a time.
        self.size_multiple = math.lcm(16, self.spatial_stride * self.patch_size[1])
        self.frame_multiple = math.lcm(4, self.temporal_stride)
        positions = transformer["rope_max_seq_len"]
        self.max_side = min(self.max_side, positions * self.spatial_stride * self.patch_size[1])
        self.max_frames = min(self.max_frames, (positions - 2) * self.temporal_stride + 1)
        self.max_sequence_length = 512

    @classmethod
    def describes(cls, vae: Mapping[str, Any], transformer: Mapping[str, Any]) -> bool:
        return transformer["in_channels"] == vae["z_dim"]

    def noised(self, scheduler: Any, latents: Tensor, noise: Tensor, step: int) -> Tensor:
        return torch.lerp(latents, noise, float(scheduler.sigmas[step]))

    def stock_pipeline(self, **components: Any) -> Any:
        absent = dict.fromkeys(("tokenizer", "text_encoder", "vae", "scheduler"))
        return _ImagePerVideoPipeline(**absent | components, expand_timesteps=True)

    def encode_pixels(self, vae: Any, pixels: Tensor) -> Tensor:
        latents = self._posterior_mode(vae, pixels)
        mean, inverse_std = self._statistics(latents)
        return (latents - mean) * inverse_std

    @torch.no_grad()
    def decode(self, vae: Any, latents: Tensor) -> Tensor:
        latents = latents.to(get_module_execution_device(vae), vae.dtype)
        mean, inverse_std = self._statistics(latents)
        return vae.decode(latents / inverse_std + mean, return_dict=False)[0]

    def _statistics(self, like: Tensor) -> tuple[Tensor, Tensor]:
        mean, std = (
            like.new_tensor(self.vae_config[key]).view(1, -1, 1, 1, 1)
            for key in ("latents_mean", "latents_std")
        )
        return mean, 1.0 / std

    def attach(self, transformer: Any, offsets: Callable[[], Tensor]) -> AbstractContextManager:
        return transformer.patch_embedding.register_forward_hook(
            lambda _, __, tokens: tokens + offsets().to(tokens)
        )

    def loss(
        self,
        transformer: Any,
        scheduler: Any,
        latents: Tensor,
        image_latents: Tensor,
        prompt_embeds: Tensor,
        noise: Tensor,
        level: Tensor,
    ) -> Tensor:
        """Flow matching. Frame 0 is the clean image, and sampling discards its prediction."""
        config = scheduler.config
        shift = config["flow_shift"] if "flow_shift" in config else config["shift"]
        sigma = (shift * level / (1 + (shift - 1) * level)).view(-1, 1, 1, 1, 1)
        noisy = torch.cat([image_latents, torch.lerp(latents, noise, sigma)[:, :, 1:]], dim=2)
        timestep = (sigma * config["num_train_timesteps"]).expand_as(noisy[:, :1, :, ::2, ::2])
        (velocity,) = transformer(
            hidden_states=noisy.to(transformer.dtype),
            timestep=pad(timestep[:, :, 1:], (0, 0, 0, 0, 1, 0)).flatten(1),
            encoder_hidden_states=prompt_embeds.to(transformer.dtype),
            return_dict=False,
        )
        return (velocity.float() - (noise - latents))[:, :, 1:].square().flatten(1).mean(1)

    def projections_fused(self, transformer: Any) -> bool:
        return any(block.attn1.fused_projections for block in transformer.blocks)


class _ImagePerVideoPipeline(WanImageToVideoPipeline):
    """The stock pipeline, which by itself starts a whole batch from a single image."""

    def prepare_latents(self, image: Tensor, *args: Any) -> tuple[Tensor, Tensor, Tensor]:
        noise, first_frames, mask = super().prepare_latents(image[:1], *args)
        backbone = WanBackbone(self.vae.config, self.transformer.config)
        for index in range(1, len(image)):
            first_frames[index] = backbone.encode_pixels(self.vae, image[index, None, :, None])[0]
        return noise, first_frames, mask
