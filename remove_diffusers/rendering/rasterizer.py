"""Draw a triangle mesh, frame by frame, into shaded pictures and depth maps."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
import warp as wp
from torch import Tensor

from remove_diffusers.camera.pinhole import Size
from remove_diffusers.errors import InputError
from remove_diffusers.files import cache_dir
from remove_diffusers.progress import muted_stderr
from remove_diffusers.rendering import kernels

Rasterizer = Callable[..., tuple[Tensor, Tensor]]
"""A function with the arguments and results of `render_mesh`."""

DEFAULT_SKIN = (222, 176, 148)
_FRAMES_PER_CPU_LAUNCH = 3  # enough to hide the launch's cost, few enough to stay in cache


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
    size: Size,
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
    device = drawing_device(vertices.device)
    if device != vertices.device:
        rgb, depth = render_mesh(vertices.to(device), faces, K, size, colors=colors, decal=decal)
        return rgb.to(vertices.device), depth.to(vertices.device)
    (count, vertex_count, _), (width, height) = vertices.shape, size
    if count == 0 or len(faces) == 0:
        depth = torch.zeros(count, height, width, device=device)
        return depth.new_zeros(*depth.shape, 3, dtype=torch.uint8), depth

    def to_warp(
        tensor: Tensor, element: type, *shape: int, dtype: torch.dtype = torch.float32
    ) -> wp.array:
        return wp.from_torch(tensor.detach().to(device, dtype).contiguous().expand(shape), element)

    surface = kernels.Surface()
    surface.faces = to_warp(_checked_faces(faces, vertex_count), wp.vec3i, -1, 3, dtype=torch.int32)
    surface.colors = to_warp(torch.as_tensor(colors).clamp(0, 255), wp.vec3, vertex_count, 3)
    points = to_warp(vertices, wp.vec3, count, vertex_count, 3)
    lenses = to_warp(K, wp.mat33, count, 3, 3)
    pictures = None
    if decal is not None:
        pictures = to_warp(decal.image, wp.vec3ub, count, -1, -1, 3, dtype=torch.uint8)
        surface.opacity = to_warp(decal.opacity.clamp(0, 1), wp.float32, vertex_count)
        if decal.uvs is not None:
            surface.uvs = to_warp(decal.uvs, wp.vec2, len(faces), 3, 2)
    draw = _draw_on_cuda if device.type == "cuda" else _draw_on_cpu
    return draw(surface, points, lenses, pictures, size)


def _draw_on_cuda(
    surface: kernels.Surface, points: wp.array, K: wp.array, decal: wp.array | None, size: Size
) -> tuple[Tensor, Tensor]:
    device = wp.device_to_torch(points.device)
    count, threads = len(points), len(surface.faces)
    rgb = torch.zeros(count, size[1], size[0], 3, dtype=torch.uint8, device=device)
    depth = torch.full(rgb.shape[:3], torch.inf, device=device)
    targets = [wp.from_torch(rgb, wp.vec3ub), wp.from_torch(depth)]
    with wp.ScopedStream(wp.stream_from_torch(device)):
        screen = _project(surface, points, K, threads)
        for depth_only in (True, False):
            inputs = [surface, screen, decal, threads, depth_only]
            wp.launch(kernels.draw, (count, threads), inputs, targets, device=points.device)
    return rgb, depth.nan_to_num_(posinf=0.0)


def _draw_on_cpu(
    surface: kernels.Surface, points: wp.array, K: wp.array, decal: wp.array | None, size: Size
) -> tuple[Tensor, Tensor]:
    """Warp runs a CPU launch on one thread, so each of our threads takes whole frames."""
    count = len(points)
    # NumPy's zeros are pages that the system clears only when they are drawn on.
    rgb = torch.from_numpy(np.zeros((count, size[1], size[0], 3), np.uint8))
    depth = torch.from_numpy(np.zeros((count, size[1], size[0]), np.float32))

    def draw(start: int) -> None:
        frames = slice(start, min(start + _FRAMES_PER_CPU_LAUNCH, count))
        screen = _project(surface, points[frames], K[frames], threads=1)
        inputs = [surface, screen, None if decal is None else decal[frames], 1, False]
        targets = [wp.from_torch(rgb[frames], wp.vec3ub), wp.from_torch(depth[frames])]
        wp.launch(kernels.draw, (len(screen), 1), inputs, targets, device="cpu")

    wp.load_module(kernels, "cpu")
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        list(pool.map(draw, range(0, count, _FRAMES_PER_CPU_LAUNCH)))
    return rgb, depth


def _project(surface: kernels.Surface, points: wp.array, K: wp.array, threads: int) -> wp.array:
    device = points.device
    # Torch's memory, which unlike Warp's may be dropped while any torch stream still uses it.
    normals, screen = (
        wp.from_torch(
            torch.empty(
                *points.shape, length, dtype=torch.float32, device=wp.device_to_torch(device)
            ),
            element,
        )
        for length, element in ((3, wp.vec3), (4, wp.vec4))
    )
    normals.zero_()
    wp.launch(
        kernels.sum_normals,
        (len(points), threads),
        [surface, points, threads],
        [normals],
        device=device,
    )
    wp.launch(
        kernels.project_and_light, points.shape, [points, normals, K], [screen], device=device
    )
    return screen


def drawing_device(device: torch.device) -> torch.device:
    """`device` if Warp can draw on it, or else the CPU. Warp has no MPS and needs a new driver."""
    _start_warp()
    return device if device.type == "cuda" and wp.is_cuda_available() else torch.device("cpu")


@cache
def _start_warp() -> None:
    """Start Warp without its banner, or the notice that its C++ prints where there is no GPU."""
    if wp.config.log_level == wp.LOG_INFO:
        wp.config.log_level = wp.LOG_WARNING
    if wp.config.kernel_cache_dir is None and "WARP_CACHE_PATH" not in os.environ:
        wp.config.kernel_cache_dir = str(cache_dir() / "warp")
    with muted_stderr():
        wp.init()


def _checked_faces(faces: Tensor, vertex_count: int) -> Tensor:
    # In NumPy: after a torch operation its threads spin, and would take a core from the drawing.
    numbers = faces.cpu().numpy()
    if numbers.min() < 0 or numbers.max() >= vertex_count:
        raise InputError(f"faces must number the vertices from 0 to {vertex_count - 1}.")
    return torch.from_numpy(numbers.astype(np.int32, order="C"))


def _check(vertices: Tensor, faces: Tensor, K: Tensor, size: Size, decal: Decal | None) -> None:
    """Refuse whatever would send a kernel, which checks no index, outside an array."""
    if vertices.ndim != 3 or vertices.shape[2] != 3:
        raise InputError(f"vertices must be (frames, vertices, 3), not {tuple(vertices.shape)}.")
    count = len(vertices)
    if faces.ndim != 2 or faces.shape[1] != 3 or faces.is_floating_point():
        raise InputError(
            f"faces must be (faces, 3) integers, not {tuple(faces.shape)} {faces.dtype}."
        )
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
