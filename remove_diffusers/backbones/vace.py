"""Wan2.1-VACE, which takes a video and a mask in place of an image."""

from collections.abc import Mapping
from typing import Any

import torch
from diffusers import WanVACEPipeline, WanVACETransformer3DModel
from PIL import Image
from torch import Tensor

from remove_diffusers.backbones.wan import WanBackbone
from remove_diffusers.camera import Size

GREY = 128  # where the model may invent freely
_WIDTH_OF_14B = 5120


class VaceBackbone(WanBackbone):
    name = "vace"
    title = "Wan2.1-VACE"
    repo = "Wan-AI/Wan2.1-VACE-1.3B-diffusers"
    pipeline_class = WanVACEPipeline
    transformer_class = WanVACETransformer3DModel
    takes_adapters = takes_batches = False
    fps = 16.0
    num_frames = 81
    trained_size = (832, 480)

    def __init__(self, vae: Mapping[str, Any], transformer: Mapping[str, Any]) -> None:
        super().__init__(vae, transformer)
        if self.inner_dim >= _WIDTH_OF_14B:
            self.trained_size = (1280, 720)

    def image_arguments(self, images: Tensor, size: Size, num_frames: int) -> dict[str, Any]:
        """The image is kept, and the grey frames after it are drawn."""
        first = Image.fromarray(images[0].numpy()).resize(size, Image.Resampling.LANCZOS)
        rest = num_frames - 1
        return {
            "video": [first, *[Image.new("RGB", size, (GREY,) * 3)] * rest],
            "mask": [Image.new("L", size, 0), *[Image.new("L", size, 255)] * rest],
        }

    @staticmethod
    def video_arguments(frames: Tensor, redraw: Tensor) -> dict[str, Any]:
        """uint8 `frames` (T, H, W, 3) guide where `redraw` (T, H, W) is set; the rest is kept."""
        return {
            "video": [Image.fromarray(frame) for frame in frames.numpy()],
            "mask": [Image.fromarray(mask) for mask in (255 * redraw.to(torch.uint8)).numpy()],
        }

    def stock_pipeline(self, **components: Any) -> Any:
        absent = dict.fromkeys(("tokenizer", "text_encoder", "vae", "scheduler"))
        return WanVACEPipeline(**absent | components)
