"""Close views of a head, and a portrait that we draw ourselves."""

from functools import cache

import numpy as np
import torch

from remove_diffusers import Camera
from remove_diffusers.body.skeleton import JOINT
from remove_diffusers.synthetic import builtin_motion, draw_clip
from remove_diffusers.tracking import LandmarkModels
from remove_diffusers.tracking.face import FaceFinder


def head_shots(*degrees, size=(256, 288)):
    """A standing body, and a camera that looks at its head from one of these angles a frame."""
    motion = builtin_motion(1)[torch.zeros(len(degrees)).long()]
    head, angles = motion.joints[0, JOINT["head"]], torch.tensor(degrees).deg2rad()
    eyes = head + 1.5 * torch.stack([angles.sin(), 0 * angles, angles.cos()], dim=1)
    return motion, Camera.looking_at(eyes, head, 1000, size)


@cache
def drawn_portrait(degrees=0, seed=1):
    return draw_clip(*head_shots(degrees), seed)


def face_in(picture):
    (face,) = FaceFinder(LandmarkModels()).everywhere(np.asarray(picture))
    return face


def likeness(face, other):
    """The correlation of two faces' colours, landmark by landmark, about their means."""
    samples = []
    for one in (face, other):
        x, y = one.landmarks[:, :2].astype(int).T
        colours = one.picture[y, x]
        samples.append((colours - colours.mean(0)).ravel())
    return np.corrcoef(samples)[0, 1]
