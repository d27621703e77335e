"""Patches of a frame that are neither people nor the background plate."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch

from remove_diffusers.background import PeopleMasks, Plate
from remove_diffusers.background.plate import homographies, warp
from remove_diffusers.background.surface import same_view, shrunk
from remove_diffusers.camera import Camera
from remove_diffusers.progress import track
from remove_diffusers.rendering.silhouettes import Silhouettes
from remove_diffusers.video import Video

_PICTURE_ACROSS, _SIDE = 480, 48  # pixels
_SAMPLED_FRAMES = 24
_CHANGE, _MOST_NOISE = 20, 48  # levels
_NOISE_MARGIN = 3  # times a place's usual change
_SHADOW = (0.25, 0.95)  # of the light that a shadow leaves
_SHADOW_TINT = 0.25  # between its channels, as a log ratio
_FEWEST_PIXELS = 24
_MOST_CHANGED = 0.15  # of a frame; with more, the plate does not fit it
_RESTLESS = 0.3  # share of changed pixels around a patch that is only part of a larger change
_SHARP = 0.6  # of a patch's contrast, across its outline
_SWAY, _EXPLAINED = 8, 0.4  # pixels; and the share of a patch's contrast that such a shift leaves
_SAME_COLOUR = 45  # levels
_THINNEST = 4  # pixels from the middle of a thing to its outline, for it to be known again
_SQUARE = np.ones((3, 3), np.uint8)
_DISC = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))


@dataclass(frozen=True, eq=False)
class Look:
    colour: np.ndarray  # (3,) RGB
    thickness: float  # pixels: the radius of the largest disc that fits in it

    def matches(self, picture: np.ndarray) -> np.ndarray:
        """uint8 (H, W): patches of this colour, with the marks on them filled in."""
        alike = cv2.inRange(picture, self.colour - _SAME_COLOUR, self.colour + _SAME_COLOUR)
        alike = cv2.morphologyEx(alike, cv2.MORPH_CLOSE, _SQUARE)
        outlines = cv2.findContours(alike, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        return cv2.drawContours(alike, outlines, -1, 255, cv2.FILLED)


@dataclass(frozen=True, eq=False)
class Sighting:
    """Places and lengths are in shares of the picture's width."""

    frame: int
    outline: Silhouettes
    centre: np.ndarray  # (2,)
    radius: float  # of a disc of its area
    rim: np.ndarray  # (N, 2) some places on its outline
    touching: bool  # a person's mask
    look: Look | None = None  # if its colour sets it apart from all around
    blends: bool = False  # it is only the end of a larger patch of its colour on a person

    @classmethod
    def of(
        cls, frame: int, mask: np.ndarray, touching: bool, look: Look | None = None
    ) -> "Sighting":
        """From uint8 `mask` (H, W), which is 1 on it."""
        width, moments = mask.shape[1], cv2.moments(mask, True)
        centre = np.array([moments["m10"], moments["m01"]], np.float32) / moments["m00"]
        rim = np.vstack(cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0])[:, 0]
        places = (
            (x.astype(np.float32) + 0.5) / width for x in (centre, rim[:: len(rim) // 16 + 1])
        )
        outline, radius = Silhouettes.of(mask.view(bool), _SIDE), (moments["m00"] / np.pi) ** 0.5
        return cls(frame, outline, next(places), radius / width, next(places), touching, look)


def small(video: Video) -> Video:
    return video.resampled(shrunk(video.size, _PICTURE_ACROSS))


def find_sightings(
    video: Video, camera: Camera, plates: list[Plate], people: PeopleMasks
) -> Iterator[Sighting]:
    """In order of frames. Shadows, soft light and whatever always stirs are left out."""
    size = (video := small(video)).size
    empty = _EmptyScene(plates, camera.resized(size))
    total, count = np.zeros((2, *size[::-1]), np.float32)
    sampled = slice(None, None, -(-len(video) // _SAMPLED_FRAMES))
    for index, frame in zip(range(len(video))[sampled], video[sampled], strict=True):
        clear = cv2.dilate(people(index, size).numpy().view(np.uint8), _DISC) == 0
        total += empty.compare(index, frame, clear)[1].clip(max=_MOST_NOISE) * clear
        count += clear
    noise = cv2.blur(total, (7, 7)) / cv2.blur(count, (7, 7)).clip(min=1)
    threshold = (_CHANGE + _NOISE_MARGIN * noise).astype(np.uint8)

    for index, frame in enumerate(track(video, "Finding things that move", len(video))):
        mask = people(index, size).numpy()
        plate, change = empty.compare(index, frame, ~mask)
        changed = (change > threshold) & ~mask
        if np.count_nonzero(changed) < _MOST_CHANGED * changed.size:
            yield from _patches(index, frame, plate, changed, mask)


class _EmptyScene:
    """The plates, as each frame's camera would see them."""

    def __init__(self, plates: list[Plate], camera: Camera) -> None:
        self._camera, self._plates = camera, []
        for plate in plates:
            scale = float(camera.K[0, 0, 0] / plate.camera.K[0, 0, 0])
            view = plate.camera.resized(
                shrunk(plate.camera.size, round(scale * max(plate.camera.size)))
            )
            picture = cv2.resize(plate.picture.numpy(), view.size, interpolation=cv2.INTER_AREA)
            self._plates.append((torch.from_numpy(picture)[None], view))
        eyes, theirs = (
            x.inverse()[:, :3, 2:].flatten(1)
            for x in (camera.world_to_camera, torch.cat([p.camera.world_to_camera for p in plates]))
        )
        self._nearest = torch.cdist(eyes, theirs).argmin(dim=1).tolist()

    def compare(
        self, index: int, frame: np.ndarray, clear: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The plate at the frame's exposure, and by how many levels (H, W) the frame differs."""
        (picture, view), camera = (
            self._plates[self._nearest[index]],
            self._camera[index : index + 1],
        )
        plate = picture[0].numpy()
        if not same_view(view, camera):
            turn = homographies(view, camera)
            plate = warp(picture, turn, camera, outside=0)[0].numpy()
            filmed = warp(torch.ones(picture.shape[:3], dtype=torch.uint8), turn, camera, 0)[0]
            plate = cv2.copyTo(plate, cv2.erode(filmed.numpy(), _DISC), frame.copy())
        if (some := clear[::8, ::8]).any():
            gains = np.median((frame[::8, ::8][some] + 4.0) / (plate[::8, ::8][some] + 4.0), axis=0)
            plate = cv2.transform(plate, np.diag(gains))
        # Against the range of its neighbours, a pixel that has only shifted a little is unchanged.
        above = cv2.subtract(frame, cv2.dilate(plate, _SQUARE))
        red, green, blue = cv2.split(cv2.max(above, cv2.subtract(cv2.erode(plate, _SQUARE), frame)))
        return plate, cv2.max(cv2.max(red, green), blue)


def _patches(
    index: int, frame: np.ndarray, plate: np.ndarray, changed: np.ndarray, people: np.ndarray
) -> Iterator[Sighting]:
    spots = np.flatnonzero(changed)
    ratios = np.log((frame.reshape(-1, 3)[spots] + 8.0) / (plate.reshape(-1, 3)[spots] + 8.0))
    light = np.exp(ratios.mean(axis=1))
    shadow = (light > _SHADOW[0]) & (light < _SHADOW[1]) & (np.ptp(ratios, axis=1) < _SHADOW_TINT)
    changed.ravel()[spots[shadow]] = False
    solid = cv2.morphologyEx(changed.view(np.uint8), cv2.MORPH_CLOSE, _SQUARE)
    solid = cv2.morphologyEx(solid, cv2.MORPH_OPEN, _DISC)

    for contour in cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]:
        if cv2.contourArea(contour) < _FEWEST_PIXELS:
            continue
        x, y, w, h = cv2.boundingRect(contour)
        place = np.s_[max(0, y - 8) : y + h + 8, max(0, x - 8) : x + w + 8]
        mask = cv2.drawContours(np.zeros_like(solid), [contour], 0, 1, cv2.FILLED)
        mask[place] &= ~people[place]
        patch = mask[place]
        near, around = (cv2.dilate(patch, _DISC, iterations=n) > 0 for n in (1, 3))
        ring = around & ~near & ~people[place]
        edge = (patch > cv2.erode(patch, _SQUARE)) & (
            cv2.dilate(people[place].view(np.uint8), _DISC) == 0
        )
        if np.count_nonzero(patch) < _FEWEST_PIXELS or not (ring.any() and edge.any()):
            continue
        # A thing has its outline in the frame. Where one has left, the outline is in the plate.
        now, before = (
            cv2.morphologyEx(picture[place], cv2.MORPH_GRADIENT, _DISC)[edge].max(axis=-1).mean()
            for picture in (frame, plate)
        )
        contrast = cv2.absdiff(frame[place], plate[place])[patch > 0].max(axis=-1).mean()
        if changed[place][ring].mean() < _RESTLESS and now > max(before, _SHARP * contrast):
            if _is_shifted_plate(frame[place], plate, patch, place):
                continue
            beside, look = near & people[place], _look(frame, mask, cv2.boundingRect(contour))
            sighting = Sighting.of(index, mask, bool(beside.any()), look)
            if sighting.touching and look is None:
                own, theirs = (np.median(frame[place][x], axis=0) for x in (patch > 0, beside))
                sighting = replace(sighting, blends=np.abs(own - theirs).max() < _SAME_COLOUR)
            yield sighting


def _is_shifted_plate(
    picture: np.ndarray, plate: np.ndarray, patch: np.ndarray, place: tuple[slice, slice]
) -> bool:
    """Whether the plate shows `patch` a little way off, as it does a leaf that sways or parallax.

    `picture` and `patch` are the frame and the patch's mask at `place`.
    """
    wider = plate[tuple(slice(max(0, x.start - _SWAY), x.stop + _SWAY) for x in place)]
    costs = cv2.matchTemplate(wider, picture, cv2.TM_SQDIFF, mask=patch)
    unshifted = (cv2.absdiff(picture, plate[place])[patch > 0].astype(float) ** 2).sum()
    return bool(costs.min() < _EXPLAINED**2 * unshifted)


def _look(frame: np.ndarray, mask: np.ndarray, box: Sequence[int]) -> Look | None:
    """That of the whole thing of which `mask` may be only the part outside a person."""
    x, y, w, h = box
    reach = max(w, h)
    place = np.s_[max(0, y - reach) : y + h + reach, max(0, x - reach) : x + w + reach]
    picture, patch = frame[place], mask[place] > 0
    look = Look(np.median(picture[patch], axis=0), 0)
    matches = cv2.morphologyEx(look.matches(picture), cv2.MORPH_OPEN, _DISC)
    parts = cv2.connectedComponents(matches)[1]
    label = np.bincount(parts[patch]).argmax()
    whole = parts == label
    if not label or whole[[0, -1]].any() or whole[:, [0, -1]].any():
        return None
    thickness = float(cv2.distanceTransform(whole.view(np.uint8), cv2.DIST_L2, 3).max())
    return Look(look.colour, thickness) if thickness >= _THINNEST else None
