"""A mesh painted with the pixels that it covered when it was filmed."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch

from remove_diffusers.camera import Camera
from remove_diffusers.rendering import Decal, depth_patch, render_mesh
from remove_diffusers.rendering.clothes import Mesh
from remove_diffusers.rendering.kernels import NEAR
from remove_diffusers.reposing import settings

_WHITE = torch.full((2, 2, 3), 255, dtype=torch.uint8)


@dataclass(frozen=True, eq=False)
class Paint:
    image: torch.Tensor  # (h, w, 3) uint8
    uvs: torch.Tensor  # (V, 2) from 0 to 1 in the image
    seen: torch.Tensor  # (V,) float, 0 where a vertex takes the colour of something else

    @classmethod
    def of(
        cls, mesh: Mesh, picture: np.ndarray, broken: np.ndarray, camera: Camera, mask: np.ndarray
    ) -> "Paint | None":
        """From the bool `mask` of a `picture`. None if the mesh is not in it."""
        place, depth = depth_patch(mesh, camera)
        if not mask[place].any():
            return None
        points = torch.from_numpy(mesh[0]).float()[None]
        distances = camera.to_camera(points)[0, :, 2].numpy()
        pixels = camera.project(points)[0].nan_to_num().numpy() - (place[1].start, place[0].start)
        uvs = pixels / depth.shape[::-1]
        x, y = pixels.clip(0, np.subtract(depth.shape[::-1], 1)).astype(int).T
        # Next to an edge, a vertex may fall on a pixel of the surface in front of it.
        behind = distances - cv2.dilate(depth, np.ones((3, 3), np.uint8))[y, x]
        seen = (behind < settings.SEEN_DEPTH) & (broken[place][y, x] == 0)
        seen &= ((uvs >= 0) & (uvs <= 1)).all(1) & (distances > NEAR)
        return cls(
            torch.from_numpy(_bled(picture[place], mask[place])),
            torch.from_numpy(uvs.clip(0, 1)).float(),
            torch.from_numpy(seen).float(),
        )


def painted(
    mesh: Mesh, paint: Paint, camera: Camera
) -> tuple[tuple[slice, slice], np.ndarray, np.ndarray, np.ndarray]:
    """Rows and columns of a one-frame `camera`'s picture, and what is there: colours, metres (0 off
    the mesh), and whether that surface was seen."""
    place, depth = depth_patch(mesh, camera)
    if not depth.size:
        return place, np.zeros((*depth.shape, 3), np.uint8), depth, depth > 0
    part = camera.cropped((place[1].start, place[0].start, place[1].stop, place[0].stop))
    vertices = part.to_camera(torch.from_numpy(mesh[0]).float()[None])
    faces = torch.from_numpy(mesh[1])
    uvs = paint.uvs[faces]
    colours, seen = (
        render_mesh(vertices, faces, part.K, part.size, colors=(0, 0, 0), decal=decal)[0][0].numpy()
        for decal in (
            Decal(paint.image, torch.ones_like(paint.seen), uvs),
            Decal(_WHITE, paint.seen, uvs),
        )
    )
    return place, colours, depth, seen[..., 0] > 127


def _bled(picture: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """With the nearest colour from inside `mask` everywhere, so that no background is worn."""
    inner = cv2.erode(mask.astype(np.uint8), np.ones((3, 3), np.uint8))
    inner = inner if inner.any() else mask.astype(np.uint8)
    _, nearest = cv2.distanceTransformWithLabels(
        1 - inner, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    return picture[inner > 0][nearest - 1]
