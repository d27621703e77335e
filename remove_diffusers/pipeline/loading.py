"""Loading a pipeline as the commands and the app do."""

import logging
from pathlib import Path
from typing import Any

import torch
from diffusers.utils.torch_utils import get_device

from remove_diffusers.backbones import WanBackbone, load_backbone
from remove_diffusers.errors import InputError
from remove_diffusers.files import atomic_path
from remove_diffusers.hub.repos import local_folder, read_index, stored_dtype
from remove_diffusers.pipeline.pipeline_remove import ReMoVePipeline
from remove_diffusers.steering import FunControl, load_adapter

SHARD_SIZE = "2GB"
_LARGE_WIDTH = 1024  # of a transformer's tokens; the public models have 1,536 or more


def with_defaults(model: str | None, adapter: str | None) -> tuple[str, str | None]:
    """With no model named: Wan2.2-TI2V-5B, guided by Fun-Control unless an adapter is named."""
    return (model, adapter) if model else (WanBackbone.repo, adapter or FunControl.source_repo)


def load_stored(model: str, adapter: str | None = None) -> ReMoVePipeline:
    """Each model in the dtype of its files, so that it stays mapped and takes no host memory."""
    index = read_index(model)
    control = load_adapter(adapter) if adapter else None
    folder = local_folder(model, allow_patterns=["*.json", "*.py", *(f"{key}/*" for key in index)])
    dtypes = {name: stored_dtype(folder / name) or torch.float32 for name in ("default", *index)}
    pipe = ReMoVePipeline.from_pretrained(folder, dtype=dtypes | {"default": torch.float32})
    if control:
        pipe.load_control_adapter(control)
    return pipe


def pack_repo(model: str, adapter: str, out: Path) -> Path:
    """Write both as one repo. Weights keep their dtypes, and pass through memory in shards."""
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} is not empty; choose a new --out")
    with atomic_path(out) as folder:
        load_stored(model, adapter).save_pretrained(folder, max_shard_size=SHARD_SIZE)
    return out


def load_pipeline(
    model: str | None = None, adapter: str | None = None, device: Any = None, memory: Any = None
) -> ReMoVePipeline:
    """A pipeline that is ready to call, with the makers' scheduler, fitted to the best device.

    `device` and `memory` are `fit_to_device`'s. It draws no bars; see `progress.listening`.
    """
    model, adapter = with_defaults(model, adapter)
    device, backbone = torch.device(device or get_device()), load_backbone(model)
    if device.type == "cpu" and backbone.inner_dim >= _LARGE_WIDTH:
        logging.getLogger(__name__).warning(
            f"{'No GPU is in use' if torch.version.cuda else 'This PyTorch has no CUDA support'}, "
            f"so {backbone.title} will run on the CPU, where a full-size video takes days. For an "
            "NVIDIA card, stop now and install PyTorch as https://pytorch.org/get-started shows."
        )
    pipe = load_stored(model, adapter)
    pipe.scheduler = backbone.makers_scheduler(pipe.scheduler)
    pipe.fit_to_device(device, memory, torch.float32 if device.type == "cpu" else torch.bfloat16)
    pipe.set_progress_bar_config(disable=True)
    return pipe
