"""The faults of a video model's people, put into a sound motion for the demo to repair."""

from dataclasses import replace

import torch

from remove_diffusers.body.skeleton import BODY_JOINTS, JOINT
from remove_diffusers.motion import Motion

# Seconds from and to, the joint, and the turn that it wrongly takes as an axis-angle.
_TWITCHES = (
    (0.75, 0.87, "right_shoulder", (0.0, 0.0, 1.1)),
    (1.35, 1.47, "left_hip", (0.0, 0.0, 0.6)),
)
_SHAKE = 0.03  # radians, at each joint in each frame
_SLIDE = 0.07  # metres, to each side once a second


def damaged(motion: Motion) -> Motion:
    """It shakes, its feet slide, and two limbs jump out of place for a moment."""
    time = torch.arange(len(motion)) / motion.fps
    shake = torch.randn(len(motion), BODY_JOINTS, 3, generator=torch.Generator().manual_seed(0))
    rotations, root = motion.rotations.clone(), motion.root.clone()
    rotations[1:, 1:BODY_JOINTS] += _SHAKE * shake[1:, 1:]
    for start, end, joint, turn in _TWITCHES:
        rotations[(start < time) & (time < end), JOINT[joint]] += torch.tensor(turn)
    root[:, 0] += _SLIDE * (2 * torch.pi * time).sin()
    return replace(motion, rotations=rotations, root=root)
