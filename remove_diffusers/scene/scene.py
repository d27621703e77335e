"""`Scene`: a video's shots, each with its people, its things and what is behind them."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from remove_diffusers.background import Background, Plate
from remove_diffusers.camera import Box, Camera, Size
from remove_diffusers.faults import Fault, retimed
from remove_diffusers.motion import Motion
from remove_diffusers.rendering import Appearance, Outlines, Things
from remove_diffusers.series import retime


@dataclass(frozen=True, eq=False)
class AsFilmed:
    """What the footage shows of a person who has been given a motion."""

    motion: Motion
    sound: Tensor  # (n,) the seconds of the frames whose pixels may be worn

    @classmethod
    def of(cls, motion: Motion, sound: Tensor) -> "AsFilmed":
        """From bool `sound` (T,). If no frame is, the first one stands."""
        return cls(motion, sound.nonzero()[:, 0] / motion.fps if sound.any() else torch.zeros(1))

    def worn(self, frame: int, fps: float) -> int:
        """The sound frame nearest to `frame`, both at `fps`."""
        return round(fps * float(self.sound[(self.sound - frame / fps).abs().argmin()]))


@dataclass(frozen=True, eq=False)
class Person:
    motion: Motion  # one pose for each frame of the shot, with the shot's camera
    appearance: Appearance
    face: Tensor | None = None  # (T, 68, 3) as `track_faces` gives it
    number: int = 0  # within the shot, from the largest
    outlines: Outlines | None = None  # None for a bare body
    filmed: AsFilmed | None = None  # None if the footage shows `motion`

    @property
    def filmed_motion(self) -> Motion:
        """At the rate and length of `motion`."""
        motion = self.motion
        return self.filmed.motion.resampled(motion.fps, len(motion)) if self.filmed else motion

    def resampled(self, fps: float, length: int) -> "Person":
        face = None if self.face is None else retime(self.face, self.motion.fps, fps, length)
        return replace(self, motion=self.motion.resampled(fps, length), face=face)


@dataclass(frozen=True, eq=False)
class Shot:
    """One world. Its frames count from `start`, and its pixels from the corner of `picture`."""

    people: list[Person]  # the subject first; never present if the shot shows nobody
    background: Background | None = None  # None if no guide asked for it
    plates: list[Plate] = field(default_factory=list)
    things: Things | None = None
    start: int = 0
    picture: Box | None = None  # the part of the video between black bars
    faults: list[Fault] = field(default_factory=list)  # of the footage

    @property
    def frames(self) -> slice:
        return slice(self.start, self.start + len(self.people[0].motion))

    def in_video(self, motion: Motion, size: Size) -> Motion:
        """One of this shot's motions, with the camera of the whole video of `size`, bars too."""
        if self.picture is None or motion.camera is None:
            return motion
        left, top = self.picture[:2]
        whole = (-left, -top, size[0] - left, size[1] - top)
        return replace(motion, camera=motion.camera.cropped(whole))


@dataclass(frozen=True, eq=False)
class Scene:
    shots: list[Shot]
    size: Size  # the video's
    report: dict[str, Any]

    @cached_property
    def motion(self) -> Motion:
        """The subject's. Across cuts it is each shot's subject in turn, on their mean skeleton."""
        parts = [shot.in_video(shot.people[0].motion, self.size) for shot in self.shots]
        if len(parts) == 1:
            return parts[0]
        seen = [part for part in parts if part.present.any()] or parts
        frames = ("rotations", "root", "present")
        joined: dict[str, Any] = {n: torch.cat([getattr(p, n) for p in parts]) for n in frames}
        for name in ("offsets", "shape"):
            joined[name] = torch.stack([getattr(part, name) for part in seen]).mean(dim=0)
        camera = Camera.joined([part.camera for part in parts if part.camera])
        return replace(seen[0], camera=camera, **joined)

    def motion_of(self, shot: Shot, person: Person) -> Motion:
        """A person's motion over the whole video. They are present only in their own shot."""
        if len(self.shots) == 1:
            return (
                self.motion if person is shot.people[0] else shot.in_video(person.motion, self.size)
            )
        frames = torch.arange(len(self.motion)) - shot.start
        held = frames.clamp(0, len(person.motion) - 1)
        motion = person.motion[held]
        return replace(motion, present=motion.present & (held == frames), camera=self.motion.camera)

    @property
    def cast(self) -> list[tuple[Shot, Person]]:
        """Everyone who appears, shot by shot."""
        everyone = ((shot, person) for shot in self.shots for person in shot.people)
        return [(shot, person) for shot, person in everyone if person.motion.present.any()]

    def label(self, shot: Shot, person: Person) -> str:
        """What tells a person from the rest of the cast in file names: "1", or "1_shot0"."""
        return f"{person.number}" + f"_shot{self.shots.index(shot)}" * (len(self.shots) > 1)

    @property
    def shot(self) -> Shot:
        """The only one, as in every scene that a guide is given."""
        (shot,) = self.shots
        return shot

    @property
    def people(self) -> list[Person]:
        return self.shot.people

    @property
    def background(self) -> Background | None:
        return self.shot.background

    @property
    def plates(self) -> list[Plate]:
        return [plate for shot in self.shots for plate in shot.plates]

    def resampled(self, fps: float, length: int) -> "Scene":
        """Cuts fall where `Video.resampled` puts them."""
        shown = np.rint(np.arange(length) * self.motion.fps / fps)
        starts = np.searchsorted(shown, [shot.start for shot in self.shots]).tolist()
        stops = [*starts[1:], length]
        shots = [
            replace(
                shot,
                start=a,
                people=[each.resampled(fps, b - a) for each in shot.people],
                faults=retimed(shot.faults, shown[a:b].clip(max=shot.frames.stop - 1) - shot.start),
            )
            for shot, a, b in zip(self.shots, starts, stops, strict=True)
            if b > a
        ]
        listed = [
            x | {"start_frame": a}
            for x, a, b in zip(self.report["shots"], starts, stops, strict=True)
            if b > a
        ]
        return Scene(shots, self.size, self.report | {"shots": listed})
