"""A recorded camera move, replayed from another starting view and over another duration."""

from dataclasses import dataclass

import roma
import torch
from torch import Tensor

from remove_diffusers.camera.pinhole import Camera


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Poses from a file, in OpenCV camera axes. Only their change since the first one is used."""

    name: str
    camera_to_world: Tensor  # (N, 4, 4) float64
    times: Tensor  # (N,) ascending, in any unit
    focals: Tensor  # (N,) in any unit
    # How far away the first pose's point of interest is, where lengths have no unit of their own.
    focus_distance: float | None = None
    amount: float = 1.0  # multiplies the travel

    def __str__(self) -> str:
        return self.name

    def camera(self, source: Camera, subject: Tensor, fps: float) -> Camera:
        """The whole move, from `source`'s first view, stretched over `subject`'s (T, 3) frames."""
        to_first = self.camera_to_world.inverse() @ self.camera_to_world[0]
        to_first[0] = torch.eye(4)
        metres = self.amount
        if self.focus_distance is not None:
            ahead = source[:1].to_camera(subject.median(dim=0).values[None, None])
            metres *= float(ahead.norm()) / self.focus_distance
        to_first[:, :3, 3] *= metres
        K = source.K[:1].repeat(len(to_first), 1, 1)
        K[:, [0, 1], [0, 1]] *= (self.focals / self.focals[0]).float()[:, None]
        recorded = Camera(K, to_first.float() @ source.world_to_camera[0], source.size)
        return stretched(recorded, len(subject), self.times)


def stretched(camera: Camera, count: int, times: Tensor | None = None) -> Camera:
    """`count` evenly timed frames from the first pose to the last; `times` (N,) are the poses'."""
    if len(camera) == 1:
        return camera[torch.zeros(count, dtype=torch.long)]
    times = torch.arange(len(camera)).double() if times is None else times - times[0]
    wanted = torch.linspace(0, times[-1], count, dtype=torch.float64)
    after = torch.searchsorted(times, wanted).clamp(1, len(times) - 1)
    before = after - 1
    blend = ((wanted - times[before]) / (times[after] - times[before])).float()[:, None, None]

    poses = camera.world_to_camera.inverse()  # so that the eye's position is what is interpolated
    turns = roma.rotmat_to_rotvec(poses[before, :3, :3].mT @ poses[after, :3, :3])
    blended = poses[before].lerp(poses[after], blend)
    blended[:, :3, :3] = poses[before, :3, :3] @ roma.rotvec_to_rotmat(turns * blend[:, 0])
    world_to_camera = blended.inverse()
    world_to_camera[0] = camera.world_to_camera[0]
    return Camera(camera.K[before].lerp(camera.K[after], blend), world_to_camera, camera.size)
