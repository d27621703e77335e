"""Wan2.2-TI2V-5B, and the Wan2.2-Fun-5B-Control weights that descend from it."""

import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from diffusers import AutoencoderKLWan, WanImageToVideoPipeline, WanTransformer3DModel
from diffusers.utils.torch_utils import get_module_execution_device
from torch import Tensor
from torch.nn.functional import pad

from remove_diffusers.backbones.base import Backbone, as_pixels
from remove_diffusers.camera import Size
from remove_diffusers.control import ControlSignal
from remove_diffusers.errors import InputError


class WanBackbone(Backbone):
    name = "wan"
    title = "Wan2.2-TI2V-5B"
    repo = "Wan-AI/Wan2.2-TI2V-5B-Diffusers"
    license = "apache-2.0"
    license_link = "https://www.apache.org/licenses/LICENSE-2.0"
    pipeline_class = WanImageToVideoPipeline
    transformer_class = WanTransformer3DModel
    vae_class = AutoencoderKLWan
    vae_dtype = torch.float32
    block_name = "WanTransformerBlock"
    fps = 24.0
    num_frames = 121
    guidance_scale = 5.0

    def __init__(self, vae: Mapping[str, Any], transformer: Mapping[str, Any]) -> None:
        super().__init__(vae, transformer)
        self.latent_channels = vae["z_dim"]
        self.spatial_stride = vae.get("scale_factor_spatial", 8)
        self.temporal_stride = vae.get("scale_factor_temporal", 4)
        self.patch_size = (1, 2, 2)
        if (
            transformer["in_channels"] != self.latent_channels
            or tuple(transformer["patch_size"]) != self.patch_size
        ):
            raise InputError(f"of the Wan models, ReMoVe runs on {self.title} only")
        # Whatever the strides, the stock pipeline wants multiples of 16 pixels, and the VAE
        # encodes four frames at a time.
        self.size_multiple = math.lcm(16, self.spatial_stride * self.patch_size[1])
        self.frame_multiple = math.lcm(4, self.temporal_stride)
        positions = transformer["rope_max_seq_len"]
        self.max_side = min(4096, positions * self.spatial_stride * self.patch_size[1])
        self.max_frames = min(1025, (positions - 2) * self.temporal_stride + 1)
        self.max_sequence_length = 512

    def native_size(self, aspect: float) -> Size:
        return (1280, 704) if aspect >= 1 else (704, 1280)

    def stock_pipeline(self, **components: Any) -> Any:
        absent = dict.fromkeys(("tokenizer", "text_encoder", "vae", "scheduler"))
        return _ImagePerVideoPipeline(**absent | components, expand_timesteps=True)

    def stock_layout(self, latents: Tensor) -> Tensor:
        return latents

    def encode_pixels(self, vae: Any, pixels: Tensor) -> Tensor:
        latents = self._posterior_mode(vae, pixels)
        mean, inverse_std = self._statistics(latents)
        return (latents - mean) * inverse_std

    def encode_start(self, vae: Any, image: Tensor, num_frames: int) -> Tensor:
        """What Fun-Control is told of uint8 first frames (B, H, W, 3), as (B, 4 + C, F, h, w).

        Four channels mark the known frame. The rest encode the image followed by mid-grey frames.
        """
        clips = (pad(as_pixels(one[None, None]), (0, 0, 0, 0, 0, num_frames - 1)) for one in image)
        latents = torch.cat([self.encode_pixels(vae, clip) for clip in clips])
        known = latents.new_zeros(len(latents), 4, *latents.shape[2:])
        known[:, :, 0] = 1
        return torch.cat([known, latents], dim=1)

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

    @contextmanager
    def attach(self, transformer: Any, signal: ControlSignal) -> Iterator[None]:
        def add_control(_: Any, __: Any, tokens: Tensor) -> Tensor:
            if signal.reference is None:
                return tokens + signal.tokens.to(tokens)
            reference = signal.reference.to(tokens).view(1, -1, 1, 1, 1).expand_as(tokens[:, :, :1])
            return torch.cat([reference, tokens[:, :, 1:] + signal.tokens.to(tokens)], dim=2)

        def make_room(_: Any, args: tuple, kwargs: dict[str, Any]) -> tuple[tuple, dict[str, Any]]:
            """One more frame comes first. It has the video's noise level, not the image's zero."""
            latents, timestep = kwargs["hidden_states"], kwargs["timestep"]
            level = timestep[:, -1:].expand(-1, timestep.shape[1] // latents.shape[2])
            return args, kwargs | {
                "hidden_states": pad(latents, (0, 0, 0, 0, 1, 0)),
                "timestep": torch.cat([level, timestep], dim=1),
            }

        def drop_reference(_: Any, __: Any, output: tuple[Tensor]) -> tuple[Tensor]:
            return (output[0][:, :, 1:],)

        with ExitStack() as hooks:
            hooks.enter_context(transformer.patch_embedding.register_forward_hook(add_control))
            if signal.reference is not None:
                before = transformer.register_forward_pre_hook(make_room, with_kwargs=True)
                hooks.enter_context(before)
                hooks.enter_context(transformer.register_forward_hook(drop_reference))
            yield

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

    def enable_parallelism(self, transformer: Any, config: Any) -> None:
        transformer.enable_parallelism(config=config)

    def sharded_lengths(self, tokens: int, text_tokens: int) -> tuple[int, ...]:
        return (tokens,)


class _ImagePerVideoPipeline(WanImageToVideoPipeline):
    """The stock pipeline, which by itself starts a whole batch from a single image."""

    def prepare_latents(self, image: Tensor, *args: Any) -> tuple[Tensor, Tensor, Tensor]:
        noise, first_frames, mask = super().prepare_latents(image[:1], *args)
        backbone = WanBackbone(self.vae.config, self.transformer.config)
        for index in range(1, len(image)):
            first_frames[index] = backbone.encode_pixels(self.vae, image[index, None, :, None])[0]
        return noise, first_frames, mask
