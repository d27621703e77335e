"""`read_video`: anything that users call a video, as a `Video`."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from remove_diffusers.errors import InputError
from remove_diffusers.video.decoding import open_video_file
from remove_diffusers.video.images import IMAGE_SUFFIXES, as_rgb, is_still_image, read_image
from remove_diffusers.video.limits import check_length
from remove_diffusers.video.video import Video

if TYPE_CHECKING:
    import torch

type VideoSource = str | os.PathLike[str] | Video | np.ndarray | torch.Tensor | Sequence[Any]

VIDEO_SUFFIXES = frozenset(
    {".3gp", ".apng", ".avi", ".dv", ".flv", ".gif", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4"}
    | {".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".webm", ".wmv"}
)
DEFAULT_FPS = 24.0


def read_video(source: VideoSource, fps: float | None = None, exact: bool = False) -> Video:
    """Open a video file, a folder of numbered frames, or frames in memory.

    `fps` is the rate of frames that carry none (24 if not given). A file or a `Video` keeps its
    own; change that with `Video.resampled`. `exact` decodes a file's colours more slowly and
    without rounding bias, for frames that will be written back.
    """
    if isinstance(source, Video):
        return source
    fps = DEFAULT_FPS if fps is None else fps
    if not isinstance(source, str | os.PathLike):
        return _from_frames("the video", source, as_rgb, fps)
    path = Path(source)
    if path.is_dir():
        return _from_frames(str(path), _frame_files(path), _read_frame, fps)
    if not path.is_file():
        raise InputError(f"{path} does not exist.")
    if is_still_image(path):
        return _from_frames(str(path), [path], _read_frame, fps)
    return open_video_file(path, exact)


def _frame_files(folder: Path) -> list[Path]:
    """The folder's pictures by their numbers, so that 2.png comes before 10.png."""
    files = [
        path
        for path in folder.iterdir()
        if path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")
    ]
    if not files:
        raise InputError(f"{folder} holds no frames; give a video file or a folder of images.")
    return sorted(files, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(32), path.name))


def _read_frame(path: Path) -> np.ndarray:
    return np.array(read_image(path))


def _from_frames(name: str, frames: Any, load: Callable[[Any], np.ndarray], fps: float) -> Video:
    check_length(name, frames=len(frames))
    height, width = load(frames[0]).shape[:2]

    def fetch(numbers: np.ndarray) -> Iterator[np.ndarray]:
        for number in numbers.tolist():
            frame = load(frames[number])
            if frame.shape[:2] != (height, width):
                which = frames[number] if isinstance(frames[number], Path) else f"Frame {number}"
                raise InputError(
                    f"{which} is {frame.shape[1]}x{frame.shape[0]}, but the first frame is "
                    f"{width}x{height}; all frames must have one size."
                )
            yield frame

    return Video(name, (width, height), fps, fetch, np.arange(len(frames)))
