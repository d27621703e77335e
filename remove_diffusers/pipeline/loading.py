"""Loading a pipeline as the commands and the app do."""

from typing import Any

import torch
from diffusers.utils.torch_utils import get_device

from remove_diffusers.backbones import load_backbone
from remove_diffusers.errors import InputError
from remove_diffusers.hub.repos import read_index
from remove_diffusers.pipeline.steps import ReMoVePipeline


def load_pipeline(model: str, adapter: str | None = None, device: Any = None) -> ReMoVePipeline:
    """A pipeline that can guide, in the dtypes that suit `device` but not yet moved there.

    It draws no bars of its own; listen with `progress.listening`.
    """
    if not adapter and "control_model" not in read_index(model):
        raise InputError(f"{model} has no control adapter; name one with --adapter")
    on_cpu = torch.device(device or get_device()).type == "cpu"
    dtype = torch.float32 if on_cpu else torch.bfloat16
    vae_dtype = load_backbone(model).vae_dtype or dtype
    pipe = ReMoVePipeline.from_pretrained(
        model, dtype={"default": dtype, "control_model": torch.float32, "vae": vae_dtype}
    )
    if adapter:
        pipe.load_control_adapter(adapter)
    pipe.set_progress_bar_config(disable=True)
    return pipe
