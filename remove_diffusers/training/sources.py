"""The videos in a folder, each with its caption and the files that it brings."""

import hashlib
import os
import posixpath
import unicodedata
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from remove_diffusers.errors import ARRAY_DAMAGE, InputError
from remove_diffusers.motion import Motion
from remove_diffusers.motion.formats import MOTION_SUFFIXES
from remove_diffusers.training.captions import METADATA_NAMES, read_metadata, read_text, tidy
from remove_diffusers.training.dataset import Skipped
from remove_diffusers.video import VIDEO_SUFFIXES, Video, read_video

# What may follow a video's stem in the names of the files beside it.
_ENDINGS = {
    "motion": [f".motion{suffix}" for suffix in MOTION_SUFFIXES],
    "mask": [f".mask{suffix}" for suffix in sorted(VIDEO_SUFFIXES)],
    "depth": [".depth.npy"],
}


@dataclass(frozen=True)
class Source:
    name: str  # the video's path from the folder
    caption: str
    video: Path
    motion: Path | None = None
    mask: Path | None = None
    depth: Path | None = None

    def digests(self) -> list[str | None]:
        """These change whenever one of its files does."""
        files = (self.video, self.motion, self.mask, self.depth)
        return [_digest(path) if path else None for path in files]

    def motion_for(self, video: Video, fps: float, frames: slice) -> Motion | None:
        """The motion that it brings, for `frames` of `video` at `fps`."""
        if self.motion is None:
            return None
        motion = Motion.load(self.motion, fps=video.fps)
        if motion.camera is None:
            raise InputError(
                f"{self.motion.name} has no camera; add K, world_to_camera, image_size"
            )
        if abs(len(motion) / motion.fps - video.duration) > 1.5 / min(motion.fps, video.fps):
            raise InputError(
                f"{self.motion.name} lasts {len(motion) / motion.fps:.2f} s and the video "
                f"{video.duration:.2f} s"
            )
        return motion.resampled(fps, frames.stop)[frames]

    def scene_for(self, video: Video, fps: float, frames: slice) -> dict[str, Any]:
        """Its own mask and background depth, as `ConditionBuilder.recover` takes them."""
        numbers = np.rint(np.arange(frames.start, frames.stop) * video.fps / fps).astype(int)
        numbers = numbers.clip(max=len(video) - 1)
        scene = {}
        if self.mask:
            mask = read_video(self.mask)
            if len(mask) != len(video):
                raise InputError(f"{self.mask.name} has {len(mask)} frames, not {len(video)}")
            kept = replace(mask, shown=mask.shown[numbers]).resampled(video.size)
            scene["mask"] = torch.from_numpy(np.stack([frame[..., 0] > 127 for frame in kept]))
        if self.depth:
            depth = _open_depth(self.depth, len(video))
            scene["background_depth"] = torch.tensor(
                depth if depth.ndim == 2 else depth[numbers], dtype=torch.float32
            )
        return scene


def _open_depth(path: Path, frames: int) -> np.ndarray:
    try:
        depth = np.lib.format.open_memmap(path, "r")
    except ARRAY_DAMAGE as error:
        raise InputError(f"{path.name} is not a NumPy array: {error}") from None
    if depth.dtype.kind != "f" or depth.ndim < 2 or depth.shape[:-2] not in ((), (frames,)):
        raise InputError(
            f"{path.name} holds {depth.dtype} {depth.shape}; give metres as floats, "
            f"(height, width) or ({frames}, height, width)"
        )
    return depth


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def find_sources(folder: Path) -> tuple[list[Source], list[Skipped]]:
    """The captioned videos in a folder and below it, and those that lack a caption or a file."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    files = {}
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for path in (Path(parent, name) for name in names if not name.startswith(".")):
            files[unicodedata.normalize("NFC", path.relative_to(folder).as_posix())] = path
    listed = {
        posixpath.normpath(posixpath.join(posixpath.dirname(name), video)): caption
        for name, path in sorted(files.items())
        if path.name.lower() in METADATA_NAMES
        for video, caption in read_metadata(path).items()
    }
    videos = sorted(
        name
        for name, path in files.items()
        if path.suffix.lower() in VIDEO_SUFFIXES and not path.stem.endswith(".mask")
    )
    if not videos:
        raise InputError(f"{folder} holds no videos")

    sources = []
    skipped = [
        Skipped(video=name, reason="the metadata lists it, but there is no such video")
        for name in sorted(listed.keys() - set(videos))
    ]
    for name in videos:
        stem = name.rpartition(".")[0]
        beside = {
            kind: next((files[stem + end] for end in endings if stem + end in files), None)
            for kind, endings in _ENDINGS.items()
        }
        try:
            caption = _caption(listed.get(name), files.get(f"{stem}.txt"))
            sources.append(Source(name, caption, files[name], **beside))
        except InputError as error:
            skipped.append(Skipped(video=name, reason=str(error)))
    return sources, skipped


def _caption(listed: str | None, sidecar: Path | None) -> str:
    if caption := listed or (sidecar and tidy(read_text(sidecar))):
        return caption
    raise InputError("it has no caption; add a .txt file of its name, or a row in metadata.csv")
