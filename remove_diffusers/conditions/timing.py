"""Which frames of a video are drawn, and at what rate."""

import math
from dataclasses import dataclass, replace

from remove_diffusers.errors import InputError
from remove_diffusers.motion import Motion
from remove_diffusers.video import Video, VideoSource, read_video
from remove_diffusers.video.limits import check_fps

_HIGHEST_RATE = 30.5  # frames a second, by default, for a motion on a picture


@dataclass(frozen=True)
class Timing:
    start: float = 0.0  # seconds
    frames: int | None = None
    fps: float | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.start < math.inf:
            raise InputError(f"The start must be 0 seconds or more, not {self.start}.")
        if self.frames is not None and self.frames < 1:
            raise InputError(f"The number of frames must be 1 or more, not {self.frames}.")
        if self.fps is not None:
            check_fps(self.fps)

    def of_motion(self, motion: Motion) -> Motion:
        return motion[self._first(len(motion), motion.fps, "the motion") :]

    def of_video(self, source: VideoSource, motion: Motion | None) -> Video:
        """One picture is held for `motion`, which has been through `of_motion`."""
        video = read_video(source, self.fps or (motion.fps if motion else None))
        if motion is not None and len(video) == 1:
            fps = self.fps or motion.fps / math.ceil(motion.fps / _HIGHEST_RATE)
            length = math.ceil(len(motion) * fps / motion.fps - 1e-6)
            return replace(video, fps=fps).resampled(length=min(length, self.frames or length))
        video = video[self._first(len(video), video.fps, video.name) :]
        return video.resampled(fps=self.fps)[: self.frames]

    def _first(self, length: int, fps: float, name: str) -> int:
        if (first := round(self.start * fps)) >= length:
            raise InputError(
                f"The start is {self.start:g} s, but {name} lasts {length / fps:.1f} s."
            )
        return first
