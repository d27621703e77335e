"""Metric depth of one picture, from any such model that transformers can run."""

import logging
from collections.abc import Callable
from functools import cached_property
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import Tensor

from remove_diffusers.background.filters import resize
from remove_diffusers.errors import InputError
from remove_diffusers.files import PathLike

DEFAULT_DEPTH_MODEL = "Intel/zoedepth-nyu-kitti"
_RESIDENT_WEIGHTS = "100MB"

DepthEstimator = Callable[[Tensor], Tensor]
"""From a uint8 picture (H, W, 3) to its depth (H, W) in metres."""


class DepthModel:
    """A `DepthEstimator` from a Hub repo or a folder. Its weights load on first use."""

    def __init__(self, name: PathLike | None = None, device: torch.device | str = "cpu") -> None:
        self.name = str(name or DEFAULT_DEPTH_MODEL)
        self.device = torch.device(device)

    def check(self) -> None:
        """Raise if the model is missing or gives no metres. This loads no weights."""
        from transformers import MODEL_FOR_DEPTH_ESTIMATION_MAPPING, AutoConfig

        config = self._load(AutoConfig)
        relative = getattr(config, "depth_estimation_type", None) == "relative"
        known = type(config) in MODEL_FOR_DEPTH_ESTIMATION_MAPPING
        if relative or not known or config.model_type == "dpt":
            raise InputError(
                f"{self.name} is not a metric depth model; choose one like {DEFAULT_DEPTH_MODEL}."
            )

    @torch.inference_mode()
    def __call__(self, picture: Tensor) -> Tensor:
        processor, network = self._parts
        height, width, _ = picture.shape
        margin = max(height, width) // 14  # networks go wrong along the picture's edges
        padded = np.pad(picture.numpy(), [(margin, margin), (margin, margin), (0, 0)], "reflect")
        size = _reading_size(processor, *padded.shape[:2])
        inputs = processor(
            padded, size=size, return_tensors="pt", input_data_format="channels_last"
        )
        if self.device.type == "cpu":
            outputs = network(**inputs)
        else:
            try:
                outputs = network.to(self.device)(**inputs.to(self.device))
            finally:
                network.cpu()  # the video model needs the room
        depth = processor.post_process_depth_estimation(outputs)[0]["predicted_depth"]
        depth = resize(depth.cpu(), (padded.shape[1], padded.shape[0]))
        return depth[margin : margin + height, margin : margin + width]

    @cached_property
    def _parts(self) -> tuple[Any, Any]:
        from transformers import AutoModelForDepthEstimation
        from transformers.models.auto.image_processing_auto import AutoImageProcessor

        self.check()
        processor = self._load(AutoImageProcessor, backend="pil", do_pad=False)
        options: dict[str, Any] = {"dtype": torch.float32}
        if self.device.type == "cpu":
            # Each layer is read from the weights' file as it runs, which costs no more time.
            self._scratch = TemporaryDirectory()
            options |= {"device_map": "sequential", "offload_folder": self._scratch.name}
            options |= {"max_memory": {"cpu": _RESIDENT_WEIGHTS}}
            logging.getLogger("accelerate.big_modeling").setLevel(logging.ERROR)
        return processor, self._load(AutoModelForDepthEstimation, **options)

    def _load(self, kind: Any, **options: Any) -> Any:
        try:
            return kind.from_pretrained(self.name, trust_remote_code=False, **options)
        except (OSError, ValueError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"Cannot load the depth model {self.name}: {cause}") from error


def _reading_size(processor: Any, height: int, width: int) -> Any:
    """The network's usual area, in any shape; a tall picture would cost twice that."""
    if not getattr(processor, "keep_aspect_ratio", False):
        return processor.size
    scale = (processor.size["height"] * processor.size["width"] / (height * width)) ** 0.5
    return {"height": round(height * scale), "width": round(width * scale)}
