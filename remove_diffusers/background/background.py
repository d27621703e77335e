"""The scene behind the person: drawn from any camera, and fused with the body."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from remove_diffusers.background.holes import fill_holes, under
from remove_diffusers.background.surface import Surface, same_view, shrunk
from remove_diffusers.camera import Camera

DRAWN_ACROSS = 640  # pixels; twice the surface's own points, so more would show nothing new


@dataclass(frozen=True, eq=False)
class Background:
    surface: Surface
    backdrop: Surface  # stands in for what was never filmed, and holds still as no filling would
    distance: float  # metres to the backdrop
    tolerance: float  # how far off its depth may be, as a share of it
    recording: tuple[Camera, Tensor] | None = None  # its true depth (T, H, W) from one camera

    @cached_property
    def floor(self) -> Tensor | None:
        return self.surface.floor()

    def renderer(
        self, camera: Camera, device: torch.device | str = "cpu"
    ) -> Callable[[slice], tuple[Tensor, Tensor]]:
        """`draw` for any stretch of `camera`'s frames. A still camera's view is drawn once."""
        recorded, truth = self.recording or (None, torch.empty(0))
        if recorded is not None and len(recorded) == len(camera) and same_view(recorded, camera):
            depth, seen = truth, torch.tensor(True)
        elif same_view(camera[:1], camera):
            depth, seen = self.draw(camera[:1], device)
        else:
            return lambda frames: self.draw(camera[frames], device)
        depth, seen = (each.expand(len(camera), *camera.size[::-1]) for each in (depth, seen))
        return lambda frames: (depth[frames].to(device), seen[frames].to(device))

    def draw(self, camera: Camera, device: torch.device | str = "cpu") -> tuple[Tensor, Tensor]:
        """Depth (T, H, W) in metres, and bool (T, H, W): where it was seen and not filled in."""
        size = shrunk(camera.size, DRAWN_ACROSS)
        scales = torch.tensor([*size, 1]) / torch.tensor([*camera.size, 1])
        small = Camera(camera.K * scales[:, None], camera.world_to_camera, size)
        drawn = self.surface.draw(small, device)
        seen = drawn > 0
        depth = fill_holes(under(drawn, self.backdrop.draw(small, device)), self.distance)
        if self.floor is not None:  # it carries on under and beyond all that hid it
            depth = under(drawn, depth.clamp_(max=_plane_depth(self.floor, small, device)))
        if size == camera.size:
            return depth, seen
        full = camera.size[::-1]
        seen = interpolate(seen[:, None].view(torch.uint8), full, mode="nearest-exact")
        return interpolate(depth[:, None], full, mode="bilinear")[:, 0], seen[:, 0].view(torch.bool)


def fuse(mesh: Tensor, body: Tensor, depth: Tensor, seen: Tensor, tolerance: float) -> Tensor:
    """Put the `body`'s depth into the scene's `depth`, and black out its hidden parts in `mesh`.

    The scene hides the body only where it was `seen`, and is nearer by more than `tolerance`.
    `mesh` is (T, H, W, 3) and the rest (T, H, W). Returns the mask of the body that shows.
    """
    pixels = body.view(-1).nonzero()[:, 0]
    body_depth = body.view(-1)[pixels]
    hidden = seen.take(pixels) & (depth.view(-1)[pixels] < (1 - tolerance) * body_depth)
    mesh.view(-1, 3)[pixels[hidden]] = 0
    showing = pixels[~hidden]
    depth.view(-1)[showing] = body_depth[~hidden]
    mask = torch.zeros_like(body, dtype=torch.bool)
    mask.view(-1)[showing] = True
    return mask


def _plane_depth(plane: Tensor, camera: Camera, device: torch.device | str) -> Tensor:
    """(T, H, W): the depth of a `plane` (4,) seen from above, and very far where it is not."""
    in_camera = plane @ camera.world_to_camera.inverse()
    height = in_camera[:, 3:]
    slopes = (in_camera[:, None, :3] @ camera.K.inverse())[:, 0] / -height.clamp(min=1e-3)
    per_x, per_y, at_origin = (slopes * (height > 0.05)).to(device).T[..., None, None]
    x, y = (torch.arange(length, device=device) + 0.5 for length in camera.size)
    return (per_x * x + (per_y * y[:, None] + at_origin)).clamp_(min=1e-6).reciprocal_()
