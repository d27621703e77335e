"""A room with a crate in it, ray-traced so that its true depth owes nothing to the rasteriser."""

import cv2
import numpy as np
import torch

ROOM = torch.tensor([[-6.0, 0.0, -4.0], [6.0, 5.0, 9.0]])
CRATE = torch.tensor([[0.9, 0.0, -1.6], [1.7, 1.1, -0.8]])

_noise = np.random.default_rng(0).random((64, 64, 3), np.float32)
_WALLPAPER = cv2.resize(np.tile(_noise, (3, 3, 1)), None, fx=8, fy=8, interpolation=cv2.INTER_CUBIC)
_WALLPAPER = (255 * _WALLPAPER[512:1024, 512:1024].clip(0, 1)).astype(np.uint8)


def trace(camera, frame=0, crate=CRATE):
    """The picture (H, W, 3) and the depth (H, W) of one frame of `camera`."""
    width, height = camera.size
    x, y = torch.meshgrid(torch.arange(width) + 0.5, torch.arange(height) + 0.5, indexing="xy")
    to_world = camera.world_to_camera[frame].inverse()
    pixels = torch.stack([x, y, torch.ones_like(x)], dim=-1)
    rays, eye = pixels @ (to_world[:3, :3] @ camera.K[frame].inverse()).T, to_world[:3, 3]

    def crossings(box):
        low, high = (box[0] - eye) / rays, (box[1] - eye) / rays
        return low.minimum(high).amax(dim=-1), low.maximum(high).amin(dim=-1)

    depth = crossings(ROOM)[1]
    enters, leaves = crossings(crate)
    depth = torch.where((enters < leaves) & (enters > 0), enters, depth)
    spots = (eye + depth[..., None] * rays) @ torch.tensor([[1.0, 0.3], [0.2, 1.0], [0.6, -0.5]])
    spots = (spots * 36).remainder(512).numpy()
    picture = cv2.remap(_WALLPAPER, spots, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
    return torch.from_numpy(picture), depth


def film(camera, crate=CRATE):
    """Pictures (T, H, W, 3) and depths (T, H, W) of every frame."""
    frames = [trace(camera, frame, crate) for frame in range(len(camera))]
    return tuple(torch.stack(part) for part in zip(*frames, strict=True))
