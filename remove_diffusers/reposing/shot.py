"""One shot's re-posed frames, from its own camera or another."""

from collections.abc import Iterator
from functools import cached_property

from remove_diffusers.body import Body
from remove_diffusers.reposing.reposer import Frame, Reposer
from remove_diffusers.reposing.reprojection import Reprojector
from remove_diffusers.scene import Shot
from remove_diffusers.video import Video


class ShotReposer:
    """`video` is the footage that `shot` was recovered from."""

    def __init__(self, shot: Shot, video: Video, body: Body) -> None:
        self._shot, self._video, self._body = shot, video, body
        self._frames: Iterator[Frame] = iter(())
        self._next = -1

    @property
    def has_given_motion(self) -> bool:
        return any(person.filmed is not None for person in self._shot.people)

    def mended(self, frames: slice) -> Iterator[Frame]:
        """As they were filmed. Runs that follow on from each other share one decoder."""
        for number in range(frames.start, frames.stop):
            if number != self._next:
                self._frames = self._reposer.frames(slice(number, None))
            self._next = -1  # until the frame has come without an error
            frame, self._next = next(self._frames), number + 1
            yield frame

    @cached_property
    def reprojector(self) -> Reprojector:
        return Reprojector(self._shot, self._video, self._reposer, self._body)

    @cached_property
    def _reposer(self) -> Reposer:
        motions = {person.number: person.filmed_motion for person in self._shot.people}
        return Reposer(self._video, self._shot.faults, motions)
