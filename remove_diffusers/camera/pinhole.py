"""A pinhole camera over time. Pixel (i, j) is sampled at (i + 0.5, j + 0.5)."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

Size = tuple[int, int]
"""(width, height) in pixels."""

Box = tuple[float, float, float, float]
"""(left, top, right, bottom) in pixels."""

# Turns camera axes between OpenCV's and OpenGL's (y up, z backward), either way.
OPENGL_AXES = torch.tensor([[1.0, 0, 0], [0, -1, 0], [0, 0, -1]], dtype=torch.float64)


def intrinsics(focal: float, size: Size) -> Tensor:
    """K (3, 3) for square pixels and a central principal point; `focal` is in pixels."""
    width, height = size
    return torch.tensor([[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]]).float()


@dataclass(frozen=True, eq=False)
class Camera:
    K: Tensor  # (T, 3, 3), pixels
    world_to_camera: Tensor  # (T, 4, 4), metres
    size: Size

    @classmethod
    def looking_at(cls, eye: Tensor, target: Tensor, focal: float, size: Size) -> "Camera":
        """An upright camera at `eye` (T, 3) that faces `target` (T, 3) or (3,)."""
        forward = torch.nn.functional.normalize(target - eye, dim=-1)
        up = forward.new_tensor([0, 1, 0]).expand_as(forward)
        right = torch.nn.functional.normalize(forward.cross(up, dim=-1), dim=-1)
        rotation = torch.stack([right, forward.cross(right, dim=-1), forward], dim=-2)
        world_to_camera = torch.eye(4).repeat(len(eye), 1, 1)
        world_to_camera[:, :3] = torch.cat([rotation, -rotation @ eye[..., None]], dim=-1)
        return cls(intrinsics(focal, size).repeat(len(eye), 1, 1), world_to_camera, size)

    @classmethod
    def joined(cls, parts: list["Camera"]) -> "Camera":
        """The frames of cameras of one size, in turn."""
        poses = torch.cat([part.world_to_camera for part in parts])
        return cls(torch.cat([part.K for part in parts]), poses, parts[0].size)

    def __len__(self) -> int:
        return len(self.world_to_camera)

    def __getitem__(self, frames: slice | Tensor) -> "Camera":
        return replace(self, K=self.K[frames], world_to_camera=self.world_to_camera[frames])

    def to_camera(self, points: Tensor) -> Tensor:
        """World points (T, N, 3) in each frame's camera axes."""
        transform = self.world_to_camera.to(points)
        return torch.baddbmm(transform[:, None, :3, 3], points, transform[:, :3, :3].mT)

    def project(self, points: Tensor) -> Tensor:
        """The pixels (T, N, 2) of world points (T, N, 3)."""
        rays = self.to_camera(points) @ self.K.to(points).mT
        return rays[..., :2] / rays[..., 2:]

    def resized(self, size: Size) -> "Camera":
        """The camera of the picture scaled to cover `size` and cropped about its centre."""
        scale = max(new / old for new, old in zip(size, self.size, strict=True))
        left, top = ((scale * old - new) / 2 for new, old in zip(size, self.size, strict=True))
        crop = self.K.new_tensor([[scale, 0, -left], [0, scale, -top], [0, 0, 1]])
        return replace(self, K=crop @ self.K, size=size)

    def cropped(self, box: Box, size: Size | None = None) -> "Camera":
        """The camera of `box`, scaled to `size`. The box may reach outside the picture."""
        left, top, right, bottom = box
        size = size or (round(right - left), round(bottom - top))
        x, y = size[0] / (right - left), size[1] / (bottom - top)
        crop = self.K.new_tensor([[x, 0, -x * left], [0, y, -y * top], [0, 0, 1]])
        return replace(self, K=crop @ self.K, size=size)
