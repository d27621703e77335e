"""A drawn clip with the faults of a video model's people, for the demo to mend."""

from dataclasses import replace

import torch

from remove_diffusers.body.skeleton import JOINT
from remove_diffusers.camera import Size
from remove_diffusers.demo.staging import still_camera
from remove_diffusers.motion import Motion
from remove_diffusers.synthetic import DrawnClip, builtin_motion, draw_clip

FRAMES, FPS = 76, 24.0
_DOUBLED, _JUMPED, _SLID = slice(16, 21), slice(33, 38), slice(46, 66)  # frames
_SLIDE = 0.16  # metres


def broken_motion() -> Motion:
    """The built-in motion, in which a leg jumps and the feet slide."""
    motion = _turned(builtin_motion(FRAMES, FPS), _JUMPED, "left_hip", 0.6)
    motion.root[_SLID, 0] -= _SLIDE * torch.hann_window(_SLID.stop - _SLID.start, periodic=False)
    return motion


def broken_clip(size: Size = (512, 512), seed: int = 0, plain: bool = True) -> DrawnClip:
    """`broken_motion`, with a third arm for a moment."""
    sound = builtin_motion(FRAMES, FPS)
    camera = still_camera(sound, size)
    clip = draw_clip(broken_motion(), camera, seed, plain)

    other = _turned(sound, _DOUBLED, "right_shoulder", 0.8)[_DOUBLED]
    second = draw_clip(other, camera[_DOUBLED], seed, plain)
    extra = second.mask & ~clip.mask[_DOUBLED]
    clip.frames[_DOUBLED][extra] = second.frames[extra]
    return clip


def _turned(motion: Motion, frames: slice, joint: str, radians: float) -> Motion:
    rotations = motion.rotations.clone()
    rotations[frames, JOINT[joint], 2] += radians
    return replace(motion, rotations=rotations, root=motion.root.clone())
