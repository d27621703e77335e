"""Wan's 14B image-to-video models: Wan2.1-I2V-14B, and Wan2.2-I2V-A14B with its two experts."""

from collections.abc import Mapping
from typing import Any

from diffusers import WanImageToVideoPipeline
from PIL import Image
from torch import Tensor

from remove_diffusers.backbones.wan import WanBackbone
from remove_diffusers.camera import Size


class WanI2VBackbone(WanBackbone):
    name = "wan-i2v"
    title = "Wan-I2V-14B"
    repo = "Wan-AI/Wan2.2-I2V-A14B-Diffusers"
    takes_adapters = takes_batches = False
    # From wan/configs/wan_i2v_A14B.py of Wan-Video/Wan2.2.
    fps = 16.0
    num_frames = 81
    num_inference_steps = 40
    guidance_scale = 3.5
    trained_size = (1280, 720)

    def __init__(self, vae: Mapping[str, Any], transformer: Mapping[str, Any]) -> None:
        super().__init__(vae, transformer)
        if transformer.get("image_dim"):  # Wan2.1, whose configs do not tell 480P from 720P
            self.guidance_scale, self.trained_size = 5.0, (832, 480)

    @classmethod
    def describes(cls, vae: Mapping[str, Any], transformer: Mapping[str, Any]) -> bool:
        """The input is the noisy latents, a mask of the known frames and the image's latents."""
        known = vae.get("scale_factor_temporal", 4)
        is_i2v = transformer["in_channels"] == 2 * vae["z_dim"] + known
        return is_i2v and not transformer.get("pos_embed_seq_len")  # That one needs a last frame.

    def image_arguments(self, images: Tensor, size: Size, num_frames: int) -> dict[str, Any]:
        """Wan2.1's CLIP processor would divide a tensor's values by 255 again."""
        return {"image": Image.fromarray(images[0].numpy())}

    def stock_pipeline(self, **components: Any) -> Any:
        absent = dict.fromkeys(("tokenizer", "text_encoder", "vae", "scheduler"))
        return WanImageToVideoPipeline(**absent | components)
