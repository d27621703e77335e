"""`Scene`: the people of a video and what is behind them, in one world."""

from dataclasses import dataclass, replace
from typing import Any

from remove_diffusers.background import Background, Plate
from remove_diffusers.motion import Motion
from remove_diffusers.rendering import Appearance


@dataclass(frozen=True, eq=False)
class Person:
    motion: Motion  # one pose for each frame of the video, with the video's camera
    appearance: Appearance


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
        people = [replace(p, motion=p.motion.resampled(fps, length)) for p in self.people]
        return replace(self, people=people)
