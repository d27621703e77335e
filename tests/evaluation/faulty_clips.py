"""Drawn clips of one routine, each with one of the faults that video models make."""

from dataclasses import replace

import roma
import torch

from remove_diffusers.body.skeleton import JOINT
from remove_diffusers.synthetic import builtin_motion, draw_clip, front_camera

FPS = 16
LIMB_ENDS = [JOINT[name] for name in ("left_elbow", "left_wrist", "right_elbow", "right_wrist")]


def draw(fault=None, strength=1.0, frames=32, seed=0, start=0, size=(320, 320)):
    """The `DrawnClip` of the routine with this fault, or with none."""
    motion = builtin_motion(frames=start + frames, fps=FPS)[start:]
    camera = front_camera(motion, size)
    rotations, root = motion.rotations.clone(), motion.root.clone()
    time = torch.arange(frames) / FPS
    # Rises from 0 to 1 and falls again, in the middle third of the clip.
    bump = (torch.pi * (3 * time / time[-1] - 1).clamp(0, 1)).sin()
    if fault == "flips":
        turned = (torch.arange(frames) // round(8 / strength)) % 2 == 1
        half_turn = torch.tensor([0, torch.pi, 0]).expand(frames, 3)
        rotations[turned, 0] = roma.rotvec_composition([half_turn, rotations[:, 0]])[turned]
    elif fault == "jerk":
        noise = torch.randn(frames, 2, 3, generator=torch.Generator().manual_seed(seed))
        rotations[:, [JOINT["left_shoulder"], JOINT["right_shoulder"]]] += 0.2 * strength * noise
    elif fault == "foot_skate":
        root[:, 0] += 0.2 * strength * (torch.pi * time).sin()
    elif fault == "floor_penetration":
        root[:, 1] -= 0.2 * strength * bump
    elif fault == "frozen":
        rotations[:], root[:] = rotations[0].clone(), root[0].clone()
    motion = replace(motion, rotations=rotations, root=root)
    if fault == "absent":
        motion = replace(motion, present=time < time[-1] * (1 - strength / 2))
    clip = draw_clip(motion, camera, seed)
    if fault == "limb_length_change":
        offsets = motion.offsets.clone()
        offsets[LIMB_ENDS] *= 1 + 0.4 * strength
        stretched = draw_clip(replace(motion, offsets=offsets), camera, seed)
        clip.frames[frames // 2 :] = stretched.frames[frames // 2 :]
    return clip
