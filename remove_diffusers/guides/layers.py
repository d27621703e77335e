"""Drawing one shot from one camera: its background, its bare bodies, and all that moves in it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from remove_diffusers.background import Background, fuse
from remove_diffusers.background.surface import shrunk
from remove_diffusers.body import Body
from remove_diffusers.camera import Camera
from remove_diffusers.errors import InputError
from remove_diffusers.progress import Timings
from remove_diffusers.rendering import (
    BodyRenderer,
    ClothedBody,
    Rasterizer,
    depth_patch,
    render_together,
)
from remove_diffusers.scene import Shot
from remove_diffusers.scene.target_camera import joints_in_view
from remove_diffusers.video import Video

_SAMPLE_FRAMES, _SAMPLE_PIXELS_ACROSS = 16, 320
_FLESH = 0.2  # metres that a body may reach beyond its joints


@dataclass(frozen=True)
class RenderOptions:
    body: Body
    rasterizer: Rasterizer
    device: torch.device
    training: bool = False  # faces show each real frame's pixels


@dataclass(frozen=True, eq=False)
class Layers:
    """Some frames of a view, on the CPU."""

    mesh: Tensor  # (t, H, W, 3) uint8, black where empty
    depth: Tensor  # (t, H, W) float32, metres
    mask: Tensor  # (t, H, W) bool, where a body is drawn


@dataclass(frozen=True, eq=False)
class Clothed:
    """Some frames of a view, with clothes, hair and things."""

    depth: Tensor  # (t, H, W) float32, metres
    mask: Tensor  # (t, H, W) bool, where people are, also behind a thing


@dataclass(frozen=True, eq=False)
class DepthSample:
    """Enough of a shot's depth to know its range. Maps are small, (N, h, w)."""

    background: Tensor
    depth: Tensor
    people: tuple[float, float] | None  # the nearest and the farthest that anybody in view comes


class ShotRenderer:
    """Keeps the latest frames of each layer, so that guides drawn in step share the work."""

    def __init__(
        self, shot: Shot, footage: Video, camera: Camera, options: RenderOptions, timings: Timings
    ) -> None:
        self.shot, self.footage, self.camera = shot, footage, camera
        self.options, self.timings = options, timings
        self._latest: dict[str, tuple[slice, Any]] = {}

    def background(self, frames: slice) -> tuple[Tensor, Tensor]:
        return self._kept("draw_background", frames, self._draw_background)

    def layers(self, frames: slice) -> Layers:
        self.background(frames)
        return self._kept("draw_mesh", frames, self._draw_layers)

    def clothed(self, frames: slice) -> Clothed:
        if self.shot.things is None and not any(each.outlines for each in self.shot.people):
            return Clothed(self.layers(frames).depth, self.layers(frames).mask)
        behind, numbers = self.background(frames), torch.arange(frames.start, frames.stop)
        return self._kept(
            "draw_depth", frames, lambda _: self._dress(numbers, self.camera, *behind)
        )

    def people(self, frames: slice) -> Tensor:
        if self.shot.background is not None:
            return self.clothed(frames).mask
        numbers = torch.arange(frames.start, frames.stop)
        empty = torch.tensor(torch.inf).expand(len(numbers), *self.camera.size[::-1])
        return self._kept(
            "draw_people",
            frames,
            lambda _: self._dress(numbers, self.camera, empty, empty < 0).mask,
        )

    @cached_property
    def sample(self) -> DepthSample:
        count = len(self.camera)
        frames = torch.linspace(0, count - 1, min(count, _SAMPLE_FRAMES)).round().long()
        camera = self.camera.resized(shrunk(self.camera.size, _SAMPLE_PIXELS_ACROSS))
        with self.timings.step("depth_range"):
            draw = self._scenery.renderer(camera[frames], self.options.device)
            background, seen = draw(slice(None))
            drawn = self._dress(frames, camera, background, seen)
        depths = [drawn.depth[drawn.mask]]
        for person in self.shot.people:
            joints, in_view = joints_in_view(person.motion, self.camera)
            middle = joints[in_view][:, 2]
            depths += [(middle - _FLESH).maximum(middle / 2), middle + _FLESH]
        people = torch.cat(depths)
        span = (float(people.min()), float(people.max())) if len(people) else None
        return DepthSample(background.cpu(), drawn.depth, span)

    def _kept[Drawn](self, step: str, frames: slice, draw: Callable[[slice], Drawn]) -> Drawn:
        if self._latest.get(step, (None,))[0] != frames:
            self._latest.pop(step, None)
            with self.timings.step(step):
                self._latest[step] = frames, draw(frames)
        return self._latest[step][1]

    def _draw_layers(self, frames: slice) -> Layers:
        faces = self.footage[frames].tensor() if self.options.training else None
        mesh, bodies = render_together(self._bodies, frames.start, frames.stop, faces)
        depth, seen = self.background(frames)
        depth = depth.clone(memory_format=torch.contiguous_format)
        mask = fuse(mesh, bodies, depth, seen, self._scenery.tolerance)
        return Layers(mesh.cpu(), depth.cpu(), mask.cpu())

    def _dress(self, frames: Tensor, camera: Camera, background: Tensor, seen: Tensor) -> Clothed:
        """Hides people and things behind the `background` by the rule of `fuse`."""
        background = background.cpu()
        depths = background.clone(memory_format=torch.contiguous_format)
        masks = np.zeros(depths.shape, bool)
        people = zip(*(each.meshes(frames) for each in self._clothed), strict=True)
        motions, things = [each.motion for each in self.shot.people], self.shot.things
        pictures = zip(depths.numpy(), masks, background.numpy(), seen.cpu().numpy(), strict=True)
        limit = 1 - (self.shot.background.tolerance if self.shot.background else 0)
        for frame, bodies, (depth, mask, empty, wall) in zip(
            frames.tolist(), people, pictures, strict=True
        ):
            taken, view = np.zeros(depth.shape, bool), camera[frame : frame + 1]
            props = things.meshes(frame, motions) if things else []
            for index, mesh in enumerate([*props, *filter(None, bodies)]):
                place, patch = depth_patch(mesh, view)
                behind, occupied = depth[place], taken[place]
                unwalled = (patch > 0) & ~(wall[place] & (empty[place] < limit * patch))
                shows = unwalled & ~(occupied & (behind < patch))
                np.copyto(behind, patch, where=shows)
                occupied |= shows
                if index >= len(props):
                    mask[place] |= unwalled
        return Clothed(depths, torch.from_numpy(masks))

    @property
    def _scenery(self) -> Background:
        if self.shot.background is None:
            raise InputError("this scene was recovered without its background, so it has no depth")
        return self.shot.background

    @cached_property
    def _draw_background(self) -> Callable[[slice], tuple[Tensor, Tensor]]:
        return self._scenery.renderer(self.camera, self.options.device)

    @cached_property
    def _bodies(self) -> list[BodyRenderer]:
        body, rasterizer, device = self.options.body, self.options.rasterizer, self.options.device
        return [
            BodyRenderer(body, each.motion, self.camera, each.appearance, rasterizer, device)
            for each in self.shot.people
        ]

    @cached_property
    def _clothed(self) -> list[ClothedBody]:
        return [ClothedBody(self.options.body, p.motion, p.outlines) for p in self.shot.people]
