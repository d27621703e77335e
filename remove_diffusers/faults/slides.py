"""People who slide over the floor. In sound footage, a foot that bears weight stays where it is."""

from dataclasses import replace

import cv2
import numpy as np
import torch

from remove_diffusers.faults import settings
from remove_diffusers.faults.fault import LIMBS, Fault
from remove_diffusers.faults.pictures import grey, to_cut
from remove_diffusers.faults.steps import HIPS, Person, Step
from remove_diffusers.series import smooth, spans

_FEET = np.array([LIMBS["left leg"][2:], LIMBS["right leg"][2:]])  # ankle, heel and toe
# The points that are followed on each foot, as mixtures of those three.
_ON_FOOT = np.array([[2, 0, 0], [0, 2, 0], [0, 0, 2], [1, 0, 1], [0, 1, 1]]) / 2
# And on the floor: heights to the side of the outer foot, and below the lower one.
_ON_FLOOR = np.array([(x, y) for x in (0.1, 0.16, 0.22, 0.28) for y in (-0.06, -0.02, 0.02)])


class SlideFinder:
    """Give `update` each step in turn, then call `finish`."""

    def __init__(self, person: Person) -> None:
        self._person = person
        # Pixels that each foot moves over the floor, from the frame before; NaN where unknown.
        self._moves = np.full((len(person.points), 2, 2), np.nan, np.float32)
        self._floor = np.zeros((len(person.points), 2), np.float32)

    def update(self, step: Step) -> None:
        person, frame = self._person, step.frame - 1
        if step.is_cut or person.visibility[frame, _FEET[:, 0]].max() < 0.5:
            return
        feet = (_ON_FOOT @ person.points[frame, _FEET]).reshape(-1, 2)
        points = [feet]
        if not person.tracking.egomotion.still:
            offsets, bottom = person.heights[frame] * _ON_FLOOR, feet[:, 1].max()
            points += [np.add(offsets, (feet[:, 0].max(), bottom))]
            points += [np.add(offsets * (-1, 1), (feet[:, 0].min(), bottom))]
        side = len(step.fine[0])
        start = to_cut(np.concatenate(points), step.window, side)
        end, found, _ = cv2.calcOpticalFlowPyrLK(
            *map(grey, step.fine), start, None, winSize=(11, 11), maxLevel=2
        )
        moves = (end - start) * step.window.side / side
        if len(points) > 1:
            floor = moves[len(feet) :][found[len(feet) :, 0] > 0]
            if len(floor) < 4:
                return
            self._floor[step.frame] = np.median(floor, 0)
        on_feet = np.median(moves[: len(feet)].reshape(2, -1, 2), 1)
        self._moves[step.frame] = on_feet - self._floor[step.frame]

    def finish(self) -> list[Fault]:
        person, fps = self._person, self._person.fps
        moves = np.nan_to_num(self._moves)
        speeds = moves * fps / person.heights[:, None, None]  # heights a second
        # The foot that bears the weight is the one that moves least, above all up and down.
        unrest = _smooth(np.abs(speeds) @ (0.15, 1), 0.05 * fps)
        support = moves[np.arange(len(moves)), unrest.argmin(1)]
        speed = _smooth(support[:, 0] * fps / person.heights, 0.04 * fps)

        ways = [
            (a, b)
            for sign in (-1, 1)
            for a, b in spans(torch.from_numpy(sign * speed > settings.RESTING))
            if self._is_glide(support[a:b], a)
        ]
        ways.sort()
        faults = []
        while ways:
            start, stop = ways.pop(0)
            if ways and ways[0][0] - stop <= settings.SLIDE_PAUSE * fps:
                ends = (start, ways[0][1])
                both = self._there_and_back(support, speed, *ends)
                both = both or self._there_and_back(support, speed, *_level(support, *ends, stop))
                if both:
                    faults.append(both)
                    del ways[0]
                    continue
            if stop - start >= settings.LONE_SLIDE * fps:
                faults.append(person.doubt("skate", "feet", start, stop))
        return faults

    def _is_glide(self, moves: np.ndarray, start: int) -> bool:
        across, upright = np.abs(moves[:, 0].sum()), np.ptp(moves[:, 1].cumsum())
        far = across >= settings.SHORTEST_SLIDE * self._person.heights[start]
        long = len(moves) >= settings.SLIDE_TIMES[0] * self._person.fps
        return bool(far and long and upright < settings.SLIDE_SLOPE * across)

    def _there_and_back(
        self, support: np.ndarray, speed: np.ndarray, start: int, stop: int
    ) -> Fault | None:
        """A fault if the whole body leaves a place of rest and comes back, as no skater does."""
        person = self._person
        start, stop = max(1, start - 1), min(len(support), stop + 1)
        path = support[start:stop, 0].cumsum()
        travelled = np.abs(support[start:stop, 0]).cumsum()
        slide = path - path[-1] * travelled / travelled[-1]
        returns = abs(path[-1]) < settings.SLIDE_LEFT * np.abs(slide).max()

        hips = person.points[start:stop, HIPS, 0].mean(1) - self._floor[start:stop, 0].cumsum()
        hips -= np.linspace(hips[0], hips[-1], len(hips))
        carried = hips @ slide > settings.SLIDE_HIPS * slide @ slide
        # In a jump that opens or closes the legs, the feet go opposite ways.
        opposed = np.abs(support[start:stop, 0]) @ (self._moves[start:stop, :, 0].prod(1) < 0)
        together = opposed < 0.5 * travelled[-1]
        resting = (np.abs(speed) < settings.RESTING) & np.isfinite(self._moves[:, 0, 0])
        around = round(0.5 * person.fps)
        rests = max(
            resting[max(0, start - around) : start].sum(), resting[stop : stop + around].sum()
        )
        brief = stop - start <= 2 * settings.SLIDE_TIMES[1] * person.fps
        if returns and carried and together and rests >= 0.4 * around and brief:
            offsets = np.column_stack([slide, np.zeros_like(slide)])[:-1]
            return replace(person.fault("skate", "feet", start, stop - 1), slide=offsets)
        return None


def _level(support: np.ndarray, start: int, stop: int, turn: int) -> tuple[int, int]:
    """Without what the longer of two ways goes beyond the other, which may be a real step."""
    out, back = (np.abs(x.cumsum()) for x in (support[start:turn, 0][::-1], support[turn:stop, 0]))
    reach = min(out[-1], back[-1])
    return turn - 1 - int((out >= reach).argmax()), turn + 1 + int((back >= reach).argmax())


def _smooth(values: np.ndarray, frames: float) -> np.ndarray:
    return smooth(torch.from_numpy(values), frames).numpy()
