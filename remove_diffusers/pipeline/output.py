"""`ReMoVeOutput`, and the forms that its frames take."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from diffusers.utils import BaseOutput
from diffusers.video_processor import VideoProcessor
from PIL import Image
from torch import Tensor

from remove_diffusers.backbones import as_frames
from remove_diffusers.conditions import Conditions, RecoveredClip
from remove_diffusers.video import Video, read_video

OUTPUT_TYPES = ("np", "pt", "pil", "video", "latent")


@dataclass
class ReMoVeOutput(BaseOutput):
    """All but `fps` and `slots` have an entry for each video. Steps that did not run leave None."""

    frames: Any = None  # the guided videos, as `output_type` asks
    coarse_frames: Any = None
    conditions: list[Conditions] | None = None
    clips: list[RecoveredClip] | None = None  # can be drawn from other cameras
    latents: Tensor | None = None  # of the latest pass, for `ReMoVePipeline.decode`
    fps: float | None = None
    slots: list[str] | None = None  # the guides that steer
    windows: list[list[tuple[int, int]]] | None = None  # the frames that each guided pass draws


def from_pixels(pixels: Tensor, output_type: str, fps: float) -> Any:
    """`pixels` is (B, 3, T, H, W) in [-1, 1]."""
    if output_type == "video":
        return [read_video(frames, fps) for frames in as_frames(pixels)]
    return VideoProcessor().postprocess_video(pixels, output_type)


def from_videos(videos: Sequence[Video], output_type: str) -> Any:
    if output_type == "video":
        return list(videos)
    if output_type == "pil":
        return [list(map(Image.fromarray, video)) for video in videos]
    frames = torch.stack([video.tensor() for video in videos]).float().div_(255)
    return frames.numpy() if output_type == "np" else frames.permute(0, 1, 4, 2, 3)
