"""Following one person through a video, and what optical flow explains from frame to frame."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch

from remove_diffusers.faults import settings
from remove_diffusers.faults.fault import LIMBS, Fault, Site
from remove_diffusers.faults.pictures import (
    cut,
    grey,
    grown,
    mismatch,
    significance,
    to_cut,
    warped,
)
from remove_diffusers.series import bridged, fill_gaps, smooth
from remove_diffusers.tracking import Tracking
from remove_diffusers.tracking.crops import Crop

HIPS = [LIMBS["left leg"][0], LIMBS["right leg"][0]]
SHOULDERS = [LIMBS["left arm"][0], LIMBS["right arm"][0]]
_TRUNKS_TALL = 2.9  # a person's height over the distance from their hips to their shoulders
_LIMB_RADIUS = 0.04  # heights


class Person:
    """Where one tracked person is in each frame, with the gaps filled."""

    def __init__(self, tracking: Tracking, index: int) -> None:
        track, self.fps = tracking.people[index], tracking.fps
        self.tracking, self.index = tracking, index
        points = fill_gaps(track.points, track.seen)
        low, high = points.aminmax(dim=1)
        trunk = (points[:, SHOULDERS].mean(1) - points[:, HIPS].mean(1)).norm(dim=-1)
        heights = (high - low).amax(1).maximum(_TRUNKS_TALL * trunk).clamp(min=16)
        boxes = smooth(torch.cat([(low + high) / 2, heights[:, None]], 1), 0.4 * self.fps)

        self.points: np.ndarray = points.numpy()  # (T, 33, 2) pixels
        self.visibility: np.ndarray = track.visibility.numpy()  # (T, 33)
        self.heat: np.ndarray = track.heat.numpy()  # (T, 33)
        self.seen: np.ndarray = track.seen.numpy()  # (T,)
        self.followed: np.ndarray = bridged(track.seen, self.fps).numpy()  # with short gaps
        self.centres: np.ndarray = boxes[:, :2].numpy()  # (T, 2) pixels
        self.heights: np.ndarray = boxes[:, 2].numpy()  # (T,) pixels

    def window(self, frame: int) -> Crop:
        x, y = self.centres[frame].tolist()
        return Crop(x, y, settings.WINDOW * float(self.heights[frame]))

    def mask(self, frame: int, window: Crop, side: int) -> np.ndarray:
        """(side, side) uint8, 1 on the person."""
        scale = min(1.0, 2 * side / window.side)
        width, height = (max(1, round(scale * n)) for n in self.tracking.size)
        mask = self.tracking.mask(frame, (width, height), self.index).numpy().view(np.uint8)
        window = Crop(scale * window.x, scale * window.y, scale * window.side)
        flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(mask, window.affine(side), (side, side), flags=flags)

    @property
    def clarity(self) -> np.ndarray:
        """(T,) from 0 to 1: how sure the tracker is of the limbs' joints that are in view."""
        joints = [joint for limb in LIMBS.values() for joint in limb[:3]]
        weights = self.visibility[:, joints] + 1e-6
        return np.average(self.heat[:, joints], axis=1, weights=weights)

    def is_clear(self, frame: int) -> bool:
        """Whether the tracker knows a body here. From legs alone, it makes one up."""
        confidence = self.heat[frame, SHOULDERS] * self.visibility[frame, SHOULDERS]
        return bool(confidence.max() >= settings.CLEAR_BODY)

    def limb_spots(self, part: str, start: int, stop: int) -> np.ndarray:
        """(n, 2) pixels that cover a limb as it was tracked in these frames."""
        frames = np.arange(max(0, start), min(stop, len(self.points)))
        joints = self.points[frames][:, LIMBS[part]] @ (1, 1j)
        along = joints[:, :-1, None] + np.diff(joints)[..., None] * np.linspace(0, 1, 24)
        around = _LIMB_RADIUS * self.heights[frames[0]] * np.outer((0.5, 1), 1j ** np.arange(4))
        spots = (along.reshape(-1, 1) + around.ravel()).ravel()
        return np.column_stack([spots.real, spots.imag])

    def fault(
        self, kind: str, part: str, start: int, stop: int, spots: np.ndarray | None = None
    ) -> Fault:
        """A sure fault that shows at pixels `spots` (n, 2), or anywhere on the person."""
        frames = np.arange(start - 1, stop + 1).clip(0, len(self.points) - 1)
        reach = 0.5 * settings.SITE * self.heights[frames, None]
        low, high = (self.centres[frames] - reach).min(0), (self.centres[frames] + reach).max(0)
        x, y = ((low + high) / 2).tolist()
        window, side = Crop(x, y, float(max(high - low))), settings.SITE_SIDE
        masks = np.stack([self.mask(frame, window, side) for frame in frames.tolist()])
        region = masks.max(0)
        if spots is not None:
            x, y = to_cut(spots, window, side).round().astype(int).clip(0, side - 1).T
            region = np.zeros_like(region)
            region[y, x] = 1
            region = grown(region, side / settings.SIDE)
        site = Site(window[:3], np.packbits(region, -1), np.packbits(masks, -1))
        return Fault(kind, part, self.index, start, stop, site)

    def doubt(self, kind: str, part: str, start: int, stop: int) -> Fault:
        return Fault(kind, part, self.index, start, stop)


@dataclass(frozen=True, eq=False)
class Step:
    """From frame `frame` - 1 to `frame`, both seen through `window`."""

    frame: int
    window: Crop
    fine: tuple[np.ndarray, np.ndarray]  # before and after, 2 * SIDE across
    coarse: tuple[np.ndarray, np.ndarray]  # SIDE across, as are the maps
    changed: np.ndarray  # from 0 to 1
    unexplained: np.ndarray  # from 0 to 1: what is in one frame and came from nowhere in the other
    busy: np.ndarray  # from 0 to 1: that, and what moves fast
    repeat: bool  # nothing changed
    is_cut: bool  # everything did


class Stepper:
    """Give `step` each frame's predecessor and the frame."""

    def __init__(self, person: Person) -> None:
        self._person = person
        self._last: Step | None = None
        self._flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._flow.setFinestScale(1)
        self._flow.setPatchStride(3)

    def step(self, frame: int, before: np.ndarray, after: np.ndarray) -> Step:
        window, last = self._person.window(frame), self._last
        drift = np.abs(np.subtract(window, last.window)).max() / window.side if last else 1
        if last and last.frame == frame - 1 and drift < settings.WINDOW_DRIFT:
            window, (fine_a, a) = last.window, (last.fine[1], last.coarse[1])
        else:
            fine_a, a = _cuts(before, window)
        fine_b, b = _cuts(after, window)

        fastest = settings.FAST * settings.SIDE / settings.WINDOW / self._person.fps
        unexplained, busy, changed = np.zeros((3, *a.shape[:2]), np.uint8)
        for one, other in ((a, b), (b, a)):
            still = mismatch(one, other)
            flow = self._flow.calc(grey(one), grey(other), None)
            left = cv2.min(still, mismatch(one, warped(other, flow)))
            fast = cv2.magnitude(*cv2.split(flow)) > fastest
            unexplained, changed = cv2.max(unexplained, left), cv2.max(changed, still)
            busy = cv2.max(busy, np.where(fast, still, left))

        (left, top), (right, bottom) = to_cut(
            np.array([(0, 0), after.shape[1::-1]]), window, len(a)
        )
        inside = np.zeros(a.shape[:2], np.float32)
        cv2.rectangle(
            inside, (round(left) + 1, round(top) + 1), (round(right) - 1, round(bottom) - 1), 1, -1
        )
        unexplained = significance(unexplained) * inside
        inner = np.s_[(edge := settings.SIDE // 8) : -edge, edge:-edge]
        border = (unexplained.sum() - unexplained[inner].sum()) / (0.4375 * unexplained.size)
        self._last = Step(
            frame,
            window,
            (fine_a, fine_b),
            (a, b),
            significance(changed) * inside,
            unexplained,
            significance(busy) * inside,
            repeat=bool(np.count_nonzero(changed > settings.NOISE) < 4),
            is_cut=border > settings.CUT,
        )
        return self._last


def _cuts(frame: np.ndarray, window: Crop) -> tuple[np.ndarray, np.ndarray]:
    fine = cut(frame, window, 2 * settings.SIDE)
    return fine, cv2.resize(fine, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
