"""What the pipeline and the trainer need from a base model."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any, ClassVar

import torch
from diffusers.utils.torch_utils import get_module_execution_device
from torch import Tensor
from torch.nn.functional import interpolate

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
    takes_adapters: ClassVar[bool] = True  # whether the trainer can make one for it
    takes_batches: ClassVar[bool] = True  # whether one call can start from several images
    vae_dtype: ClassVar[torch.dtype | None] = None  # where it must differ from the other models'
    latent_dtype: ClassVar[torch.dtype | None] = None  # if not the transformer's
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
    num_inference_steps: int = 50
    guidance_scale: float
    negative_prompt: ClassVar[str] = ""
    trained_size: Size
    max_side, max_frames = 4096, 1025
    # With no adapter, by whether the camera moves: the part of the steps that is skipped, and the
    # part after it in which the person is held. From Time-to-Move (arXiv 2511.08633).
    reposed_steps: ClassVar[Mapping[bool, tuple[float, float]]]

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

    @classmethod
    def describes(cls, vae: Mapping[str, Any], transformer: Mapping[str, Any]) -> bool:
        """Tells apart the bases that share a transformer class."""
        return True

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

    def pad_frames(self, count: int) -> int:
        """The least length that the model takes and that holds `count` frames."""
        if not 1 < count <= (most := self.fit_frames(self.max_frames)):
            raise InputError(f"{self.title} makes from 2 to {most} frames, not {count}")
        lengths = map(self.fit_frames, range(max(count, self.frame_multiple + 1), most + 1))
        return next(length for length in lengths if length >= count)

    def latent_mask(self, mask: Tensor) -> Tensor:
        """bool (B, 1, F, h, w): the latents that hold any pixel of a bool mask (B, T, H, W)."""
        time, side = self.temporal_stride, self.spatial_stride
        cells = mask.unflatten(3, (-1, side)).any(4).unflatten(2, (-1, side)).any(3)
        # The first frame has latents of its own, which also pad the clip to whole patches.
        later = cells[:, 1:].unflatten(1, (-1, time)).any(2)
        firsts = 1 + -(1 + later.shape[1]) % self.patch_size[0]
        return torch.cat([cells[:, :1]] * firsts + [later], dim=1)[:, None]

    def latent_shape(self, size: Size, num_frames: int) -> tuple[int, int, int, int]:
        """(C, F, h, w) of one video, with F padded to whole patches."""
        frames = (num_frames - 1) // self.temporal_stride + 1
        frames += -frames % self.patch_size[0]
        stride = self.spatial_stride
        return self.latent_channels, frames, size[1] // stride, size[0] // stride

    def stock_shape(self, batch: int, size: Size, num_frames: int) -> tuple[int, ...]:
        latents = torch.empty(batch, *self.latent_shape(size, num_frames), device="meta")
        return tuple(self.stock_layout(latents).shape)

    def new_control_model(self, **config: Any) -> MeshDepthControlModel:
        """An untrained control model that fits this base."""
        self.check_takes_adapters()
        return MeshDepthControlModel(**{"base_model": self.repo, **self.control_shape, **config})

    def check_takes_adapters(self) -> None:
        if not self.takes_adapters:
            raise InputError(f"{self.title} takes no control adapter; it is guided without one")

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

    def image_arguments(self, images: Tensor, size: Size, num_frames: int) -> dict[str, Any]:
        """What makes the stock pipeline start from uint8 `images` (B, H, W, 3), at `size`."""
        return {"image": stretched(images.permute(0, 3, 1, 2).contiguous() / 255, size)}

    @abstractmethod
    def noised(self, scheduler: Any, latents: Tensor, noise: Tensor, step: int) -> Tensor:
        """Clean `latents` as they are before this one of the scheduler's steps."""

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


def stretched(pictures: Tensor, size: Size) -> Tensor:
    """(N, C, H, W) at another size, uncropped, so that a draft shows all that the video will."""
    if pictures.shape[:1:-1] == size:
        return pictures
    return interpolate(pictures.float(), size[::-1], mode="bilinear", antialias=True)
