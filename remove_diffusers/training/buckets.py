"""Cutting videos into clips of a few shapes, since a batch must have one."""

import math

from remove_diffusers.backbones import Backbone
from remove_diffusers.camera import Size
from remove_diffusers.errors import InputError

SHORTEST = 17  # frames; shorter videos are used only if the clips asked for are shorter still
LENGTH_STEP = 16  # suits both bases


def bucket_size(backbone: Backbone, size: Size, video_size: Size) -> Size:
    """Whichever crops the video least: `size`, `size` on its side, or a square of its area."""
    side = round(math.sqrt(size[0] * size[1]))
    sizes = (size, (size[1], size[0]), backbone.fit_size((side, side)))
    aspect = video_size[0] / video_size[1]
    return min(sizes, key=lambda each: abs(math.log(each[0] / each[1] / aspect)))


def cuts(length: int, frames: int) -> list[slice]:
    """As many clips of `frames` as fit in `length`, or else one shorter clip."""
    if length >= frames:
        return [slice(start, start + frames) for start in range(0, length - frames + 1, frames)]
    if length < SHORTEST:
        raise InputError(f"it is {length} frames long, and {min(frames, SHORTEST)} are needed")
    return [slice(0, length - (length - 1) % LENGTH_STEP)]
