"""Named camera paths. Each starts exactly at the source's first view, and eases in and out."""

import math
from dataclasses import dataclass

import roma
import torch
from torch import Tensor

from remove_diffusers.camera.pinhole import Camera

# name: (kind of move, direction)
_MOVES = {
    "still": ("still", 1),
    "orbit_left": ("orbit", -1),
    "orbit_right": ("orbit", 1),
    "dolly_in": ("dolly", 1),
    "dolly_out": ("dolly", -1),
    "truck_left": ("truck", -1),
    "truck_right": ("truck", 1),
    "crane_up": ("crane", 1),
    "crane_down": ("crane", -1),
    "pan_left": ("pan", 1),
    "pan_right": ("pan", -1),
    "tilt_up": ("tilt", 1),
    "tilt_down": ("tilt", -1),
    "zoom_in": ("zoom", 1),
    "zoom_out": ("zoom", -1),
    "follow": ("follow", 1),
}
PATH_NAMES = tuple(_MOVES)
FOLLOW = "+follow"

_FOLLOW_SMOOTHING = 0.4  # seconds; the camera should not bob with each step
_UP = torch.tensor([0.0, 1.0, 0.0])


@dataclass(frozen=True)
class NamedPath:
    """One of `PATH_NAMES`. `amount` is in degrees, metres or times, as suits the move.

    Without an amount, moves are sized by the view, so that the person stays in the picture. With
    `follows`, the whole move travels with the person.
    """

    name: str
    amount: float | None = None
    follows: bool = False

    def __str__(self) -> str:
        move = self.name if self.amount is None else f"{self.name}:{self.amount:g}"
        return move + FOLLOW * self.follows

    def camera(self, source: Camera, subject: Tensor, fps: float) -> Camera:
        """The path from `source`'s first view, about a person whose pelvis is `subject` (T, 3)."""
        kind, direction = _MOVES[self.name]
        count = len(subject)
        time = torch.linspace(0, 1, count)[:, None]
        eased = direction * time.square() * (3 - 2 * time)

        def progress(default: float | Tensor) -> Tensor:
            return eased * (default if self.amount is None else self.amount)

        def turning(axis: Tensor, default_degrees: float | Tensor) -> Tensor:
            return roma.rotvec_to_rotmat(axis * progress(default_degrees).deg2rad())

        path = _smoothed(subject, _FOLLOW_SMOOTHING * fps) * (1 - _UP)
        carried = (path - path[0]) * (self.follows or kind == "follow")
        subject = subject - carried

        start = source.world_to_camera[0]
        eye = start.inverse()[:3, 3]
        right = torch.nn.functional.normalize(start[0, :3] * (1 - _UP), dim=0)
        forward = _UP.cross(right, dim=0)
        to_subject = subject.median(dim=0).values - eye
        distance = to_subject.norm()
        half_view = torch.tensor(source.size) / 2 / source.K[0].diagonal()[:2]  # tangents

        K = source.K[:1].repeat(count, 1, 1)
        turn, travel = torch.eye(3).repeat(count, 1, 1), torch.zeros(count, 3)
        match kind:
            case "orbit":
                turn = turning(_UP, 30)
                travel = to_subject - turn @ to_subject
            case "dolly":
                travel = forward * progress(0.2 * (subject - eye).norm(dim=1).min())
            case "truck":
                travel = right * progress(0.4 * half_view[0] * distance)
            case "crane":
                headroom = 0.6 * eye[1].clamp(min=0) if direction < 0 else distance
                travel = _UP * progress(torch.minimum(0.3 * distance, headroom))
                pitch = torch.atan2(to_subject[1] - travel[:, 1:2], to_subject @ forward)
                turn = roma.rotvec_to_rotmat(right * (pitch - pitch[0]))
            case "pan":
                turn = turning(_UP, 0.45 * half_view[0].atan().rad2deg())
            case "tilt":
                turn = turning(right, 0.2 * half_view[1].atan().rad2deg())
            case "zoom":
                K[:, [0, 1], [0, 1]] *= (self.amount or 1.25) ** eased
            case "follow":
                carried *= self.amount or 1.0
        travel = travel + carried

        poses = start.repeat(count, 1, 1)
        poses[:, :3, :3] = start[:3, :3] @ turn.mT
        poses[:, :3, 3] += (
            start[:3, :3] @ eye - (poses[:, :3, :3] @ (eye + travel)[..., None])[..., 0]
        )
        return Camera(K, poses, source.size)


def _smoothed(path: Tensor, sigma: float) -> Tensor:
    """(T, 3) under a Gaussian of `sigma` frames. Mirrored padding gives zero speed at both ends."""
    reach = min(math.ceil(3 * sigma), len(path) - 1)
    weights = (-0.5 * (torch.arange(-reach, reach + 1) / sigma).square()).softmax(dim=0)
    padded = torch.nn.functional.pad(path.T[:, None], (reach, reach), mode="reflect")
    return torch.nn.functional.conv1d(padded, weights[None, None])[:, 0].T
