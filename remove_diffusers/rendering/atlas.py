"""One static texture for the face, made from one picture of it."""

import cv2
import numpy as np
import roma
import torch
from torch import Tensor
from torch.nn.functional import normalize

from remove_diffusers.body import Body
from remove_diffusers.rendering.head import Head, smoothstep
from remove_diffusers.rendering.rasterizer import Decal, render_mesh
from remove_diffusers.tracking.face import INNER_LANDMARKS, Face

ATLAS_SIDE = 512
_WARP_REACH = 0.6  # how far a landmark's correction carries, in widths across the eyes
_WARP_SLACK = 0.02  # how little each landmark is trusted; with none, the lips would fold
_MIRROR = torch.tensor([-1.0, 1.0, 1.0])


def bake_atlas(body: Body, head: Head, face: Face, skin: Tensor, finest: float) -> Decal:
    """Lay `face` out on the head. What it does not show is mirrored, or else plain `skin` (3,).

    Detail finer than `finest` metres is left out: smaller than a pixel, it would only shimmer.
    """
    opacity = head.face_opacity
    uvs = body.face_uvs
    if uvs is None:
        uvs = (0.5 + 0.45 * head.unwrapped)[body.faces]
    uvs = torch.stack([uvs[..., 0], 1 - uvs[..., 1]], dim=-1)
    laid_out = uvs.isfinite().flatten(1).all(1)
    opacity[body.faces[~laid_out]] = 0
    on_face = (opacity[body.faces] > 0).any(1)
    corners, texels = head.vertices[body.faces[on_face]], ATLAS_SIDE * uvs[on_face]

    pictures = torch.stack(_softened(face, skin, finest / head.unit * face.eye_span)).round().byte()

    atlas = skin.float().expand(ATLAS_SIDE, ATLAS_SIDE, 3)
    for points in (corners * _MIRROR, corners):
        pixels, facing = _seen_in(face, head, points)
        colour, outline = _transfer(texels, points, pixels / len(face.mask), pictures)
        ramp = torch.arange(256).byte().expand(1, 3, 1, 256).movedim(1, -1)
        head_on = _transfer(
            texels, points, smoothstep(facing / 0.35)[..., None].expand(-1, -1, 2), ramp
        )[0]
        atlas = atlas.lerp(colour, outline * head_on / 255**2)
    return Decal(atlas.round().byte(), opacity, uvs.nan_to_num())


def _softened(face: Face, skin: Tensor, finest: float) -> tuple[Tensor, Tensor]:
    """The face's picture and where to show it, both (S, S, 3) from 0 to 255.

    Towards the outline, shadows and hair give way to the skin tone well before the detail fades.
    Detail under `finest` pixels is blurred away.
    """
    mask, side = face.mask.astype(np.float32), len(face.mask)
    inset = torch.from_numpy(cv2.distanceTransform(face.mask.astype(np.uint8), cv2.DIST_L2, 3))
    inset = inset[..., None].expand(-1, -1, 3) / side
    weighted = np.dstack([face.picture * mask[..., None], mask])
    blurred = torch.from_numpy(cv2.GaussianBlur(weighted, (0, 0), 0.015 * side))
    tone = blurred[..., :3] / blurred[..., 3:].clamp(min=1e-3)
    picture = torch.from_numpy(face.picture) + (skin - tone) * smoothstep(1 - inset / 0.11)
    smooth = cv2.GaussianBlur(picture.clamp(0, 255).numpy(), (0, 0), 0.35 * min(finest, side / 8))
    return torch.from_numpy(smooth), 255 * smoothstep(inset / 0.05)


def _seen_in(face: Face, head: Head, points: Tensor) -> tuple[Tensor, Tensor]:
    """The portrait's pixels (..., 2) for points on the head (..., 3), and how they face it (...).

    The head is posed as in the portrait, and a smooth warp takes up the difference in features.
    """
    seen = torch.from_numpy(face.landmarks[INNER_LANDMARKS])
    rotation, shift, scale = roma.rigid_points_registration(
        head.landmarks, seen, compute_scaling=True
    )

    def posed(points: Tensor) -> Tensor:
        return (scale * points @ rotation.T + shift)[..., :2]

    def nearness(points: Tensor) -> Tensor:
        return torch.exp(-(torch.cdist(points, head.landmarks) / _WARP_REACH).square())

    stiffness = nearness(head.landmarks) + _WARP_SLACK * torch.eye(len(seen))
    pulls = torch.linalg.solve(stiffness, seen[:, :2] - posed(head.landmarks))
    return posed(points) + nearness(points) @ pulls, normalize(points, dim=-1) @ -rotation[2]


def _transfer(texels: Tensor, corners: Tensor, sources: Tensor, pictures: Tensor) -> Tensor:
    """Copy triangles (F, 3, 2) of `pictures` (N, H, W, 3) to their `texels` (F, 3, 2) in atlases.

    Where triangles overlap, as lips do teeth, the one whose `corners` lie further out wins.
    """
    z = 100 - corners.norm(dim=-1, keepdim=True)
    vertices = torch.cat([texels * z, z], dim=-1).flatten(0, 1).expand(len(pictures), -1, -1)
    faces = torch.arange(vertices.shape[1]).view(-1, 3)
    both_sides = torch.cat([faces, faces.flip(1)])
    decal = Decal(pictures, torch.ones(vertices.shape[1]), torch.cat([sources, sources.flip(1)]))
    size = (ATLAS_SIDE, ATLAS_SIDE)
    return render_mesh(vertices, both_sides, torch.eye(3), size, decal=decal)[0].float()
