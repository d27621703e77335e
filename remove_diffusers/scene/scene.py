"""`Scene`: the people of a video and what is behind them, in one world."""

from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor

from remove_diffusers.background import Background, Plate
from remove_diffusers.motion import Motion
from remove_diffusers.rendering import Appearance
from remove_diffusers.series import retime


@dataclass(frozen=True, eq=False)
class Person:
    motion: Motion  # one pose for each frame of the video, with the video's camera
    appearance: Appearance
    face: Tensor | None = None  # (T, 68, 3) as `track_faces` gives it

    def resampled(self, fps: float, length: int) -> "Person":
        face = None if self.face is None else retime(self.face, self.motion.fps, fps, length)
        return replace(self, motion=self.motion.resampled(fps, length), face=face)


@dataclass(frozen=True, eq=False)
class Scene:
    people: list[Person]  # the subject first
    background: Background | None  # None if no guide asked for it
    plates: list[Plate]  # none where the background's depth was given
    report: dict[str, Any]

    @property
    def motion(self) -> Motion:
        """The subject's."""
        return self.people[0].motion

    def resampled(self, fps: float, length: int) -> "Scene":
        return replace(self, people=[person.resampled(fps, length) for person in self.people])
