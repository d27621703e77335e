"""Breaks: steps in which part of a person changes in a way that no motion explains.

Optical flow also fails on real motion that is fast, but then the steps on each side are busy in the
same place. A break stands alone.
"""

from collections import deque
from dataclasses import dataclass

import cv2
import numpy as np

from remove_diffusers.faults import settings
from remove_diffusers.faults.pictures import grown, recut, touching
from remove_diffusers.faults.steps import Person, Step
from remove_diffusers.tracking.crops import Crop

_REACH = 3  # pixels around a busy place that it excuses, and around a person that is theirs
_SMALLEST = 8  # pixels


@dataclass(frozen=True, eq=False)
class Break:
    """From frame `frame` - 1 to `frame`. Pictures and maps are cuts of `window`."""

    frame: int
    window: Crop
    pictures: tuple[np.ndarray, np.ndarray]  # before and after
    masks: tuple[np.ndarray, np.ndarray]  # the person in each
    where: np.ndarray  # uint8, 1 on what changed
    area: float  # over the person's
    opening: float  # what is not excused of that, as the start of a fault
    closing: float  # and as the end of one

    @property
    def is_lone(self) -> bool:
        """Whether it is large, and calm on both sides."""
        return min(self.opening, self.closing) >= settings.LONE_BREAK

    @property
    def strength(self) -> float:
        return max(self.opening, self.closing)


class BreakFinder:
    """Give `update` each step in turn, then call `finish`."""

    def __init__(self, person: Person) -> None:
        self._person = person
        self._recent: deque[Step] = deque(maxlen=5)
        self._breaks: list[Break] = []

    def update(self, step: Step) -> None:
        if not step.repeat:
            self._recent.append(step)
            if len(self._recent) >= 3:
                self._judge(len(self._recent) - 3)

    def finish(self) -> list[Break]:
        for index in range(len(self._recent))[-2:]:
            self._judge(index)
        return self._breaks

    def _judge(self, index: int) -> None:
        step, steps = self._recent[index], list(self._recent)
        if step.is_cut or step.unexplained.sum() < _SMALLEST:
            return
        before, after = steps[max(0, index - 2) : index][::-1], steps[index + 1 : index + 3]
        # Nothing is known beyond the frames in which the person is followed.
        followed = self._person.followed
        if step.frame < 2 or not followed[step.frame - 2]:
            before = after
        if not followed[step.frame + 1 : step.frame + 2].any():
            after = before
        own = self._density(step.unexplained) + 1e-6
        busy, moved = zip(*(self._around(step, side) for side in (before, after)), strict=True)
        alone = step.unexplained * (1 - settings.CONTRAST * np.maximum(*busy) / own).clip(0)
        opening, closing = (
            step.unexplained * (1 - settings.ONE_SIDED_CONTRAST * side / own).clip(0)
            for side in moved
        )

        a, b = (self._person.mask(step.frame + i, step.window, settings.SIDE) for i in (-1, 0))
        area = max(np.count_nonzero(a), np.count_nonzero(b))
        person, changed = grown(a | b, _REACH), _solid(step.unexplained)
        either = np.maximum(opening, closing)
        calm = touching(_solid(np.maximum(alone, either)), person)
        where = touching(changed, calm if calm.any() else person)
        if not area or not where.any():
            return
        if calm.any():
            where = _purest(where, np.maximum(alone, settings.ONE_SIDED * either), step.unexplained)
        whole, both, opens, closes = (
            float((x * where).sum()) / area for x in (step.unexplained, alone, opening, closing)
        )
        # What is left of a change that is mostly excused counts for less again.
        opens, closes = (
            calm.any() * max(both**2, settings.ONE_SIDED * x**2) / (whole + 1e-9)
            for x in (opens, closes)
        )
        if whole >= settings.FAINT_BREAK:
            self._add(
                Break(step.frame, step.window, step.coarse, (a, b), where, whole, opens, closes)
            )

    def _add(self, found: Break) -> None:
        """A change that fast motion excuses is kept only near a lone break, which it may undo."""
        longest = settings.LONGEST_BREAK * self._person.fps
        clear = [each.frame for each in self._breaks if each.is_lone]
        self._breaks = [
            each
            for each in self._breaks
            if each.strength >= settings.FAINT_BREAK
            or any(abs(each.frame - frame) <= longest for frame in (found.frame, *clear))
        ] + [found]

    def _around(self, step: Step, others: list[Step]) -> np.ndarray:
        """(2, SIDE, SIDE): how busy the steps on one side are near each place, and how changed."""
        reach = settings.NEIGHBOURHOOD * self._person.fps
        most = np.zeros((*step.busy.shape, 2), np.float32)
        for other, weight in zip(others, (1, settings.SECOND), strict=False):
            if abs(other.frame - step.frame) <= reach:
                maps = recut(
                    cv2.merge(
                        [np.maximum(other.busy, settings.SLOW * other.changed), other.changed]
                    ),
                    other.window,
                    step.window,
                )
                most = np.maximum(most, weight * self._density(maps))
        return most.transpose(2, 0, 1)

    def _density(self, picture: np.ndarray) -> np.ndarray:
        """The mean over as far as a fast limb goes in one step."""
        reach = settings.FASTEST / self._person.fps * settings.SIDE / settings.WINDOW
        size = (2 * round(reach) + 1,) * 2
        return cv2.blur(cv2.blur(picture, size), size)


def _purest(blobs: np.ndarray, unexcused: np.ndarray, unexplained: np.ndarray) -> np.ndarray:
    """Without the blobs that are far more excused than the main one: sound limbs that move fast."""
    labels = cv2.connectedComponents(grown(blobs, 2))[1] * blobs
    left, whole = (
        np.bincount(labels.ravel(), (x * blobs).ravel()) for x in (unexcused, unexplained)
    )
    purity = left / (whole + 1e-9)
    return blobs & (purity >= settings.PURITY * purity[left.argmax()])[labels]


def _solid(weights: np.ndarray) -> np.ndarray:
    """uint8: the clear part of a map, without its specks and thin edges."""
    clear = (weights > 0.2).astype(np.uint8)
    return cv2.morphologyEx(clear, cv2.MORPH_OPEN, np.ones((2, 2), np.uint8))
