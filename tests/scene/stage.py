"""A person in the box room, with everything about them known."""

from dataclasses import replace

import torch
from box_room import CRATE, film

from remove_diffusers.body import AnnyBody, rest_offsets
from remove_diffusers.camera import Camera
from remove_diffusers.motion import Motion
from remove_diffusers.rendering import render_mesh

SIZE = (256, 144)
BODY = AnnyBody()


def standing(count, size=SIZE):
    """Arms down at the origin, facing a still camera four metres away."""
    eye = torch.tensor([0, 1.4, 4.0]).expand(count, 3)
    camera = Camera.looking_at(eye, torch.tensor([0, 1.0, 0]), 0.9 * size[0], size)
    offsets, rotations = rest_offsets(), torch.zeros(count, 52, 3)
    rotations[:, 16, 2], rotations[:, 17, 2] = -1.1, 1.1
    root = torch.tensor([0, offsets[0, 1], 0]).repeat(count, 1)
    present = torch.ones(count, dtype=torch.bool)
    return Motion(24.0, rotations, root, offsets, torch.zeros(3), present, camera)


def gliding(count, start, end, size=SIZE):
    """From floor position `start` (x, z) to `end`."""
    motion = standing(count, size)
    start, end = (torch.tensor([x, 0.0, z]) for x, z in (start, end))
    return replace(motion, root=motion.root + start.lerp(end, torch.linspace(0, 1, count)[:, None]))


def shoot(motion, crate=CRATE):
    """The frames, the person's mask and the empty room's depth, through the motion's camera."""
    camera = motion.camera
    pictures, room = film(camera, crate)
    posed = camera.to_camera(BODY.vertices(motion))
    person, depth = render_mesh(posed, BODY.faces, camera.K, camera.size)
    mask = (depth > 0) & (depth < room)
    return torch.where(mask[..., None], person, pictures), mask, room
