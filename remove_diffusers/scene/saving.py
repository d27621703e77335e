"""The scene's file, from which a video is drawn again without recovering it."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from remove_diffusers import storage
from remove_diffusers.errors import InputError
from remove_diffusers.files import PathLike
from remove_diffusers.scene.scene import Scene
from remove_diffusers.video import Video

FORMAT_VERSION = 1
_THUMBNAIL = (48, 48)
_CHANGE, _MOST_CHANGED = (
    30,
    0.004,
)  # levels; the most pixels that encoding changes so


@dataclass(frozen=True, eq=False)
class _Header:
    format_version: int


@dataclass(frozen=True, eq=False)
class SceneFile(_Header):
    scene: Scene
    # These tell the scene's video from any other.
    first_frame: int  # its number in the file
    thumbnails: np.ndarray  # (2, h, w, 3) of the first frame and the middle one


def save_scene(scene: Scene, video: Video, path: PathLike) -> None:
    thumbnails = _thumbnails(video, len(video))
    storage.save(SceneFile(FORMAT_VERSION, scene, int(video.shown[0]), thumbnails), path)


def load_scene(path: PathLike, video: Video) -> Scene:
    """The scene that was saved for `video`, at its rate and length if those have changed."""
    if not Path(path).is_file():
        raise InputError(f"{path} does not exist.")
    try:
        version = storage.load(_Header, path).format_version
    except InputError:
        raise InputError(f"{path} is damaged, or is not a saved scene.") from None
    if version > FORMAT_VERSION:
        raise InputError(f"{path} is a scene of format {version}; upgrade remove-diffusers.")
    saved = storage.load(SceneFile, path)
    scene, motion = saved.scene, saved.scene.motion
    longer = (
        not video.is_picture and video.duration > (len(motion) + 1) / motion.fps + 1 / video.fps
    )
    thumbnails = _thumbnails(video, len(motion))[: 2 if motion.fps == video.fps else 1]
    changes = np.abs(saved.thumbnails[: len(thumbnails)].astype(int) - thumbnails).max(axis=-1)
    differs = (changes > _CHANGE).mean() > _MOST_CHANGED or video.shown[0] != saved.first_frame
    if scene.size != video.size or longer or differs:
        raise InputError(
            f"{path} is the scene of another video than {video.name}, or of another part of it."
        )
    if (motion.fps, len(motion)) != (video.fps, len(video)):
        scene = scene.resampled(video.fps, len(video))
    return replace(scene, report=scene.report | {"seconds": {}})


def _thumbnails(video: Video, length: int) -> np.ndarray:
    frames = [frame for frame in (0, length // 2) if frame < len(video)]
    return np.stack([video.resampled(_THUMBNAIL)[frame] for frame in frames])
