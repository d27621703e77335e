"""Draw a triangle mesh, frame by frame, into shaded pictures and depth maps."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch
import warp as wp
from torch import Tensor

from remove_diffusers.errors import InputError
from remove_diffusers.rendering import kernels

DEFAULT_SKIN = (222, 176, 148)
_FRAMES_PER_CPU_LAUNCH = 4  # enough to hide the launch's cost, few enough to stay in cache


@dataclass(frozen=True)
class Decal:
    """A picture laid, unshaded, over part of a mesh.

    Attributes:
        image: uint8 (H, W, 3), or (T, H, W, 3) with one for each frame.
        opacity: (V,) from 0 to 1.
        uvs: (F, 3, 2) the place of each triangle's corners in `image`, from (0, 0) at its top left
            to (1, 1). With none, `image` has the output's size and each pixel shows its own place.
    """

    image: Tensor
    opacity: Tensor
    uvs: Tensor | None = None


def render_mesh(
    vertices: Tensor,
    faces: Tensor,
    K: Tensor,
    size: tuple[int, int],
    *,
    colors: Tensor | tuple[int, int, int] = DEFAULT_SKIN,
    decal: Decal | None = None,
) -> tuple[Tensor, Tensor]:
    """Draw a mesh with Lambertian shading, lit from the camera, on the device of `vertices`.

    Args:
        vertices: (T, V, 3) metres in camera axes: x right, y down, z forward.
        faces: (F, 3), counter-clockwise seen from outside. Their backs are not drawn, nor is
            anything nearer than 5 cm.
        K: (3, 3) or (T, 3, 3) intrinsics in pixels. Pixel (i, j) is sampled at (i + 0.5, j + 0.5).
        size: (width, height).
        colors: RGB from 0 to 255, one for the mesh or (V, 3).
        decal: A picture to lay over part of the mesh.

    Returns:
        uint8 frames (T, H, W, 3) and float32 depth (T, H, W) in metres, both zero where empty.
    """
    _check(vertices, faces, K, size, decal)
    device = vertices.device
    count, vertex_count, _ = vertices.shape
    rgb = _zeros((count, size[1], size[0], 3), torch.uint8, device)
    depth = _zeros((count, size[1], size[0]), torch.float32, device)
    if count == 0 or len(faces) == 0:
        return rgb, depth

    def shared(
        tensor: Tensor, element: type, *shape: int, dtype: torch.dtype = torch.float32
    ) -> wp.array:
        return wp.from_torch(tensor.detach().to(device, dtype).contiguous().expand(shape), element)

    _start_warp()
    points = shared(vertices, wp.vec3, *vertices.shape)
    triangles = shared(faces, wp.vec3i, -1, 3, dtype=torch.int32)
    lenses = shared(K, wp.mat33, count, 3, 3)
    albedo = shared(torch.as_tensor(colors).clamp(0, 255), wp.vec3, vertex_count, 3)

    def draw(frames: slice) -> None:
        paint = kernels.Paint()
        if decal is not None:
            image = decal.image if decal.image.ndim == 3 else decal.image[frames]
            paint.image = shared(image, wp.vec3ub, len(depth[frames]), -1, -1, 3, dtype=torch.uint8)
            paint.opacity = shared(decal.opacity.clamp(0, 1), wp.float32, vertex_count)
            if decal.uvs is not None:
                paint.uvs = shared(decal.uvs, wp.vec2, len(faces), 3, 2)
        _launch(
            points[frames], triangles, lenses[frames], albedo, paint, rgb[frames], depth[frames]
        )

    if device.type == "cuda":
        with wp.ScopedStream(wp.stream_from_torch(device)):
            draw(slice(0, count))
    else:  # Warp runs a CPU launch on one thread, so each of ours takes whole frames.
        wp.load_module(kernels, "cpu")
        step = _FRAMES_PER_CPU_LAUNCH
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            list(pool.map(draw, (slice(t, min(t + step, count)) for t in range(0, count, step))))
    return rgb, depth


@cache
def _start_warp() -> None:
    """Start Warp without its banner, or the notice that its C++ prints where there is no GPU."""
    if wp.config.log_level == wp.LOG_INFO:
        wp.config.log_level = wp.LOG_WARNING
    stderr = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
            wp.init()
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)


def _launch(
    vertices: wp.array,
    faces: wp.array,
    K: wp.array,
    colors: wp.array,
    paint: kernels.Paint,
    rgb: Tensor,
    depth: Tensor,
) -> None:
    device, each_face = vertices.device, (len(vertices), len(faces))
    normals = wp.zeros(vertices.shape, dtype=wp.vec3, device=device)
    screen = wp.empty(vertices.shape, dtype=wp.vec4, device=device)
    wp.launch(kernels.sum_normals, each_face, [vertices, faces], [normals], device=device)
    wp.launch(
        kernels.project_and_light, vertices.shape, [vertices, normals, K], [screen], device=device
    )
    mesh = [screen, faces, colors, paint]
    targets = [wp.from_torch(rgb, wp.vec3ub), wp.from_torch(depth)]
    if depth.is_cuda:
        depth.fill_(torch.inf)
        wp.launch(kernels.draw, each_face, [*mesh, True], targets, device=device)
        depth.nan_to_num_(posinf=0.0)
    wp.launch(kernels.draw, each_face, [*mesh, False], targets, device=device)


def _zeros(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    """On the CPU, memory that the system zeroes on first touch, by the thread that draws there."""
    if device.type == "cuda":
        return torch.zeros(shape, dtype=dtype, device=device)
    return torch.from_numpy(np.zeros(shape, str(dtype).removeprefix("torch.")))


def _check(
    vertices: Tensor, faces: Tensor, K: Tensor, size: tuple[int, int], decal: Decal | None
) -> None:
    """Refuse whatever would send a kernel, which checks no index, outside an array."""
    if vertices.ndim != 3 or vertices.shape[2] != 3:
        raise InputError(f"vertices must be (frames, vertices, 3), not {tuple(vertices.shape)}.")
    count, vertex_count, _ = vertices.shape
    if faces.ndim != 2 or faces.shape[1] != 3 or faces.is_floating_point():
        raise InputError(
            f"faces must be (faces, 3) integers, not {tuple(faces.shape)} {faces.dtype}."
        )
    if len(faces) and not (faces.min() >= 0 and faces.max() < vertex_count):
        raise InputError(f"faces must number the vertices from 0 to {vertex_count - 1}.")
    if K.shape not in ((3, 3), (1, 3, 3), (count, 3, 3)):
        raise InputError(f"K must be (3, 3) or ({count}, 3, 3), not {tuple(K.shape)}.")
    if min(size) < 1:
        raise InputError(f"size must be a positive (width, height), not {size}.")
    if decal is not None:
        height, width = size[::-1] if decal.uvs is None else decal.image.shape[-3:-1]
        if (
            decal.image.shape not in ((height, width, 3), (count, height, width, 3))
            or not height * width
        ):
            raise InputError(f"The decal must be 1 or {count} RGB pictures of {width}x{height}.")
