"""Draw a clothed body in a room."""

from dataclasses import dataclass, replace
from functools import cache

import cv2
import numpy as np
import torch
from torch import Tensor

from remove_diffusers.body import AnnyBody
from remove_diffusers.camera.pinhole import Camera, Size
from remove_diffusers.motion import Motion
from remove_diffusers.rendering import render_mesh
from remove_diffusers.synthetic.room import Room
from remove_diffusers.synthetic.wardrobe import Color, dress, random_skin

_SMALL = 160 * 160  # pixels; up to here a clip is drawn three times as large, for smooth edges
_body = cache(AnnyBody)


@dataclass(frozen=True, eq=False)
class DrawnClip:
    """A clip and the truth about it. Masks and depths are those at each pixel's centre."""

    frames: Tensor  # (T, H, W, 3) uint8
    mask: Tensor  # (T, H, W) bool, where the person shows
    depth: Tensor  # (T, H, W) metres
    background: Tensor  # (T, H, W, 3) uint8, the empty room
    background_depth: Tensor  # (T, H, W) metres
    motion: Motion  # with the clip's camera
    skin: Color


def front_camera(motion: Motion, size: Size) -> Camera:
    """A still camera at chest height that looks along -Z and keeps the whole body in view."""
    low, high = motion.joints.flatten(0, 1).aminmax(dim=0)
    centre, focal = (low + high) / 2, 0.85 * max(size)
    distance = focal * ((high - low + 0.5)[:2] / torch.tensor(size)).max()
    eye = torch.stack([centre[0], torch.tensor(1.25), high[2] + distance - 0.2])
    return Camera.looking_at(eye.expand(len(motion), 3), centre, focal, size)


def draw_clip(motion: Motion, camera: Camera, seed: int = 0, plain: bool = False) -> DrawnClip:
    """`seed` chooses the person's colours and the room, the same for any camera nearby.

    A `plain` room is bare, which a very small video model can learn to draw.
    """
    rng = np.random.default_rng(seed)
    body, skin = _body(), random_skin(rng)
    colors = dress(body, motion, skin, rng)
    room = Room.around(motion, camera, rng, plain)

    width, height = camera.size
    samples = 3 if width * height <= _SMALL else 1
    fine = camera.resized((samples * width, samples * height))
    still = all((part == part[0]).all() for part in (camera.K, camera.world_to_camera))
    background, background_depth = room.render(fine[:1] if still else fine)
    vertices = fine.to_camera(body.vertices(motion))
    vertices[~motion.present] = 0
    frames, depth = render_mesh(vertices, body.faces, fine.K, fine.size, colors=colors)
    mask = (depth > 0) & (depth < background_depth)
    for t, frame in enumerate(frames.numpy()):
        cv2.copyTo(background[0 if still else t].numpy(), (~mask[t]).byte().numpy(), frame)

    def shrunk(pictures: Tensor) -> Tensor:
        small = [cv2.resize(p, camera.size, interpolation=cv2.INTER_AREA) for p in pictures.numpy()]
        return torch.from_numpy(np.stack(small)).expand(len(motion), -1, -1, -1)

    centres = np.s_[:, samples // 2 :: samples, samples // 2 :: samples]
    mask, background_depth = mask[centres].contiguous(), background_depth[centres].contiguous()
    return DrawnClip(
        frames=shrunk(frames),
        mask=mask,
        depth=torch.where(mask, depth[centres], background_depth),
        background=shrunk(background),
        background_depth=background_depth.expand_as(mask),
        motion=replace(motion, camera=camera),
        skin=skin,
    )
