"""Each person's outline in each frame: parted from other people's, and mended where it broke."""

from dataclasses import replace
from typing import Protocol

import cv2
import numpy as np
import torch

from remove_diffusers.background.surface import shrunk
from remove_diffusers.body import Body
from remove_diffusers.camera import Size
from remove_diffusers.progress import track
from remove_diffusers.rendering import ClothedBody, Outlines, Things, depth_patch
from remove_diffusers.rendering.limbs import Limbs
from remove_diffusers.rendering.silhouettes import Silhouettes
from remove_diffusers.scene.broken_parts import suspect_pixels
from remove_diffusers.scene.people import Filmed
from remove_diffusers.series import spans

_PICTURE_ACROSS, _SIDE = 768, 160  # pixels
_SWAY = 0.03  # metres that clothes in a broken frame may lie outside those of the sound ones
_THICKEST_LIMB = 0.26  # metres across, in its clothes


class PersonMasks(Protocol):
    def __call__(self, frame: int, size: Size, person: int | None = None) -> torch.Tensor:
        """bool (H, W): the pixels of the person with this number, or of everyone."""


def find_outlines(
    people: list[Filmed], masks: PersonMasks, things: Things | None, body: Body
) -> list[Outlines]:
    motion = people[0].motion
    assert motion.camera is not None
    size = shrunk(motion.camera.size, _PICTURE_ACROSS)
    filmed, whole = ([list[Silhouettes]() for _ in people] for _ in range(2))
    for frame in track(range(len(motion)), "Finding outlines", len(motion)):
        here = [index for index, each in enumerate(people) if each.motion.present[frame]]
        seen = {index: masks(frame, size, people[index].number).numpy() for index in here}
        bodies = {index: Limbs.of(people[index].motion, frame).mask(size) for index in here}
        props = (
            [things.outlines.mask(n, size) for n in things.at(frame, motion.fps)] if things else []
        )
        for index in range(len(people)):
            own = hidden = np.zeros(size[::-1], bool)
            if index in seen:
                own = _own_part(index, seen, bodies)
                others = [mask for other, mask in seen.items() if other != index]
                hidden = np.logical_or.reduce([hidden, *others, *props]) & bodies[index]
            filmed[index].append(Silhouettes.of(own, _SIDE))
            covered = own.any() and hidden.any()
            whole[index].append(
                Silhouettes.of(own | hidden, _SIDE) if covered else filmed[index][-1]
            )
    return [
        _mended(
            Outlines(each.motion, Silhouettes.joined(a), Silhouettes.joined(b)),
            each.broken,
            body,
            size,
        )
        for each, a, b in zip(people, filmed, whole, strict=True)
    ]


def _own_part(
    person: int, seen: dict[int, np.ndarray], bodies: dict[int, np.ndarray]
) -> np.ndarray:
    """A person's mask, less what lies nearer to another body, and less specks far from theirs."""
    mask = seen[person]
    for other in seen.keys() - {person}:
        if (mask & (seen[other] | bodies[other])).any():
            own, theirs = (_distances(bodies[each]) for each in (person, other))
            mask = mask & ~((theirs < own) & (seen[other] | bodies[other]))
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    if not width:
        return mask
    place = np.s_[y : y + height, x : x + width]
    count, parts = cv2.connectedComponents(mask[place].view(np.uint8))
    if count > 2:
        attached = np.bincount(parts[bodies[person][place]], minlength=count) > 0
        mask = mask.copy()
        mask[place] &= attached[parts]
    return mask


def _distances(mask: np.ndarray) -> np.ndarray:
    return cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 3)


def _wider_than(mask: np.ndarray, width: float) -> np.ndarray:
    """The part of `mask` that discs of `width` pixels cover from inside."""
    cores = _distances(~mask) > width / 2
    return _distances(cores) <= width / 2 + 1 if cores.any() else cores


def _mended(outlines: Outlines, broken: torch.Tensor, body: Body, size: Size) -> Outlines:
    """Around its `broken` (T, 7) parts, a frame keeps only what the sound frames beside it, posed
    as it is, account for, and what is too wide to be a limb."""
    motion = outlines.motion
    assert motion.camera is not None
    sound = (
        motion.present & ~broken.any(dim=1) & torch.from_numpy(outlines.mended.squares[:, 2] > 0)
    )
    numbers = sound.nonzero()[:, 0]
    clothed = ClothedBody(body, motion, outlines if len(numbers) else None)
    camera = motion.camera.cropped((0, 0, *motion.camera.size), size)
    parts = [outlines.mended[frame] for frame in range(len(motion))]

    def silhouette(frame: int, worn: int | None) -> np.ndarray:
        (mesh,) = clothed.meshes(torch.tensor([frame]), worn)
        assert mesh is not None
        place, depth = depth_patch(mesh, camera[frame : frame + 1])
        mask = np.zeros(size[::-1], bool)
        mask[place] = depth > 0
        return mask

    for start, stop in spans(motion.present & ~sound):
        around = numbers[numbers < start][-1:].tolist() + numbers[numbers >= stop][:1].tolist()
        for frame in range(start, stop):
            carried = [silhouette(frame, worn) for worn in around or [None]]
            limbs = Limbs.of(motion, frame)
            metre = limbs.focal * size[0] / limbs.depths.mean()
            filmed = outlines.mended.mask(frame, size)
            likely = _distances(np.logical_or.reduce(carried)) <= _SWAY * metre
            if not (broken[frame, 0] and around):
                likely |= _wider_than(filmed, _THICKEST_LIMB * metre)
            mended = (filmed & likely) | np.logical_and.reduce(carried)
            if filmed.any():
                mended = np.where(
                    suspect_pixels(motion, frame, broken[frame], size), mended, filmed
                )
            parts[frame] = Silhouettes.of(mended, _SIDE)
    return replace(outlines, mended=Silhouettes.joined(parts))
