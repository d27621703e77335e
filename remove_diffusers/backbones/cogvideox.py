"""CogVideoX-1.5-5B-I2V."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar

import torch
from diffusers import (
    AutoencoderKLCogVideoX,
    CogVideoXDPMScheduler,
    CogVideoXImageToVideoPipeline,
    CogVideoXTransformer3DModel,
)
from diffusers.hooks.context_parallel import ContextParallelInput, ContextParallelOutput
from diffusers.models.attention_dispatch import dispatch_attention_fn
from diffusers.models.attention_processor import FusedCogVideoXAttnProcessor2_0
from diffusers.models.embeddings import apply_rotary_emb, get_3d_rotary_pos_embed
from diffusers.utils.torch_utils import get_module_execution_device
from torch import Tensor
from torch.nn.functional import pad

from remove_diffusers.backbones.base import Backbone, as_pixels
from remove_diffusers.camera import Size
from remove_diffusers.errors import InputError


class CogVideoXBackbone(Backbone):
    name = "cogvideox"
    title = "CogVideoX-1.5-5B-I2V"
    repo = "zai-org/CogVideoX1.5-5B-I2V"
    license = "other"
    license_link = "https://huggingface.co/zai-org/CogVideoX1.5-5B-I2V/blob/main/LICENSE"
    pipeline_class = CogVideoXImageToVideoPipeline
    transformer_class = CogVideoXTransformer3DModel
    vae_class = AutoencoderKLCogVideoX
    block_name = "CogVideoXBlock"
    fps = 16.0
    num_frames = 81
    guidance_scale = 6.0
    trained_size = (1360, 768)
    reposed_steps: ClassVar = dict.fromkeys((False, True), (4 / 50, 5 / 50))

    def __init__(self, vae: Mapping[str, Any], transformer: Mapping[str, Any]) -> None:
        super().__init__(vae, transformer)
        self.latent_channels = vae["latent_channels"]
        if (
            transformer["in_channels"] != 2 * self.latent_channels
            or transformer.get("patch_size_t") is None
        ):
            raise InputError(f"of the CogVideoX models, ReMoVe runs on {self.title} only")
        self.spatial_stride = 2 ** (len(vae["block_out_channels"]) - 1)
        self.temporal_stride = vae["temporal_compression_ratio"]
        side = transformer["patch_size"]
        self.patch_size = (transformer["patch_size_t"], side, side)
        self.size_multiple = self.spatial_stride * side
        # Other lengths give an even count of latents, which decodes to more frames than asked.
        self.frame_multiple = self.temporal_stride * self.patch_size[0]
        self.max_sequence_length = transformer["max_text_seq_length"]

    def native_size(self, aspect: float) -> Size:
        """The makers fix the short side, not the area."""
        longest, short = self.trained_size
        long = min(longest, round(short * max(aspect, 1 / aspect) / 16) * 16)
        return (long, short) if aspect >= 1 else (short, long)

    def fit_frames(self, count: int) -> int:
        """The makers ask for 16k + 1 frames. Below 17 there is only 9 to choose."""
        count = super().fit_frames(count)
        return count if count < 17 else count - (count - 1) % 16

    def makers_scheduler(self, scheduler: Any) -> Any:
        return CogVideoXDPMScheduler.from_config(scheduler.config, timestep_spacing="trailing")

    def options(self, scheduler: Any) -> dict[str, Any]:
        return {"use_dynamic_cfg": isinstance(scheduler, CogVideoXDPMScheduler), "eta": 0.0}

    def noised(self, scheduler: Any, latents: Tensor, noise: Tensor, step: int) -> Tensor:
        return scheduler.add_noise(latents, noise, scheduler.timesteps[step : step + 1])

    def stock_pipeline(self, **components: Any) -> Any:
        absent = dict.fromkeys(("tokenizer", "text_encoder", "vae", "transformer", "scheduler"))
        return _AnySizePipeline(**absent | components)

    def stock_layout(self, latents: Tensor) -> Tensor:
        return latents.transpose(1, 2)

    def encode_pixels(self, vae: Any, pixels: Tensor) -> Tensor:
        latents = self._posterior_mode(vae, pixels) * self.vae_config["scaling_factor"]
        padding = -latents.shape[2] % self.patch_size[0]
        return torch.cat([latents[:, :, :1]] * padding + [latents], dim=2)

    def encode_image(self, vae: Any, image: Tensor) -> Tensor:
        factor = self.vae_config["scaling_factor"]
        latents = self._posterior_mode(vae, as_pixels(image[:, None]))
        return latents / factor if self.vae_config["invert_scale_latents"] else latents * factor

    @torch.no_grad()
    def decode(self, vae: Any, latents: Tensor) -> Tensor:
        unpadded = latents[:, :, self.patch_size[0] - 1 :].to(get_module_execution_device(vae))
        return vae.decode((1 / self.vae_config["scaling_factor"] * unpadded).to(vae.dtype)).sample

    def attach(self, transformer: Any, offsets: Callable[[], Tensor]) -> AbstractContextManager:
        def add_control(_: Any, __: Any, tokens: Tensor) -> Tensor:
            """Guidance doubles the batch, and both halves get the same control."""
            control = offsets().to(tokens).flatten(2).transpose(1, 2)
            return (tokens.unflatten(0, (-1, len(control))) + control).flatten(0, 1)

        return transformer.patch_embed.proj.register_forward_hook(add_control)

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
        """Velocity error, which equals the makers' x0 error weighted by 1 / (1 - alpha_cumprod)."""
        timestep = (level * scheduler.config["num_train_timesteps"]).long()
        image = pad(image_latents, (0, 0, 0, 0, 0, latents.shape[2] - 1))
        inputs = torch.cat([scheduler.add_noise(latents, noise, timestep), image], dim=1)
        (velocity,) = transformer(
            hidden_states=self.stock_layout(inputs).to(transformer.dtype),
            encoder_hidden_states=prompt_embeds.to(transformer.dtype),
            timestep=timestep,
            ofs=latents.new_full((1,), 2.0),
            image_rotary_emb=_rotary(self.transformer_config, latents.shape[2:], latents.device),
            return_dict=False,
        )
        target = scheduler.get_velocity(latents, noise, timestep)
        return (self.stock_layout(velocity).float() - target).square().flatten(1).mean(1)

    def projections_fused(self, transformer: Any) -> bool:
        processors = transformer.attn_processors.values()
        return any(isinstance(each, FusedCogVideoXAttnProcessor2_0) for each in processors)

    def enable_parallelism(self, transformer: Any, config: Any) -> None:
        """diffusers has no plan for this model. Each rank takes a share of text and of video."""
        tokens = ContextParallelInput(split_dim=1, expected_dims=3)
        angles = ContextParallelInput(split_dim=0, expected_dims=2)
        plan = {
            "": {"image_rotary_emb": [angles, angles]},
            "transformer_blocks.0": {"hidden_states": tokens, "encoder_hidden_states": tokens},
            "proj_out": ContextParallelOutput(gather_dim=1, expected_dims=3),
        }
        transformer.set_attn_processor(_ShardedAttention())
        transformer.enable_parallelism(config=config, cp_plan=plan)

    def sharded_lengths(self, tokens: int, text_tokens: int) -> tuple[int, ...]:
        return tokens, text_tokens


def _rotary(config: Mapping[str, Any], shape: Sequence[int], device: Any) -> Any:
    """The position embeddings for latents of this (frames, rows, columns)."""
    frames, rows, columns = shape
    grid = (rows // config["patch_size"], columns // config["patch_size"])
    length, width = frames // config["patch_size_t"], config["attention_head_dim"]
    return get_3d_rotary_pos_embed(
        width, None, grid, length, grid_type="slice", max_size=grid, device=device
    )


class _AnySizePipeline(CogVideoXImageToVideoPipeline):
    """The stock pipeline has no positions past `sample_height`, which is 96 in some repos."""

    def _prepare_rotary_positional_embeddings(
        self, height: int, width: int, num_frames: int, device: torch.device
    ) -> Any:
        rows, columns = (side // self.vae_scale_factor_spatial for side in (height, width))
        return _rotary(self.transformer.config, (num_frames, rows, columns), device)


class _ShardedAttention:
    """Joint attention over text and video through diffusers' dispatcher, which can span ranks."""

    _attention_backend = None
    _parallel_config = None

    def __call__(
        self,
        attn: Any,
        hidden_states: Tensor,
        encoder_hidden_states: Tensor,
        attention_mask: None = None,
        image_rotary_emb: Any = None,
    ) -> tuple[Tensor, Tensor]:
        text = encoder_hidden_states.shape[1]
        tokens = torch.cat([encoder_hidden_states, hidden_states], dim=1)
        query, key, value = (
            layer(tokens).unflatten(2, (attn.heads, -1))
            for layer in (attn.to_q, attn.to_k, attn.to_v)
        )
        query, key = attn.norm_q(query), attn.norm_k(key)
        for heads in (query, key):
            heads[:, text:] = apply_rotary_emb(heads[:, text:], image_rotary_emb, sequence_dim=1)
        mixed = dispatch_attention_fn(
            query,
            key,
            value,
            backend=self._attention_backend,
            parallel_config=self._parallel_config,
        )
        tokens = attn.to_out[0](mixed.flatten(2))
        return tokens[:, text:], tokens[:, :text]
