"""`View`: a scene seen from one camera, drawn a few frames at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from remove_diffusers import progress
from remove_diffusers.background import fuse
from remove_diffusers.background.surface import shrunk
from remove_diffusers.body import Body
from remove_diffusers.camera import Camera
from remove_diffusers.errors import InputError
from remove_diffusers.progress import Timings
from remove_diffusers.rendering import BodyRenderer, Rasterizer, render_mesh
from remove_diffusers.scene import Scene
from remove_diffusers.video import Video

_CHUNK_PIXELS, _CHUNK_FRAMES = 4_000_000, 16  # the most that is drawn at once
_SAMPLE_FRAMES, _SAMPLE_PIXELS_ACROSS = 32, 320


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


class View:
    """`camera` has a pose for each frame of `video`, which `scene` was recovered from."""

    def __init__(self, video: Video, scene: Scene, camera: Camera, options: RenderOptions) -> None:
        self.video, self.scene, self.camera, self.options = video, scene, camera, options
        self.timings = Timings()
        self._latest: tuple[slice, Layers] | None = None

    def __len__(self) -> int:
        return len(self.camera)

    @property
    def chunks(self) -> Iterator[slice]:
        """The stretches of frames that guides draw, in order."""
        width, height = self.camera.size
        length = min(max(2, _CHUNK_PIXELS // (width * height)), _CHUNK_FRAMES)
        return (slice(at, min(at + length, len(self))) for at in range(0, len(self), length))

    def layers(self, frames: slice) -> Layers:
        """The latest are kept, so that guides which are drawn in step share the work."""
        if self._latest is None or self._latest[0] != frames:
            self._latest = frames, self._draw(frames)
            progress.report("Drawing conditions", frames.stop, len(self))
        return self._latest[1]

    @cached_property
    def sampled_depth(self) -> Tensor:
        """Small depth maps (N, h, w) from all over the clip: enough to know its range."""
        frames = torch.linspace(0, len(self) - 1, min(len(self), _SAMPLE_FRAMES)).round().long()
        camera = self.camera[frames].resized(shrunk(self.camera.size, _SAMPLE_PIXELS_ACROSS))
        people = [replace(each, motion=each.motion[frames]) for each in self.scene.people]
        options = replace(self.options, rasterizer=render_mesh, training=False)
        small = View(self.video, replace(self.scene, people=people), camera, options)
        with self.timings.step("depth_range"):
            return small._draw(slice(0, len(frames))).depth

    def _draw(self, frames: slice) -> Layers:
        if self.scene.background is None:
            raise InputError("this scene was recovered without its background, so it has no depth")
        with self.timings.step("draw_mesh"):
            real = self.options.training and self.video[frames].resampled(self.camera.size)
            faces = real.tensor() if real else None
            drawn = (renderer.render(frames.start, frames.stop, faces) for renderer in self._bodies)
            mesh, bodies = next(drawn)
            for other_mesh, other in drawn:
                nearer = (other > 0) & ((bodies == 0) | (other < bodies))
                mesh[nearer], bodies[nearer] = other_mesh[nearer], other[nearer]
        with self.timings.step("draw_depth"):
            depth, seen = self._background(frames)
            mask = fuse(mesh, bodies, depth, seen, self.scene.background.tolerance)
            return Layers(mesh.cpu(), depth.cpu(), mask.cpu())

    @cached_property
    def _bodies(self) -> list[BodyRenderer]:
        body, rasterizer, device = self.options.body, self.options.rasterizer, self.options.device
        return [
            BodyRenderer(body, each.motion, self.camera, each.appearance, rasterizer, device)
            for each in self.scene.people
        ]

    @cached_property
    def _background(self) -> Callable[[slice], tuple[Tensor, Tensor]]:
        assert self.scene.background is not None
        return self.scene.background.renderer(self.camera, self.options.device)
