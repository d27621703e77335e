"""`View`: a scene seen from one camera, drawn a few frames at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from remove_diffusers import progress
from remove_diffusers.background.surface import same_view
from remove_diffusers.camera import Box, Camera
from remove_diffusers.guides.layers import Clothed, DepthSample, Layers, RenderOptions, ShotRenderer
from remove_diffusers.progress import Timings
from remove_diffusers.reposing import Scenery, ShotReposer
from remove_diffusers.scene import Scene, Shot, resolve_camera
from remove_diffusers.scene.framing import centre_window, cropped
from remove_diffusers.video import Video, read_video

_CHUNK_PIXELS, _CHUNK_FRAMES = 4_000_000, 16  # the most that is drawn at once


@dataclass(frozen=True, eq=False)
class _Part:
    """One shot's view, and where it lies in the whole."""

    view: "View"
    start: int
    place: tuple[slice, slice]  # rows and columns; the rest is black bars


@dataclass(frozen=True, eq=False)
class Reposed:
    """Some frames of the re-posed video."""

    frames: Tensor  # (t, H, W, 3) uint8
    mask: Tensor  # (t, H, W) bool, where a model should draw again


class View:
    """`camera` has a pose for each frame of `video`, which `scene` was recovered from.

    `windows` are the parts of the video that each shot keeps; by default, its centre.
    """

    def __init__(
        self,
        video: Video,
        scene: Scene,
        camera: Camera,
        options: RenderOptions,
        windows: list[Box] | None = None,
        timings: Timings | None = None,
    ) -> None:
        self.video, self.scene, self.camera, self.options = video, scene, camera, options
        self.timings = Timings() if timings is None else timings
        self.span = slice(0, len(camera))
        self._windows = windows or [centre_window(video.size, camera.size)] * len(scene.shots)
        self._parts: list[_Part] = []
        if len(scene.shots) > 1 or scene.shot.picture is not None:
            self._parts = list(map(self._part, scene.shots, self._windows))
        else:
            self._renderer = ShotRenderer(scene.shot, self.footage, camera, options, self.timings)
            self._reposer = ShotReposer(scene.shot, video, options.body)
            self._reposed: dict[tuple[int, int], Reposed] = {}  # the latest chunk

    def __len__(self) -> int:
        return self.span.stop - self.span.start

    def __getitem__(self, frames: slice) -> "View":
        """A view that draws only these frames. They keep their numbers, and their shot's range of
        depth; `camera`, `scene` and the videos stay whole."""
        kept = range(self.span.start, self.span.stop)[frames]
        if kept.step != 1 or not kept:
            raise IndexError(f"A view takes a run of one or more of its frames, not {frames}.")
        view = View.__new__(View)
        vars(view).update(vars(self), span=slice(kept.start, kept.stop))
        return view

    @cached_property
    def footage(self) -> Video:
        """The video at this view's size, cropped as the view is."""
        size, shots = self.camera.size, self.scene.shots
        centre = centre_window(self.video.size, size)
        parts = [
            cropped(self.video[shot.frames], None if window == centre else window).resampled(size)
            for shot, window in zip(shots, self._windows, strict=True)
        ]
        if len(parts) == 1:
            return parts[0]

        def fetch(numbers: np.ndarray) -> Iterator[np.ndarray]:
            for shot, part in zip(shots, parts, strict=True):
                own = numbers[(numbers >= shot.start) & (numbers < shot.frames.stop)] - shot.start
                yield from replace(part, shown=part.shown[own]) if len(own) else ()

        return replace(self.video, size=size, fetch=fetch, shown=np.arange(len(self.video)))

    def framed(self, picture: Video) -> Video:
        """A picture of the first shot, of any size, cropped and scaled as this view is."""
        size, window = self.camera.size, self._windows[0]
        if window == centre_window(self.video.size, size):
            return picture.resampled(size)
        left, top, right, _ = centre_window(picture.size, self.video.size)
        box = np.array(window) * (right - left) / self.video.size[0] + [left, top] * 2
        return cropped(picture, tuple(box)).resampled(size)

    @cached_property
    def source_camera(self) -> Camera:
        """The camera of `footage`."""
        camera, shots = resolve_camera(None, self.scene.motion), self.scene.shots
        parts = zip(shots, self._windows, strict=True)
        return Camera.joined([camera[s.frames].cropped(box, self.camera.size) for s, box in parts])

    @property
    def shots(self) -> list["View"]:
        """What guides draw: a view of each shot alone, without black bars, counted from 0."""
        return [part.view for part in self._shown_parts()] if self._parts else [self]

    def assembled(self, draw: Callable[["View"], Iterator[Tensor]]) -> Iterator[Tensor]:
        """What `draw` yields for each of `shots`. Bars are black, or in metres the farthest."""
        done = 0
        for part in self._shown_parts() or [_Part(self, 0, np.s_[:, :])]:
            for chunk in draw(part.view):
                if part.view.camera.size != self.camera.size:
                    bars = float(chunk.max()) if chunk.is_floating_point() else 0
                    shape = (len(chunk), *self.camera.size[::-1], *chunk.shape[3:])
                    picture, chunk = chunk, chunk.new_full(shape, bars)
                    chunk[:, *part.place] = picture
                progress.report("Drawing conditions", done := done + len(chunk), len(self))
                yield chunk

    # The rest is for a view of one shot.

    @property
    def chunks(self) -> Iterator[slice]:
        """The stretches of frames that guides draw, in order."""
        (width, height), start, stop = self.camera.size, self.span.start, self.span.stop
        length = min(max(2, _CHUNK_PIXELS // (width * height)), _CHUNK_FRAMES)
        return (slice(at, min(at + length, stop)) for at in range(start, stop, length))

    def background(self, frames: slice) -> tuple[Tensor, Tensor]:
        """Metres (t, H, W) without people, and where that was seen and not filled in. Read only."""
        return self._renderer.background(frames)

    def layers(self, frames: slice) -> Layers:
        """The paper's: bare bodies before the background."""
        return self._renderer.layers(frames)

    def clothed(self, frames: slice) -> Clothed:
        return self._renderer.clothed(frames)

    def people(self, frames: slice) -> Tensor:
        """The mask of `clothed`, which needs no background."""
        return self._renderer.people(frames)

    @property
    def is_as_filmed(self) -> bool:
        """Whether both the camera and the motion are the video's own."""
        return same_view(self.camera, self.source_camera) and not self._reposer.has_given_motion

    def reposed_chunk(self, frames: slice) -> Reposed:
        if (key := (frames.start, frames.stop)) not in self._reposed:
            self._reposed.clear()
            scenery = None
            if not same_view(self.camera, self.source_camera):
                scenery = [each.cpu().numpy() for each in self.background(frames)]
            with self.timings.step("draw_reposed"):
                pictures, masks = zip(*self._repose(frames, scenery), strict=True)
                stacked = (torch.from_numpy(np.stack(x)) for x in (pictures, masks))
                self._reposed[key] = Reposed(*stacked)
        return self._reposed[key]

    def _repose(
        self, frames: slice, scenery: list[np.ndarray] | None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for index, frame in enumerate(self._reposer.mended(frames)):
            if self.is_as_filmed:
                mask = frame.mask.view(np.uint8) * np.uint8(255)
                picture, mask = (self.framed(read_video([x]))[0] for x in (frame.after, mask))
                yield picture, mask[..., 0] > 0
            else:
                behind = Scenery(*(x[index] for x in scenery)) if scenery else None
                number = frames.start + index
                yield self._reposer.reprojector.draw(number, frame, self.camera, behind)

    @property
    def depth_sample(self) -> DepthSample:
        return self._renderer.sample

    def _part(self, shot: Shot, window: Box) -> _Part:
        size, (x, y, right, bottom) = self.camera.size, window
        picture = shot.picture or (0, 0, *self.video.size)
        corner, scale = (
            np.array([x, y] * 2),
            np.array([size[0] / (right - x), size[1] / (bottom - y)] * 2),
        )
        box = np.rint((picture - corner) * scale).clip(0, size * 2).astype(int)
        video = cropped(self.video[shot.frames], shot.picture)
        scene = Scene([replace(shot, start=0, picture=None)], video.size, self.scene.report)
        camera = self.camera[shot.frames].cropped(tuple(box.tolist()))
        kept = tuple((box / scale + corner - picture[:2] * 2).tolist())
        view = View(video, scene, camera, self.options, [kept], self.timings)
        return _Part(view, shot.start, np.s_[box[1] : box[3], box[0] : box[2]])

    def _shown_parts(self) -> list[_Part]:
        spans = (
            (p, max(0, self.span.start - p.start), self.span.stop - p.start) for p in self._parts
        )
        return [replace(p, view=p.view[a:b]) for p, a, b in spans if a < min(b, len(p.view))]
