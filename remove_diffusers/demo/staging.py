"""Where a still camera stands to see all of a motion, as large as it can."""

import math

import numpy as np
import torch

from remove_diffusers.body.skeleton import JOINT
from remove_diffusers.camera import Camera, Size
from remove_diffusers.motion import Motion

_DIRECTIONS = 24
_SLACK = 1.15  # a direction will do if the camera need stand only this much further away


def still_camera(motion: Motion, size: Size, seed: int | None = None) -> Camera:
    """The best view of the person's front or, with a `seed`, a random view and lens."""
    lens, elevation, turn = 1.0, 15.0, 0.0
    margin = 0.24 if seed is None else 0.17  # metres around each joint; training frames tightly
    if seed is not None:
        random = np.random.default_rng(seed)
        lens, elevation, turn = random.uniform((0.8, 3, 0), (1.3, 30, 2 * math.pi)).tolist()
    focal = lens * max(size)
    angles = turn + torch.arange(_DIRECTIONS) * 2 * math.pi / _DIRECTIONS
    rise = torch.full_like(angles, math.tan(math.radians(elevation)))
    outward = torch.nn.functional.normalize(torch.stack([angles.sin(), rise, angles.cos()], dim=1))

    shown = motion[motion.present]
    points = shown.joints.flatten(0, 1)
    centre = (points.amin(0) + points.amax(0)) / 2
    views = Camera.looking_at(centre + outward, centre, focal, size)
    seen = views.to_camera(points.expand(_DIRECTIONS, -1, -1))  # from 1 m away
    needed = (seen[..., :2].abs() + margin) * 2 * focal / torch.tensor(size)
    distances = (needed.amax(2) - seen[..., 2] + 1).amax(1)

    good = distances <= _SLACK * distances.min()
    front = shown.posed[0][:, JOINT["spine3"], :, 2].mean(0)
    liking = outward @ front if seed is None else torch.from_numpy(random.random(_DIRECTIONS))
    best = liking.masked_fill(~good, -math.inf).argmax()
    eye = centre + distances[best] * outward[best]
    return Camera.looking_at(eye.expand(len(motion), 3), centre, focal, size)
