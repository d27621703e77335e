"""`RecoveredClip`: all that is learnt from a video, ready to be drawn from any camera."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import torch
from torch import Tensor

from remove_diffusers import progress
from remove_diffusers.background import Background, Plate, fuse
from remove_diffusers.background.surface import same_view, shrunk
from remove_diffusers.body import Body
from remove_diffusers.camera import Camera, Size
from remove_diffusers.camera.moves import CameraSource, parse_camera
from remove_diffusers.conditions.result import Conditions
from remove_diffusers.errors import InputError
from remove_diffusers.motion import Motion
from remove_diffusers.progress import Timings
from remove_diffusers.rendering import Appearance, BodyRenderer, Rasterizer
from remove_diffusers.scene import resolve_camera
from remove_diffusers.video import Video
from remove_diffusers.video.limits import check_size

_CHUNK_PIXELS = 4_000_000
_LONGEST_CHUNK = 16
_RANGE_FRAMES, _RANGE_ACROSS = 32, 320


@dataclass(frozen=True, eq=False)
class RecoveredClip:
    """Get one from `ConditionBuilder.recover`. Drawing it runs no network."""

    video: Video
    motion: Motion  # one pose for each frame of the video, with the video's camera
    background: Background
    plates: list[Plate]  # none where the background's depth was given
    body: Body
    appearance: Appearance
    training: bool  # whether the face shows each real frame's pixels
    rasterizer: Rasterizer
    device: torch.device
    report: dict[str, Any]

    def aim(self, camera: CameraSource = None, size: Size | None = None) -> Camera:
        """The camera for each frame. `size` defaults to a given `Camera`'s, or else the video's."""
        target = resolve_camera(camera, self.motion)
        size = target.size if size is None else (size[0], size[1])
        check_size(size, "The size")
        target = target.resized(size)
        if self.training and not same_view(resolve_camera(None, self.motion).resized(size), target):
            raise InputError(
                "Training takes the face from the real frames, so it needs their camera."
            )
        return target

    def conditions(self, camera: CameraSource = None, size: Size | None = None) -> Conditions:
        """The whole clip at once; `chunks` holds only a few frames."""
        target, timings = self.aim(camera, size), Timings()
        shape = (len(target), *target.size[::-1])
        mesh = torch.empty((*shape, 3), dtype=torch.uint8)
        depth, mask = torch.empty(shape), torch.empty(shape, dtype=torch.bool)
        start = 0
        for chunk in self.chunks(target, timings=timings):
            frames = slice(start, start := start + len(chunk))
            mesh[frames], depth[frames], mask[frames] = chunk.mesh, chunk.depth, chunk.mask
        report = self.describe(camera, target.size, timings)
        return Conditions(mesh, depth, mask, self.motion, target, report)

    def chunks(
        self, camera: CameraSource = None, size: Size | None = None, timings: Timings | None = None
    ) -> Iterator[Conditions]:
        """The clip's conditions in order, a few frames at a time."""
        target, timings = self.aim(camera, size), Timings() if timings is None else timings
        width, height = target.size
        length = min(max(2, _CHUNK_PIXELS // (width * height)), _LONGEST_CHUNK)
        backgrounds = self.background.draw_chunks(target, length, self.device)
        renderer = BodyRenderer(
            self.body, self.motion, target, self.appearance, self.rasterizer, self.device
        )
        sources = (
            self.video.resampled(target.size).chunks(length) if self.training else repeat(None)
        )
        for start in range(0, len(target), length):
            frames = slice(start, min(start + length, len(target)))
            with timings.step("draw_mesh"):
                mesh, body = renderer.render(frames.start, frames.stop, next(sources))
            with timings.step("draw_depth"):
                depth, seen = next(backgrounds)
                mask = fuse(mesh, body, depth, seen, self.background.tolerance)
                drawn = mesh.cpu(), depth.cpu(), mask.cpu()
            yield Conditions(*drawn, self.motion[frames], target[frames])
            progress.report("Drawing conditions", frames.stop, len(target))

    def sample_depth(self, camera: Camera) -> Tensor:
        """Small depth maps of frames from all over the clip: enough to know its depth's range."""
        frames = torch.linspace(0, len(camera) - 1, min(len(camera), _RANGE_FRAMES)).round().long()
        small = camera[frames].resized(shrunk(camera.size, _RANGE_ACROSS))
        mesh, body = BodyRenderer(
            self.body, self.motion[frames], small, device=self.device
        ).render()
        depth, seen = self.background.draw(small, self.device)
        fuse(mesh, body, depth, seen, self.background.tolerance)
        return depth

    def describe(self, camera: CameraSource, size: Size, timings: Timings) -> dict[str, Any]:
        """The report of this clip once it is drawn from `camera`, in `timings`."""
        move = parse_camera(camera)
        name = "source" if move is None else "given" if isinstance(move, Camera) else str(move)
        drawn = {"frames": len(self.motion), "fps": self.motion.fps, "size": list(size)}
        seconds = self.report["seconds"] | timings
        return drawn | {"camera": name} | self.report | {"seconds": seconds}
