"""Points on the body, and whether the video shows the person or something else at each."""

from dataclasses import dataclass

import torch
from torch import Tensor

from remove_diffusers.background.filters import dilate
from remove_diffusers.background.plate import Plate
from remove_diffusers.body import Body
from remove_diffusers.camera import Camera
from remove_diffusers.motion import Motion

_POINTS = 4000
TOUCHING = 0.03  # metres above the floor
_SAME_COLOUR = 20  # levels


@dataclass(frozen=True, eq=False)
class BodyPoints:
    points: Tensor  # (T, V, 3) in the world
    shown: Tensor  # (T, V) bool: the person was seen there
    covered: Tensor  # (T, V) bool: something else was; neither holds where there is no telling

    @classmethod
    def unseen(cls, body: Body, motion: Motion) -> "BodyPoints":
        """Points spread evenly over the skin, in the frames where the person is present."""
        a, b, c = body.rest_vertices(motion)[body.faces].unbind(dim=1)
        area = (b - a).cross(c - a, dim=-1).norm(dim=-1).cumsum(dim=0)
        faces = torch.searchsorted(area, torch.arange(_POINTS) * area[-1] / _POINTS)
        points = body.vertices(motion)[motion.present][:, body.faces[faces, 0]]
        return cls(points, *torch.zeros(2, *points.shape[:2], dtype=torch.bool))

    def observed(self, frames: Tensor, masks: Tensor, camera: Camera, plate: Plate) -> "BodyPoints":
        """These points, looked up in `frames` (T, H, W, 3) and their people's `masks` (T, H, W)."""
        columns, rows, inside = locate(self.points, camera)
        plate_columns, plate_rows, _ = locate(self.points, plate.camera)
        shown, covered = torch.zeros_like(inside), torch.zeros_like(inside)
        for t, (frame, mask) in enumerate(zip(frames, masks, strict=True)):
            spots, on_plate = (rows[t], columns[t]), (plate_rows[t], plate_columns[t])
            if mask[spots][inside[t]].float().mean() > 0.05:  # or else it is not this body's mask
                # Masks spill onto whatever a person steps behind, but that still looks as it did.
                change = (frame[spots].float() - plate.picture[on_plate]).abs().amax(dim=-1)
                shown[t] = mask[spots] & ((change > _SAME_COLOUR) | ~plate.seen[on_plate])
                covered[t] = ~dilate(mask, max(camera.size) // 100)[spots]
        return BodyPoints(self.points, shown & inside, covered & inside)

    def __add__(self, other: "BodyPoints") -> "BodyPoints":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return BodyPoints(*map(torch.cat, pairs))

    @property
    def touching(self) -> Tensor:
        """(T, V) bool: on the floor."""
        return self.points[..., 1] < TOUCHING


def locate(points: Tensor, camera: Camera) -> tuple[Tensor, Tensor, Tensor]:
    """The columns and rows (T, V) nearest to world `points`, and which are in the picture.

    A camera of one frame serves for all.
    """
    camera = camera[torch.arange(len(points)) % len(camera)] if len(points) else camera[:0]
    pixels, size = camera.project(points).nan_to_num(), torch.tensor(camera.size)
    ahead = camera.to_camera(points)[..., 2] > 0.05
    columns, rows = pixels.clamp(min=0).minimum(size - 1).long().unbind(dim=-1)
    return columns, rows, ahead & ((pixels >= 0) & (pixels < size)).all(dim=-1)
