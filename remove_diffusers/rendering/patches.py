"""The depth of one mesh, drawn only in the part of the picture that it covers."""

import numpy as np
import torch

from remove_diffusers.camera import Camera
from remove_diffusers.rendering.clothes import Mesh
from remove_diffusers.rendering.kernels import NEAR
from remove_diffusers.rendering.rasterizer import render_mesh


def depth_patch(mesh: Mesh, camera: Camera) -> tuple[tuple[slice, slice], np.ndarray]:
    """Rows and columns of a one-frame `camera`'s picture, and metres there; 0 off the mesh."""
    pose, K = camera.world_to_camera[0].numpy(), camera.K[0].numpy()
    points = pose[:3, :3] @ mesh[0].T + pose[:3, 3:]
    pixels = (K[:2] @ points) / points[2].clip(min=NEAR)
    (left, top), (right, bottom) = (0, 0), camera.size
    if pixels.size and points[2].min() > NEAR:
        ends = np.array([pixels.min(axis=1), pixels.max(axis=1) + 1])
        (left, top), (right, bottom) = ends.clip(0, camera.size).astype(int).tolist()
    place = np.s_[top:bottom, left:right]
    if left == right or top == bottom:
        return place, np.zeros((bottom - top, right - left), np.float32)
    part = camera.cropped((left, top, right, bottom))
    vertices, faces = torch.from_numpy(points.T[None]), torch.from_numpy(mesh[1])
    return place, render_mesh(vertices, faces, part.K, part.size)[1][0].numpy()
