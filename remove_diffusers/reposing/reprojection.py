"""The whole picture from another camera, or with another motion, out of the pixels that were seen.

People and things are their clothed meshes, painted from the footage. The background comes from the
frame itself, and from the plates where somebody hid it.
"""

from functools import cached_property, lru_cache
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from remove_diffusers.background import Plate, make_plates
from remove_diffusers.background.background import DRAWN_ACROSS
from remove_diffusers.background.surface import shrunk
from remove_diffusers.body import Body
from remove_diffusers.camera import Camera, Size
from remove_diffusers.faults.pictures import grown
from remove_diffusers.rendering import ClothedBody
from remove_diffusers.rendering.clothes import Mesh
from remove_diffusers.rendering.limbs import Limbs
from remove_diffusers.reposing import settings
from remove_diffusers.reposing.painting import Paint, painted
from remove_diffusers.reposing.reposer import Frame, Reposer
from remove_diffusers.scene import Person, Shot
from remove_diffusers.video import Video


class Scenery(NamedTuple):
    """The background of one frame, from the camera that is drawn."""

    depth: np.ndarray  # (H, W) metres
    seen: np.ndarray  # (H, W) bool


class _Source(NamedTuple):
    """A mended frame, at no more than the detail that is drawn."""

    picture: np.ndarray
    broken: np.ndarray  # uint8, 1 under the redraw mask
    camera: Camera


class Reprojector:
    def __init__(self, shot: Shot, video: Video, reposer: Reposer, body: Body) -> None:
        self._shot, self._video, self._reposer, self._body = shot, video, reposer, body
        self._filmed = [person.filmed_motion for person in shot.people]
        assert self._filmed[0].camera is not None
        self._camera = self._filmed[0].camera
        self._worn = lru_cache(maxsize=len(shot.people))(self._paint_from_another_frame)
        self._bodies = [
            [ClothedBody(body, motion, person.outlines) for motion in (person.motion, filmed)]
            for person, filmed in zip(shot.people, self._filmed, strict=True)
        ]

    def draw(
        self, number: int, frame: Frame, camera: Camera, scenery: Scenery | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Frame `number` from the target `camera`, (H, W, 3) uint8, and its holes, (H, W) bool.

        Without `scenery`, the camera must stand where the video's did.
        """
        detail = float(camera.K[0, 0, 0] / self._camera.K[0, 0, 0])
        size = shrunk(self._video.size, round(detail * max(self._video.size)))
        source, view = self._source(number, frame, size), camera[number : number + 1]
        if scenery is None:
            shape = camera.size[::-1]
            scenery = Scenery(np.full(shape, settings.FAR, np.float32), np.ones(shape, bool))
        picture, holes = self._background(number, source, view, scenery)

        tolerance = self._shot.background.tolerance if self._shot.background else 0
        nearest = np.where(scenery.seen, scenery.depth / (1 - tolerance), np.inf)
        for mesh, paint in self._meshes(number, source):
            place, colours, depth, seen = painted(mesh, paint, view)
            shows = (depth > 0) & (depth < nearest[place])
            np.copyto(picture[place], colours, where=shows[..., None])
            np.copyto(holes[place], ~seen, where=shows)
            np.copyto(nearest[place], depth, where=shows)
        return picture, grown(holes.view(np.uint8), settings.HOLE_MARGIN * max(camera.size)) > 0

    def _source(self, number: int, frame: Frame, size: Size) -> _Source:
        picture, broken = (
            cv2.resize(x, size, interpolation=cv2.INTER_AREA)
            for x in (frame.after, frame.mask.view(np.uint8))
        )
        camera = self._camera[number : number + 1].cropped((0, 0, *self._video.size), size)
        return _Source(picture, broken, camera)

    def _meshes(self, number: int, source: _Source) -> list[tuple[Mesh, Paint]]:
        meshes: list[tuple[Mesh, Paint]] = []
        for index, person in enumerate(self._shot.people):
            if not person.motion.present[number]:
                continue
            worn = person.filmed.worn(number, person.motion.fps) if person.filmed else number
            worn = min(worn, len(self._video) - 1)
            (mesh,) = self._bodies[index][0].meshes(
                torch.tensor([number]), self._outline(person, worn)
            )
            if worn == number:
                paint = self._paint(index, number, source, None if person.filmed else mesh)
            else:
                paint = self._worn(index, worn, source.camera.size)
            meshes += [(mesh, paint)] if mesh and paint else []
        if things := self._shot.things:
            motions = [person.motion for person in self._shot.people]
            for sighting, now, then in zip(
                things.at(number, motions[0].fps),
                things.meshes(number, motions),
                things.meshes(number, self._filmed),
                strict=True,
            ):
                mask = things.outlines.mask(sighting, source.camera.size)
                paint = Paint.of(then, *source, mask)
                meshes += [(now, paint)] if paint else []
        return meshes

    def _outline(self, person: Person, frame: int) -> int | None:
        """The outline that a given motion wears along with the pixels of `frame`."""
        if person.filmed is None or person.outlines is None:
            return None
        filmed = person.outlines.motion
        return min(round(frame * filmed.fps / person.motion.fps), len(filmed) - 1)

    def _paint(
        self, index: int, number: int, source: _Source, mesh: Mesh | None = None
    ) -> Paint | None:
        """A person's look in a frame. `mesh` is theirs as filmed, if that is at hand."""
        worn = self._outline(self._shot.people[index], number)
        mesh = mesh or self._bodies[index][1].meshes(torch.tensor([number]), worn)[0]
        return mesh and Paint.of(mesh, *source, self._mask(index, number, source.camera.size))

    def _paint_from_another_frame(self, index: int, number: int, size: Size) -> Paint | None:
        (frame,) = self._reposer.frames(slice(number, number + 1))
        return self._paint(index, number, self._source(number, frame, size))

    def _mask(self, index: int, number: int, size: Size) -> np.ndarray:
        """bool (H, W): where a person is in the mended frame."""
        person, filmed = self._shot.people[index], self._filmed[index]
        if not filmed.present[number]:
            return np.zeros(size[::-1], bool)
        if person.outlines is None:
            return Limbs.of(filmed, number).mask(size)
        outlines = person.outlines
        frame = min(round(number * outlines.motion.fps / filmed.fps), len(outlines.motion) - 1)
        return outlines.mended.mask(frame, size)

    def _covered(self, number: int, size: Size) -> Tensor:
        """bool (H, W): where people or things are, or were before the frame was mended."""
        covered, things = np.zeros(size[::-1], bool), self._shot.things
        for index, (person, filmed) in enumerate(zip(self._shot.people, self._filmed, strict=True)):
            covered |= self._mask(index, number, size)
            if person.outlines:
                frame = round(number * person.outlines.motion.fps / filmed.fps)
                covered |= person.outlines.mask(frame, size).numpy()
        for sighting in things.at(number, self._filmed[0].fps) if things else ():
            assert things is not None
            covered |= things.outlines.mask(sighting, size)
        return torch.from_numpy(covered)

    @cached_property
    def _plates(self) -> list[Plate]:
        plates = self._shot.plates
        return plates or make_plates(self._video, self._filmed, self._covered, self._body)[0]

    def _background(
        self, number: int, source: _Source, view: Camera, scenery: Scenery
    ) -> tuple[np.ndarray, np.ndarray]:
        """The picture without people, and its holes."""
        covered = self._covered(number, source.camera.size).numpy().view(np.uint8)
        margin = settings.OUTLINE_MARGIN * np.count_nonzero(covered) ** 0.5 + 1
        away = cv2.distanceTransform(1 - covered, cv2.DIST_L2, 3)
        picture, empty = np.zeros((*scenery.seen.shape, 3), np.uint8), np.ones_like(scenery.seen)

        def take(places: np.ndarray, image: np.ndarray, usable: np.ndarray) -> None:
            taken = cv2.remap(usable.view(np.uint8), places, None, cv2.INTER_NEAREST) > 0
            taken &= empty & scenery.seen
            colours = cv2.remap(image, places, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
            cv2.copyTo(colours, taken.view(np.uint8), picture)
            np.copyto(empty, False, where=taken)

        in_frame = _places(scenery.depth, view, source.camera)
        take(in_frame, source.picture, (away > margin) & (source.broken == 0))
        for plate in self._plates:
            take(
                _places(scenery.depth, view, plate.camera),
                plate.picture.numpy(),
                plate.seen.numpy(),
            )
        # What lies close to an outline is doubtful, but it is a better guess than a smear.
        holes = empty.copy()
        take(in_frame, source.picture, away > margin / 4)
        return _filled(picture, empty), holes


def _places(depth: np.ndarray, view: Camera, other: Camera) -> np.ndarray:
    """(H, W, 2): the array indices in `other`'s picture of what `view` sees at `depth` (H, W)."""
    to_other = other.K[0] @ (other.world_to_camera[0] @ view.world_to_camera[0].inverse())[:3]
    move = torch.cat([to_other[:, :3] @ view.K[0].inverse(), to_other[:, 3:]], 1).numpy()
    size = shrunk(view.size, DRAWN_ACROSS)  # the background has no finer detail
    depth = cv2.resize(depth, size)
    x, y = (
        (np.arange(length, dtype=np.float32) + 0.5) * (whole / length)
        for length, whole in zip(size, view.size, strict=True)
    )
    u, v, w = cv2.split(cv2.transform(cv2.merge([x * depth, y[:, None] * depth, depth]), move))
    w = np.maximum(w, 1e-6)  # What is behind the other camera lands far outside its picture.
    return cv2.resize(cv2.merge([u / w - 0.5, v / w - 0.5]).clip(-1e4, 1e4), view.size)


def _filled(picture: np.ndarray, holes: np.ndarray) -> np.ndarray:
    """With the colours around each hole spread into it, from coarse to fine."""
    if not holes.any():
        return picture
    known = cv2.merge([picture, (~holes).view(np.uint8) * np.uint8(255)])  # holes are black
    levels = [cv2.pyrDown(known).astype(np.float32)]
    while min(levels[-1].shape[:2]) > 1:
        levels.append(cv2.pyrDown(levels[-1]))
    spread = levels[-1]
    for level in levels[-2::-1]:
        spread = level + 0.05 * cv2.resize(spread, level.shape[1::-1])
    colours = cv2.convertScaleAbs(spread / cv2.merge([spread[..., 3] + 1e-30] * 4), alpha=255)
    colours = cv2.cvtColor(colours, cv2.COLOR_RGBA2RGB)
    return cv2.copyTo(cv2.resize(colours, holes.shape[::-1]), holes.view(np.uint8), picture)
