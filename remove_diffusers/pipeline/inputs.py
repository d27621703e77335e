"""The media of a call, opened and sorted into one `Inputs` for each prompt."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from PIL import Image

from remove_diffusers.camera.moves import CameraMove, parse_camera
from remove_diffusers.conditions import RecoveredClip
from remove_diffusers.control import SLOTS
from remove_diffusers.errors import InputError
from remove_diffusers.motion import Motion
from remove_diffusers.rendering import Appearance
from remove_diffusers.video import Video, read_image, read_video


@dataclass(frozen=True, eq=False)
class Inputs:
    """What one video is made from."""

    image: Video  # one frame
    coarse_video: Video | None
    clip: RecoveredClip | None  # if the coarse video has been recovered already
    guides: dict[str, Video]  # ready-made, by slot
    motion: Motion | None
    camera: CameraMove
    portrait: Image.Image | Appearance | None


def open_inputs(arguments: Mapping[str, Any], fps: float) -> list[Inputs]:
    """One for each prompt. `fps` is the rate of frames that carry none."""
    prompt = arguments["prompt"]
    prompts = arguments["prompt_embeds"] if prompt is None else prompt
    if (count := 1 if isinstance(prompts, str) else len(prompts)) == 0:
        raise InputError("the list of prompts is empty")

    def column(name: str, read: Callable[[Any], Any], rank: int = 0) -> list[Any]:
        """`rank` is how many lists or axes deep one item is: 1 for a picture, 2 for a video."""
        value: Any = arguments.get(name)
        items = list(value) if _depth(value) > rank else [value]
        if len(items) not in (1, count):
            raise InputError(f"there are {count} prompts and {len(items)} of {name}; match them")
        return [None if item is None else read(item) for item in items] * (count // len(items))

    def video(source: Any) -> Video:
        return source.video if isinstance(source, RecoveredClip) else read_video(source, fps)

    def guide(source: Any) -> Video:
        if _is_metres(source):
            raise InputError("guides are RGB frames, not metres; use Conditions.depth_video()")
        return video(source)

    images = column("image", lambda source: video([read_image(source)]), rank=1)
    coarse = column("coarse_video", video, rank=2)
    clips = column("coarse_video", lambda x: x if isinstance(x, RecoveredClip) else None, rank=2)
    guides = {slot: column(f"{slot}_video", guide, rank=2) for slot in SLOTS}
    motions, cameras = column("motion", _read_motion), column("camera", parse_camera)
    portraits = column("portrait", _read_portrait, rank=1)
    for items in (images, coarse, motions, *guides.values()):
        if len({item is None for item in items}) > 1:
            raise InputError("the videos of a batch must all be given the same kinds of input")
    if images[0] is None and coarse[0] is None:
        raise InputError("give an image, or a coarse video whose first frame is the image")
    return [
        Inputs(
            images[index] or coarse[index][:1],
            coarse[index],
            clips[index],
            {slot: videos[index] for slot, videos in guides.items() if videos[index]},
            motions[index],
            cameras[index],
            portraits[index],
        )
        for index in range(count)
    ]


def _depth(value: Any) -> int:
    """0 for a path or any other single thing, 1 for a picture, 2 for a video, 3 for a batch."""
    if isinstance(value, list | tuple):
        inner = _depth(value[0]) if value else 0
        return inner + 1 if inner else 3
    if isinstance(value, Image.Image):
        return 1
    if isinstance(value, Video | RecoveredClip):
        return 2
    return max(1, value.ndim - 2) if hasattr(value, "ndim") else 0


def _is_metres(source: Any) -> bool:
    """Floats with no colour axis, or beyond the 0 to 1 of a picture."""
    if isinstance(source, str | os.PathLike | Video) or len(source) == 0:
        return False
    frame = source[0]
    if "float" not in str(getattr(frame, "dtype", "")):
        return False
    return frame.squeeze().ndim == 2 or bool(frame.max() > 1.01)


def _read_portrait(source: Any) -> Image.Image | Appearance:
    return source if isinstance(source, Appearance) else read_image(source)


def _read_motion(source: Any) -> Motion:
    return source if isinstance(source, Motion) else Motion.load(source)
