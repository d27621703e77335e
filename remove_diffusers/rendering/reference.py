"""The paper's rasteriser, as a reference for ours. It is slow on a CPU."""

from importlib import import_module

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from remove_diffusers.camera.pinhole import Size
from remove_diffusers.errors import InputError
from remove_diffusers.rendering.kernels import AMBIENT, NEAR
from remove_diffusers.rendering.rasterizer import DEFAULT_SKIN, Decal, Rasterizer, render_mesh


def render_mesh_pytorch3d(
    vertices: Tensor,
    faces: Tensor,
    K: Tensor,
    size: Size,
    *,
    colors: Tensor | tuple[int, int, int] = DEFAULT_SKIN,
    decal: Decal | None = None,
) -> tuple[Tensor, Tensor]:
    """As `render_mesh`, with pytorch3d's normals, coverage, depth and barycentric weights."""
    from pytorch3d.renderer.mesh import rasterize_meshes
    from pytorch3d.structures import Meshes

    count, device = len(vertices), vertices.device
    faces = faces.to(device).long()
    albedo = torch.as_tensor(colors).to(vertices)
    rgb = torch.zeros(count, size[1], size[0], 3, dtype=torch.uint8, device=device)
    depth = torch.zeros(rgb.shape[:3], device=device)
    for t, (points, lens) in enumerate(
        zip(vertices, K.to(vertices).expand(count, 3, 3), strict=True)
    ):
        pixels, z = (points @ lens.T).split(2, dim=1)
        # pytorch3d's x points left and its y up, and the shorter side runs from -1 to 1.
        ndc = (points.new_tensor(size) - 2 * pixels / z.where(z != 0, 1e-6)) / min(size)
        face_map, z_map, weight_map, _ = rasterize_meshes(
            Meshes([torch.cat([ndc, z], dim=1)], [faces]),
            image_size=size[::-1],
            faces_per_pixel=1,
            max_faces_per_bin=len(faces),
            perspective_correct=True,
            cull_backfaces=True,
            z_clip_value=NEAR,
        )
        drawn = face_map[0, ..., 0] >= 0
        seen, weights = face_map[0][drawn][:, 0], weight_map[0][drawn].mT
        normals = Meshes([points], [faces]).verts_normals_packed()
        shaded = albedo * (AMBIENT + (1 - AMBIENT) * (-normals[:, 2:]).clamp(min=0))
        color = (weights * shaded[faces[seen]]).sum(1)
        if decal is not None:
            image = (decal.image if decal.image.ndim == 3 else decal.image[t]).to(color)
            if decal.uvs is None:
                picture = image[drawn]
            else:
                grid = 2 * (weights * decal.uvs.to(color)[seen]).sum(1)[None, None] - 1
                picture = grid_sample(
                    image.movedim(2, 0)[None], grid, padding_mode="border", align_corners=False
                )[0, :, 0].T
            color = color.lerp(
                picture, (weights * decal.opacity.to(color)[faces[seen], None]).sum(1)
            )
        rgb[t][drawn], depth[t][drawn] = color.round().byte(), z_map[0][drawn][:, 0]
    return rgb, depth


def load_rasterizer(name: str) -> Rasterizer:
    """`warp`, which is ours, or `pytorch3d` where it is installed."""
    if name == "warp":
        return render_mesh
    if name != "pytorch3d":
        raise InputError(f"There is no rasterizer {name!r}; choose warp or pytorch3d.")
    try:
        import_module("pytorch3d.renderer")
    except ImportError as error:
        raise InputError(
            f"pytorch3d cannot be imported ({error}); install it from conda-forge or from "
            "source, or use the default rasterizer, warp."
        ) from error
    return render_mesh_pytorch3d
