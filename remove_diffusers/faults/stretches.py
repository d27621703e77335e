"""Limbs that grow and shrink again, found by the colours along them.

The tracker's lengths are too noisy to go by, and it often keeps a stretched limb's usual length.
"""

import cv2
import numpy as np
import torch

from remove_diffusers.faults import settings
from remove_diffusers.faults.fault import LIMBS, Fault
from remove_diffusers.faults.pictures import to_cut
from remove_diffusers.faults.steps import Person, Step
from remove_diffusers.series import bridged, spans

_JOINTS = np.array([limb[:3] for limb in LIMBS.values()])
_SAMPLES = 96  # along each limb and on beyond its end, over one height
_COMPARED = np.linspace(0.25, 1.2, 32)  # places along a limb, in its lengths
_GROWTHS = np.arange(0.8, 1.62, 0.04)
_WORST, _UNSEEN = 40.0, 10.0  # levels of mismatch: the most that counts, and that of no sample


class StretchFinder:
    """Give `update` each step in turn, then call `finish`."""

    def __init__(self, person: Person) -> None:
        self._person = person
        joints = person.points[:, _JOINTS]  # (T, 4, 3, 2)
        self._bones = np.linalg.norm(np.diff(joints, axis=2), axis=-1) + 1e-3  # (T, 4, 2) pixels
        self._colours = np.full((len(joints), 4, _SAMPLES, 3), np.nan, np.float16)

    def update(self, step: Step) -> None:
        centres = self._along(step.frame, np.arange(_SAMPLES) / _SAMPLES)
        across = np.gradient(centres, axis=1)[..., ::-1] * (1, -1)
        places = centres[:, :, None] + across[:, :, None] * np.array([-1, 0, 1])[:, None]
        fine = step.fine[1]
        in_cut = to_cut(places, step.window, len(fine)).reshape(-1, 3, 2)
        colours = cv2.remap(fine, in_cut, None, cv2.INTER_LINEAR).mean(1).reshape(4, -1, 3)
        outside = ((centres < 0) | (centres >= self._person.tracking.size)).any(-1)
        outside |= (np.abs(centres - step.window[:2]) > 0.49 * step.window.side).any(-1)
        self._colours[step.frame] = np.where(outside[..., None], np.nan, colours)

    def _along(self, frame: int, heights: np.ndarray) -> np.ndarray:
        """(4, n, 2) pixels so far from each limb's root, along its bones and straight on."""
        root, middle, end = self._person.points[frame, _JOINTS].transpose(1, 0, 2)[:, :, None]
        upper, lower = self._bones[frame].T[:, :, None, None]
        far = heights[:, None] * self._person.heights[frame]
        inner, outer = (middle - root) * far / upper, (end - middle) * (far - upper) / lower
        return np.where(far < upper, root + inner, middle + outer)

    def finish(self) -> list[Fault]:
        faults: list[Fault] = []
        for seconds in settings.STRETCH_LAGS:
            lag = round(seconds * self._person.fps)
            found = [each for limb in range(4) for each in self._stretches(limb, lag)]
            for _, fault in sorted(found, key=lambda each: -each[0]):
                if not any(other.overlaps(fault.start, fault.stop) for other in faults):
                    faults.append(fault)
        return faults

    def _stretches(self, limb: int, lag: int) -> list[tuple[float, Fault]]:
        """Where a limb is longer than `lag` frames before and after, with the evidence for each."""
        person, count = self._person, len(self._colours)
        if count <= 2 * lag:
            return []
        frames = np.arange(lag, count - lag)
        before, after = frames - lag, frames + lag
        parts = np.array_split(frames, 1 + len(frames) // 256)
        matches = [np.hstack([self._match(limb, p, p + by) for p in parts]) for by in (-lag, lag)]
        growth, gain, length, _ = np.minimum(*matches)
        most_growth, _, _, mismatch = np.maximum(*matches)

        # A limb that turns out of a foreshortened view grows too, but not beyond its full length.
        lengths, usual = self._bones[:, limb].sum(-1), _usual(self._bones.sum(-1), person.fps)
        full = np.maximum(usual[:, limb], settings.OTHER_SIDE * usual[:, limb ^ 1])
        tracked = lengths[frames] / np.max([full[frames], lengths[before], lengths[after]], 0)
        direction = np.diff(person.points[:, _JOINTS[limb, ::2]], axis=1)[:, 0] @ (1, 1j)
        turn = np.abs(np.angle(direction[[before, after]] * direction[frames].conj(), deg=True))
        visible = person.visibility[:, _JOINTS[limb]].min(1)[[before, after]].min(0) >= 0.7
        comparable = visible & (turn.max(0) < settings.STRETCH_TURN)

        grown = (growth >= settings.STRETCH) & (length > settings.OVERLONG * full[frames])
        by_pixels = grown * gain / (settings.STRETCH_GAIN * mismatch)
        by_tracker = (tracked - 1) / (settings.TRACKED_STRETCH - 1)
        by_tracker *= (most_growth >= settings.STRETCH) & (mismatch < 0.5 * _WORST)
        evidence = np.hypot(by_pixels, by_tracker.clip(0)) * comparable  # 1 is just enough

        found = []
        for a, b in spans(bridged(torch.from_numpy(evidence > 0.3), 1)):
            if evidence[a:b].max() < 1 or b - a < max(2, round(settings.STRETCH_TIME * person.fps)):
                continue
            peak = round(np.average(frames[a:b], weights=evidence[a:b].clip(0)))
            half = min(lag, max(round(settings.STRETCH_LAGS[0] * person.fps), round(0.9 * (b - a))))
            start, stop = max(1, peak - half), min(count - 1, peak + half + 1)
            reach = np.linspace(0.2, 1.7, 64) * full[peak] / person.heights[peak]
            spots = np.concatenate([self._along(t, reach)[limb] for t in (start - 1, peak, stop)])
            fault = person.fault("stretch", list(LIMBS)[limb], start, stop, spots)
            found.append((float(evidence[a:b].sum()), fault))
        return found

    def _match(self, limb: int, frames: np.ndarray, others: np.ndarray) -> np.ndarray:
        """(4, n): the growth since `others` that best matches the colours, the share of their
        mismatch that it removes, the limb's length in pixels, and the levels of mismatch left."""
        length, heights = self._bones[others, limb].sum(-1), self._person.heights

        def colours(times: np.ndarray, growths: np.ndarray) -> np.ndarray:
            places = (_SAMPLES * length / heights[times])[:, None, None] * growths[:, None]
            samples = (places * _COMPARED).round().astype(int).clip(0, _SAMPLES - 1)
            return self._colours[times[:, None, None], limb, samples].astype(np.float32)

        errors = np.abs(colours(frames, _GROWTHS) - colours(others, np.ones(1))).mean(-1)
        errors = errors.clip(max=_WORST)
        costs = (np.nansum(errors, -1) + 4 * _UNSEEN) / (np.isfinite(errors).sum(-1) + 4)
        growth = _GROWTHS[costs.argmin(1)]
        gain = 1 - costs.min(1) / costs[:, _GROWTHS < 1.09].min(1)
        return np.stack([growth, gain, growth * length, costs.min(1)])


def _usual(lengths: np.ndarray, fps: float) -> np.ndarray:
    """(T, 4): each limb's length when it is not foreshortened, over the three seconds around."""
    reach = round(1.5 * fps)
    padded = np.pad(lengths, ((reach, reach), (0, 0)), mode="symmetric")
    windows = np.lib.stride_tricks.sliding_window_view(padded, 2 * reach + 1, axis=0)
    return np.quantile(windows, 0.7, axis=-1)
