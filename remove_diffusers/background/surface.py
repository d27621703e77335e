"""A depth map lifted to points in the world, with neighbours joined so that no cracks open."""

from dataclasses import dataclass

import roma
import torch
from torch import Tensor
from torch.nn.functional import grid_sample, normalize, pad

from remove_diffusers.background.filters import dilate, erode, spread
from remove_diffusers.camera import Camera, Size, intrinsics
from remove_diffusers.rendering import render_mesh

_POINTS_ACROSS = 320
_BACKDROP_CELLS = 48
_STEEPEST_FLOOR = 0.4
_TEAR = 0.04  # the step in depth between neighbours, as a share of it, that parts two objects


def shrunk(size: Size, long_side: int) -> Size:
    """`size`, scaled down to `long_side` if it is larger."""
    scale = min(1.0, long_side / max(size))
    return max(2, round(size[0] * scale)), max(2, round(size[1] * scale))


def same_view(one: Camera, other: Camera) -> bool:
    """Whether two cameras agree in every frame; a camera of one frame holds still."""
    return (
        one.size == other.size
        and torch.allclose(one.K, other.K, atol=1e-4)
        and torch.allclose(one.world_to_camera, other.world_to_camera, atol=1e-6)
    )


def world_rays(camera: Camera, grid: Size) -> tuple[Tensor, Tensor]:
    """Eyes (T, 3), and rays (T, rows, columns, 3) of unit depth from corner to corner."""
    pixels = pad(_spanning(grid) * torch.tensor(camera.size), (0, 1), value=1)
    to_world = camera.world_to_camera.inverse()
    return to_world[:, :3, 3], pixels @ (to_world[:, :3, :3] @ camera.K.inverse()).mT[:, None]


def _spanning(grid: Size) -> Tensor:
    """(rows, columns, 2) places from (0, 0) to (1, 1)."""
    return torch.stack(torch.meshgrid([torch.linspace(0, 1, n) for n in grid], indexing="xy"), -1)


@dataclass(frozen=True, eq=False)
class Surface:
    points: Tensor  # (V, 3) in the world
    faces: Tensor  # (F, 3)

    @classmethod
    def lifted(cls, depth: Tensor, camera: Camera, keep: Tensor | None = None) -> "Surface":
        """`depth` (H, W) as one frame of `camera` sees it, or its part under bool `keep` (H, W)."""
        grid = shrunk((camera.size[0] + 1, camera.size[1] + 1), _POINTS_ACROSS)

        def sampled(image: Tensor) -> Tensor:
            places = 2 * _spanning(grid)[None] - 1
            return grid_sample(image[None, None], places, "bilinear", "border", False)[0, 0]

        inverse = sampled(1 / depth)
        eyes, rays = world_rays(camera, grid)
        points = eyes[0] + rays[0] / inverse[..., None]

        index = torch.arange(inverse.numel(), dtype=torch.int32).reshape(inverse.shape)
        a, b, c, d = index[:-1, :-1], index[1:, :-1], index[:-1, 1:], index[1:, 1:]
        faces = torch.stack([a, b, c, c, b, d], dim=-1).reshape(-1, 3)
        far, near = inverse.flatten()[faces].aminmax(dim=1)
        # A floor seen at a grazing angle steps as much, but so do the points all around.
        around = (dilate(inverse, 5) - erode(inverse, 5)).flatten()[faces[:, 0]]
        whole = (near - far < _TEAR * near) | (near - far < 0.22 * around) & (far > 0.8 * near)
        if keep is not None:
            whole &= sampled(keep.float()).flatten()[faces].amax(dim=1) > 0
        return cls(points.reshape(-1, 3), faces[whole])

    def __add__(self, other: "Surface") -> "Surface":
        faces = torch.cat([self.faces, other.faces + len(self.points)])
        return Surface(torch.cat([self.points, other.points]), faces)

    def draw(self, camera: Camera, device: torch.device | str = "cpu") -> Tensor:
        """Depth (T, H, W), 0 where the surface does not show."""
        points = camera.to_camera(self.points.to(device).expand(len(camera), -1, -1))
        return render_mesh(points, self.faces, camera.K, camera.size)[1]

    def backdrop(self, view: Camera, distance: float) -> "Surface":
        """A box with walls `distance` from the eye of `view`, open wherever this surface shows."""
        quarters = [(0, 0, 0), (0, 1, 0), (0, 2, 0), (0, 3, 0), (1, 0, 0), (3, 0, 0)]
        turns = torch.eye(4).repeat(6, 1, 1)
        turns[:, :3, :3] = roma.rotvec_to_rotmat(torch.tensor(quarters) * torch.pi / 2)
        size = (_BACKDROP_CELLS, _BACKDROP_CELLS)
        K = intrinsics(_BACKDROP_CELLS / 2, size).repeat(6, 1, 1)
        sides = Camera(K, turns @ view.world_to_camera, size)
        walls = []
        for side, drawn in enumerate(self.draw(sides)):
            # Beside far parts of this surface the wall bends to meet them, or its edge would show.
            offset = (drawn.clamp(min=1e-3) / distance).log()
            edge = (offset.abs() < 0.35) & dilate(drawn == 0, 2)
            wall = distance * spread(offset * edge, edge, sigma=2.9, fade=0.01).exp()
            walls.append(Surface.lifted(wall, sides[side : side + 1], keep=~dilate(drawn > 0, 1)))
        return sum(walls[1:], walls[0])

    def floor(self) -> Tensor | None:
        """The plane (4,) that the ground near y = 0 lies in, facing up; None if little shows."""
        a, b, c = self.points[self.faces[::7]].unbind(dim=1)
        level = normalize((b - a).cross(c - a, dim=-1), dim=-1)[:, 1] > 0.8
        heights, places = a[level, 1:2], pad(a[level][:, ::2], (0, 1), value=1)
        slope = torch.zeros(3, 1)
        for tolerance in torch.linspace(0.3, 0.04, 8):
            weighted = places / (1 + ((places @ slope - heights) / tolerance).square()).square()
            slope = torch.linalg.solve(
                weighted.T @ places + 0.01 * torch.eye(3), weighted.T @ heights
            )
        support = ((places @ slope - heights).abs() < 0.08).sum() / len(level)
        if not support > 0.03 or slope[:2].norm() > _STEEPEST_FLOOR:
            return None
        along_x, along_z, height = slope[:, 0].tolist()
        return torch.tensor([-along_x, 1, -along_z, -height])
