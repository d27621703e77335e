"""What the pipeline and the trainer need from a base model."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any, ClassVar

import torch
from diffusers.utils.torch_utils import get_module_execution_device
from torch import Tensor

from remove_diffusers.camera import Size
from remove_diffusers.control import MeshDepthControlModel
from remove_diffusers.errors import InputError


class Backbone(ABC):
    """A base model's geometry and conventions. It holds configs only; models are passed in.

    Latents are normalised and laid out (B, C, F, h, w), except where a docstring says "stock".
    """

    name: ClassVar[str]
    title: ClassVar[str]
    repo: ClassVar[str]
    license: ClassVar[str]  # as the Hub's metadata names it
    license_link: ClassVar[str]
    pipeline_class: ClassVar[Any]
    transformer_class: ClassVar[Any]
    vae_class: ClassVar[Any]
    vae_dtype: ClassVar[torch.dtype | None] = None  # where it must differ from the other models'
    block_name: ClassVar[str]
    lora_targets: ClassVar[tuple[str, ...]] = (
        "to_q",
        "to_k",
        "to_v",
        "to_out.0",
        "net.0.proj",
        "net.2",
    )

    # The makers' full-quality settings, which are larger than diffusers' defaults.
    fps: ClassVar[float]
    num_frames: ClassVar[int]
    num_inference_steps: ClassVar[int] = 50
    guidance_scale: ClassVar[float]
    negative_prompt: ClassVar[str] = ""
    trained_size: ClassVar[Size]
    max_side, max_frames = 4096, 1025

    # From the configs.
    latent_channels: int
    spatial_stride: int
    temporal_stride: int
    patch_size: tuple[int, int, int]
    size_multiple: int
    frame_multiple: int  # a valid length is one more than a multiple of this
    max_sequence_length: int

    def __init__(self, vae: Mapping[str, Any], transformer: Mapping[str, Any]) -> None:
        self.vae_config, self.transformer_config = vae, transformer
        self.inner_dim = transformer["num_attention_heads"] * transformer["attention_head_dim"]

    def fit_size(self, size: Size) -> Size:
        """The largest size within `size` that the model takes."""
        step = self.size_multiple
        if min(size) < step or max(size) > self.max_side:
            raise InputError(
                f"{size[0]}x{size[1]} is an impossible size for {self.title}; "
                f"each side must be from {step} to {self.max_side} pixels"
            )
        return size[0] // step * step, size[1] // step * step

    def draft_size(self, size: Size, scale: float) -> Size:
        """The size that the model takes and that is nearest to a fraction of `size`."""
        step = self.size_multiple
        width, height = (max(1, round(side * scale / step)) * step for side in size)
        return width, height

    def fit_frames(self, count: int) -> int:
        """The largest length within `count` that the model takes."""
        step = self.frame_multiple
        if not step < count <= self.max_frames:
            raise InputError(
                f"{self.title} makes from {step + 1} to {self.max_frames} frames, not {count}"
            )
        return (count - 1) // step * step + 1

    def latent_shape(self, size: Size, num_frames: int) -> tuple[int, int, int, int]:
        """(C, F, h, w) of one video, with F padded to whole patches."""
        frames = (num_frames - 1) // self.temporal_stride + 1
        frames += -frames % self.patch_size[0]
        stride = self.spatial_stride
        return self.latent_channels, frames, size[1] // stride, size[0] // stride

    def new_control_model(self, **config: Any) -> MeshDepthControlModel:
        """An untrained control model that fits this base."""
        return MeshDepthControlModel(**{"base_model": self.repo, **self.control_shape, **config})

    @property
    def control_shape(self) -> dict[str, Any]:
        """The entries that a control model's config must have to fit this base."""
        return {
            "backbone": self.name,
            "latent_channels": self.latent_channels,
            "inner_dim": self.inner_dim,
            "patch_size": list(self.patch_size),
        }

    def encode_video(self, vae: Any, frames: Tensor) -> Tensor:
        """float32 latents of uint8 frames (B, T, H, W, 3): a clip, a mesh or a depth video."""
        return torch.cat([self.encode_pixels(vae, as_pixels(clip[None])) for clip in frames])

    def encode_image(self, vae: Any, image: Tensor) -> Tensor:
        """(B, C, 1, h, w) for uint8 first frames (B, H, W, 3), scaled as the stock pipeline's."""
        return self.encode_video(vae, image[:, None])

    @torch.no_grad()
    def encode_prompt(
        self, tokenizer: Any, text_encoder: Any, prompts: Any, tokens: int | None = None
    ) -> Tensor:
        """(B, tokens, width), as the stock pipeline encodes them."""
        stock = self.stock_pipeline(tokenizer=tokenizer, text_encoder=text_encoder)
        length = tokens or self.max_sequence_length
        return stock.encode_prompt(prompts, None, False, max_sequence_length=length)[0]

    @staticmethod
    @torch.no_grad()
    def _posterior_mode(vae: Any, pixels: Tensor) -> Tensor:
        pixels = pixels.to(get_module_execution_device(vae), vae.dtype)
        return vae.encode(pixels).latent_dist.mode().float()

    def native_size(self, aspect: float) -> Size:
        """The size that keeps a picture's width over height, at the area of training."""
        area, step = math.prod(self.trained_size), self.size_multiple
        sides = math.sqrt(area * aspect) / step, math.sqrt(area / aspect) / step
        rounded = round if round(sides[0]) * round(sides[1]) * step**2 <= area else math.floor
        return max(1, rounded(sides[0])) * step, max(1, rounded(sides[1])) * step

    def makers_scheduler(self, scheduler: Any) -> Any:
        """The scheduler that the makers sample with, given the one in their repo."""
        return scheduler

    def stock_layout(self, latents: Tensor) -> Tensor:
        """Latents in the stock pipeline's order of axes, or back: it is its own inverse."""
        return latents

    def compile_blocks(self, transformer: Any, **options: Any) -> None:
        for block in transformer.modules():
            if type(block).__name__ == self.block_name:
                block.compile(**options)

    def enable_parallelism(self, transformer: Any, config: Any) -> None:
        """Share each forward pass among the ranks of a `ContextParallelConfig`."""
        transformer.enable_parallelism(config=config)

    def sharded_lengths(self, tokens: int, text_tokens: int) -> tuple[int, ...]:
        """The sequence lengths that context parallelism divides among its ranks."""
        return (tokens,)

    def options(self, scheduler: Any) -> dict[str, Any]:
        """Defaults of the arguments that only this base's pipeline takes."""
        return {}

    @abstractmethod
    def stock_pipeline(self, **components: Any) -> Any:
        """diffusers' own image-to-video pipeline around these components, left as they are."""

    @abstractmethod
    def encode_pixels(self, vae: Any, pixels: Tensor) -> Tensor:
        """float32 latents of (B, 3, T, H, W) in [-1, 1], of the shape `latent_shape`."""

    @abstractmethod
    def decode(self, vae: Any, latents: Tensor) -> Tensor:
        """(B, 3, T, H, W) in [-1, 1]."""

    @abstractmethod
    def attach(self, transformer: Any, offsets: Callable[[], Tensor]) -> AbstractContextManager:
        """Add `offsets()`, (B, inner_dim, frames, rows, columns), to the video's tokens.

        The hook is outside the transformer's blocks, so it may be removed before a checkpointed
        backward pass, and compiled blocks cannot miss it.
        """

    @abstractmethod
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
        """The base's own training objective, for each sample (B,).

        `level` (B,) is uniform in [0, 1) and picks the noise level, from clean to pure noise.
        """

    @abstractmethod
    def projections_fused(self, transformer: Any) -> bool:
        """Whether `fuse_qkv_projections` is in effect, which bypasses LoRAs."""


def as_pixels(frames: Tensor) -> Tensor:
    """(B, 3, T, H, W) in [-1, 1] for uint8 (B, T, H, W, 3)."""
    return frames.permute(0, 4, 1, 2, 3).contiguous().float().div_(255).mul_(2).sub_(1)


def as_frames(pixels: Tensor) -> Tensor:
    """uint8 (B, T, H, W, 3) for (B, 3, T, H, W) in [-1, 1]."""
    levels = pixels.float().add(1).mul_(127.5).round_().clamp_(0, 255)
    return levels.to(torch.uint8).permute(0, 2, 3, 4, 1).contiguous()
