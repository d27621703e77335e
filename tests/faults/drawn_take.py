"""A drawn clip, and copies whose person is broken in 3D before being drawn."""

from dataclasses import replace
from functools import cache

import torch

from remove_diffusers.body.skeleton import JOINT
from remove_diffusers.synthetic import builtin_motion, draw_clip, front_camera

FPS, SIZE = 16, (320, 320)
MOTION = builtin_motion(88, FPS)[52:]  # the feet come to rest at frame 18, and an arm waves
CAMERA = front_camera(MOTION, SIZE)


def drawn(motion, frames):
    return draw_clip(motion, CAMERA[frames], seed=1)


def turned(joint, turn):
    rotations = MOTION.rotations.clone()
    rotations[:, JOINT[joint]] += torch.tensor(turn)
    return replace(MOTION, rotations=rotations)


class Take:
    fps, motion = FPS, MOTION

    def __init__(self):
        self.sound = draw_clip(MOTION, CAMERA, seed=1)

    def person(self, motion, frames):
        """Another motion's pixels and mask. Its room differs, so only the person is taken."""
        clip = drawn(motion, frames)
        return clip.frames, clip.mask[..., None]

    @cache  # noqa: B019
    def broken(self, kind):
        """The frames, and the slice of them that is broken."""
        span = {"skate": slice(19, 31), "stretch": slice(22, 29)}.get(kind, slice(23, 27))
        swell = torch.hann_window(span.stop - span.start + 2, periodic=False)[1:-1]
        frames, room = self.sound.frames.clone(), self.sound.background[span]
        motion = MOTION[span]
        if kind in ("jump", "extra"):
            motion = turned("left_hip", (0.0, 0.0, 0.7))[span]
        if kind == "flip":
            motion = turned("pelvis", (0.0, 3.0, 0.0))[span]
        if kind == "skate":
            motion = replace(motion, root=motion.root + swell[:, None] * torch.tensor([0.15, 0, 0]))
        pixels, mask = self.person(motion, span)
        if kind == "stretch":
            for index, growth in enumerate(1 + 0.5 * swell):
                offsets = MOTION.offsets.clone()
                offsets[[JOINT["left_elbow"], JOINT["left_wrist"]]] *= growth
                one = replace(motion[index : index + 1], offsets=offsets)
                for whole, part in zip((pixels, mask), self.person(one, slice(0, 1)), strict=True):
                    whole[index, :, 160:] = part[0, :, 160:]
        if kind == "vanish":
            knee, pelvis = (
                CAMERA.project(MOTION.joints)[25, JOINT[n]] for n in ("left_knee", "pelvis")
            )
            mask[:, int(knee[1]) - 25 :, int(pelvis[0]) :] = False
        frames[span] = pixels.where(mask, frames[span] if kind == "extra" else room)
        return frames, span
