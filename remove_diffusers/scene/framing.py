"""Which part of the picture a view of another shape shows."""

from dataclasses import replace

import numpy as np
import torch

from remove_diffusers.body.skeleton import BODY_JOINTS, JOINT
from remove_diffusers.camera import Box, Camera, Size
from remove_diffusers.motion import Motion
from remove_diffusers.video import Video

_ROOM, _HEADROOM = 0.12, 0.25  # metres kept around a joint, and around the head's
_HEAD_WEIGHT = 100  # joints
_OTHERS_WEIGHT = 0.4  # of the subject's
_SAMPLED_FRAMES, _PLACES = 64, 201


def centre_window(whole: Size, size: Size) -> Box:
    """The largest box with the shape of `size` about the centre of a picture."""
    scale = max(new / old for new, old in zip(size, whole, strict=True))
    left, top = ((old - new / scale) / 2 for new, old in zip(size, whole, strict=True))
    return left, top, whole[0] - left, whole[1] - top


def choose_window(camera: Camera, motions: list[Motion], size: Size) -> Box:
    """The one box of that shape that keeps the most of the people, and is nearest the centre."""
    window = centre_window(camera.size, size)
    axis = int(window[1] > window[0])
    spare, length = window[axis], camera.size[axis]
    if spare < 1:
        return window
    shifts = torch.linspace(-spare, spare, _PLACES).trunc()
    starts, scores = spare + shifts[:, None], torch.zeros(_PLACES)
    frames = slice(None, None, -(-len(camera) // _SAMPLED_FRAMES))
    room, weights = torch.full([BODY_JOINTS], _ROOM), torch.ones(BODY_JOINTS)
    room[JOINT["head"]], weights[JOINT["head"]] = _HEADROOM, _HEAD_WEIGHT
    for index, motion in enumerate(motions):
        joints, view = motion.joints[frames, :BODY_JOINTS], camera[frames]
        depths, places = view.to_camera(joints)[..., 2], view.project(joints)[..., axis]
        radii = room * view.K[:, axis, axis, None] / depths.clamp(min=0.1)
        low, high = (places - radii).nan_to_num().flatten(), (places + radii).nan_to_num().flatten()
        kept = (high.minimum(starts + length - 2 * spare) - low.maximum(starts)) / (high - low)
        counted = (weights * (motion.present[frames, None] & (depths > 0.1))).flatten()
        scores += kept.nan_to_num().clamp(min=0) @ counted * (_OTHERS_WEIGHT if index else 1)
    shift = float(shifts[shifts.abs().where(scores >= 0.9995 * scores.max(), torch.inf).argmin()])
    x, y = shift * (1 - axis), shift * axis
    return window[0] + x, window[1] + y, window[2] + x, window[3] + y


def cropped(video: Video, box: Box | None) -> Video:
    """The part of each frame that is in `box`, to the nearest pixel."""
    if box is None:
        return video
    left, top, right, bottom = np.rint(box).clip(0, video.size * 2).astype(int).tolist()
    return replace(
        video,
        size=(right - left, bottom - top),
        fetch=lambda numbers: (
            np.ascontiguousarray(frame[top:bottom, left:right]) for frame in video.fetch(numbers)
        ),
    )
