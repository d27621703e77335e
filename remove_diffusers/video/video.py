"""`Video`: a lazy view of frames that can be cut, retimed and resized without decoding."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import TYPE_CHECKING, overload

import cv2
import numpy as np

from remove_diffusers.video.limits import MAX_IMAGE_PIXELS, check_fps, check_length, check_size
from remove_diffusers.video.origin import Origin

if TYPE_CHECKING:
    import torch

Size = tuple[int, int]


@dataclass(frozen=True, eq=False)
class Video:
    """Upright sRGB frames at a constant rate. Get one from `read_video`.

    Iterating gives uint8 (H, W, 3) arrays and holds only a few frames in memory. Each pass decodes
    again. A frame may be shared with its source or its repeats, so copy it before drawing on it.
    """

    name: str
    size: Size  # (width, height)
    fps: float
    # Yields the stored frames with the given numbers, which ascend without repeats.
    fetch: Callable[[np.ndarray], Iterator[np.ndarray]] = field(repr=False)
    # (T,) the stored frame that is displayed in each of this video's frames.
    shown: np.ndarray = field(repr=False)
    origin: Origin | None = field(default=None, repr=False)  # None for frames in memory or images

    def __post_init__(self) -> None:
        check_fps(self.fps)
        check_size(self.size, self.name, MAX_IMAGE_PIXELS)  # A photo can be a one-frame video.
        check_length(self.name, frames=len(self))

    def __len__(self) -> int:
        return len(self.shown)

    @property
    def duration(self) -> float:
        """Seconds."""
        return len(self) / self.fps

    @property
    def is_picture(self) -> bool:
        """Whether it holds one picture throughout."""
        return bool((self.shown == self.shown[0]).all())

    def __iter__(self) -> Iterator[np.ndarray]:
        numbers, repeats = np.unique(self.shown, return_counts=True)
        for frame, count in zip(self.fetch(numbers), repeats, strict=True):
            for _ in range(count):
                yield frame

    @overload
    def __getitem__(self, index: int) -> np.ndarray: ...
    @overload
    def __getitem__(self, index: slice) -> Video: ...
    def __getitem__(self, index: int | slice) -> np.ndarray | Video:
        """One frame, or a forward slice as a video. Files seek to the nearest keyframe."""
        if not isinstance(index, slice):
            return next(self.fetch(self.shown[[index]]))
        first, _, step = index.indices(len(self))
        origin = self.origin and replace(self.origin, start=self.origin.start + first / self.fps)
        return replace(self, shown=self.shown[index], fps=self.fps / step, origin=origin)

    def chunks(self, length: int) -> Iterator[torch.Tensor]:
        """uint8 (length, H, W, 3) tensors; the last may be shorter."""
        import torch

        frames = iter(self)
        for start in range(0, len(self), length):
            chunk = np.empty((min(length, len(self) - start), *self.size[::-1], 3), np.uint8)
            for slot, frame in enumerate(islice(frames, len(chunk))):
                chunk[slot] = frame
            yield torch.from_numpy(chunk)

    def tensor(self) -> torch.Tensor:
        """Every frame at once, uint8 (T, H, W, 3)."""
        return next(self.chunks(len(self)))

    def resampled(
        self, size: Size | None = None, fps: float | None = None, length: int | None = None
    ) -> Video:
        """The same footage at another size, rate or length. It plays at the same speed.

        `size` scales to cover and crops the centre. At a new `fps`, frame k is the one nearest to
        k / fps seconds. `length` cuts the end off, or holds the last frame.
        """
        fps = self.fps if fps is None else fps
        check_fps(fps)
        length = max(1, round(self.duration * fps)) if length is None else length
        check_length(self.name, frames=length)
        nearest = np.rint(np.arange(length) * self.fps / fps).astype(int).clip(max=len(self) - 1)
        retimed = replace(self, fps=fps, shown=self.shown[nearest])
        if size is None or tuple(size) == self.size:
            return retimed
        target = (size[0], size[1])
        check_size(target, "The new size")
        return replace(
            retimed,
            size=target,
            fetch=lambda numbers: (cover(frame, target) for frame in self.fetch(numbers)),
        )


def cover(frame: np.ndarray, size: Size) -> np.ndarray:
    """Scale an (H, W, ...) picture until it covers `size`, and crop its centre."""
    height, width = frame.shape[:2]
    scale = max(size[0] / width, size[1] / height)
    # Margins are whole pixels, so they are cut from the larger picture, where a pixel is finer.
    if scale < 1:
        kept = _trim(frame, (width - size[0] / scale) / 2, (height - size[1] / scale) / 2)
        return cv2.resize(kept, size, interpolation=cv2.INTER_AREA)
    left, top = round((width * scale - size[0]) / 2), round((height * scale - size[1]) / 2)
    grown = (size[0] + 2 * left, size[1] + 2 * top)
    return _trim(cv2.resize(frame, grown, interpolation=cv2.INTER_CUBIC), left, top).copy()


def _trim(frame: np.ndarray, left: float, top: float) -> np.ndarray:
    height, width = frame.shape[:2]
    return frame[round(top) : height - round(top), round(left) : width - round(left)]
