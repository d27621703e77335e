"""Mending broken frames with the pixels of the sound frames on each side.

Both are carried along the repaired motion, bone by bone. Optical flow then closes what is left
between them, and lays the result on the parts of the broken frame that are sound.
"""

from typing import NamedTuple

import cv2
import numpy as np

from remove_diffusers.faults.pictures import grey, grown, mismatch, touching, warped
from remove_diffusers.motion import Motion
from remove_diffusers.reposing import settings
from remove_diffusers.reposing.bones import bone_flow
from remove_diffusers.reposing.patch import Patch, blend, camera_move, difference, is_still, pulled
from remove_diffusers.reposing.props import flying
from remove_diffusers.video import Video


class _Side(NamedTuple):
    """A sound frame's patch."""

    picture: np.ndarray
    person: np.ndarray  # float32, from 0 to 1
    unrest: np.ndarray  # float32, levels by which it differs from the next sound frame
    joints: np.ndarray  # (52, 2) pixels


class Bridge:
    def __init__(self, video: Video, patch: Patch, motion: Motion) -> None:
        self.patch, fault = patch, patch.fault
        # At the clip's start or end, the one sound side stands for both.
        sound = [frame for frame in (fault.start - 1, fault.stop) if 0 <= frame < len(video)]
        self.hopeless = not sound
        if self.hopeless:
            return
        self._ends, self._first = (sound[0], sound[-1]), max(0, fault.start - 2)
        self._region = patch.grown(patch.region, settings.MARGIN)
        self._dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        around, middle = slice(self._first, fault.stop + 2), (fault.start + fault.stop - 1) // 2
        shown = motion[around]
        assert shown.camera is not None
        self._joints = shown.camera.project(shown.joints).numpy() - patch.corner

        pictures, small = {}, []
        for number, frame in enumerate(video[around], self._first):
            small.append(patch.shrunk(frame[patch.box], settings.PROP_SIDE))
            if number in (*self._ends, middle):
                pictures[number] = frame[patch.box].copy()
        self._props = flying(small, settings.PROP_SPEED * settings.PROP_SIDE / video.fps)
        self._sides = [
            _Side(
                pictures[end],
                patch.person(end).astype(np.float32),
                cv2.resize(cv2.blur(grown(difference(*pair), 2), (5, 5)), patch.size).astype("f4"),
                self._joints[end - self._first],
            )
            for end, pair in zip(self._ends, (small[:2], small[-2:]), strict=True)
        ]
        self._covered = patch.grown(self._region | patch.anywhere, settings.MASK_ERROR)
        self._still = all(
            is_still(camera_move(pictures[middle], side.picture, self._covered))
            for side in self._sides
        )
        self._layers: list[tuple[_Side, np.ndarray, np.ndarray]] = []

        # Where the tracker misread the pose, the bones tear the person, and flow alone does better.
        errors = [self._disagreement(middle, pictures[middle], bones) for bones in (True, False)]
        self._bones, self.hopeless = errors[0] <= errors[1], min(errors) > settings.HOPELESS

    def mend(self, frame: int, picture: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The patch of a broken frame as it should be, and the weight (H, W) of the change."""
        patch, share = self.patch, self._share(frame)
        a, b = self._carried(frame, picture, self._bones)
        # Where the two disagree a blend would show both, so the nearer and calmer one wins.
        doubt = patch.soft(difference(a.picture, b.picture) > settings.DISAGREE)
        claim_a = ((1 - share) / (a.unrest + settings.CALM)) ** 2
        claim_b = (share / (b.unrest + settings.CALM)) ** 2
        mended = blend(
            a.picture, b.picture, share + doubt * (claim_b / (claim_a + claim_b) - share)
        )
        if patch.fault.kind != "flip":
            props = cv2.resize(255 * self._props[frame - self._first], patch.size) > 127
            mended = blend(mended, picture, patch.soft(props))
            # Inside the broken part the flow is then nought, and around it the frame's own.
            healed = blend(picture, mended, patch.soft(self._differing(picture, mended, 0)))
            mended = warped(mended, self._flow(healed, mended), sharp=True)
        return mended, patch.soft(self._differing(picture, mended, settings.REACH))

    def _share(self, frame: int) -> float:
        before, after = self._ends
        return (frame - before) / (after - before) if after > before else 0

    def _differing(self, picture: np.ndarray, mended: np.ndarray, reach: float) -> np.ndarray:
        """uint8: what differs in the fault's region, and what joins it within `reach`."""
        patch = self.patch
        differs = (difference(picture, mended) > settings.DIFFERENT).astype(np.uint8)
        thin = np.ones((1 + round(settings.THIN * patch.side),) * 2, np.uint8)
        solid = cv2.morphologyEx(differs, cv2.MORPH_OPEN, thin) & patch.grown(self._region, reach)
        return patch.grown(touching(solid, self._region, 1), settings.MARGIN)

    def _disagreement(self, frame: int, picture: np.ndarray, bones: bool) -> float:
        """Where the two sides disagree in the fault's region, over the person's area there."""
        a, b = self._carried(frame, picture, bones)
        apart = np.maximum(mismatch(a.picture, b.picture), mismatch(b.picture, a.picture))
        inside, person = self._region > 0, self._sides[0].person + self._sides[1].person
        area = max(person[inside].sum(), 0.2 * person.sum(), 1)
        return float((apart[inside] > settings.DISAGREE).sum() / area)

    def _carried(self, frame: int, picture: np.ndarray, bones: bool) -> tuple[_Side, _Side]:
        """Each sound frame as it would look at `frame`."""
        patch, share, joints = self.patch, self._share(frame), self._joints[frame - self._first]
        if not (self._layers and self._still):
            self._layers = self._separated(picture)
        sides = []
        for side, background, known in self._layers:
            if bones:
                flow = bone_flow(joints, side.joints, patch.size, patch.side)
                moved = warped(side.picture, flow, sharp=True)
                person, unrest = warped(side.person, flow), warped(side.unrest, flow)
                moving = patch.soft(cv2.magnitude(*cv2.split(flow)) > 0.5)
                behind = blend(side.picture, blend(moved, background, known), moving)
                unrest = side.unrest + person * (unrest - side.unrest)
                side = _Side(blend(behind, moved, person), person, unrest, joints)
            sides.append(side)

        a, b = sides
        there, back = self._flow(a.picture, b.picture), self._flow(b.picture, a.picture)
        there, back = warped(there, -share * there), warped(back, (share - 1) * back)
        flow = (1 - share) * there - share * back
        # Flow spills over the person's outline, and would drag the background along.
        people = np.maximum(warped(a.person, -share * flow), warped(b.person, (1 - share) * flow))
        apart = difference(a.picture, b.picture) > settings.DIFFERENT
        moving = (apart | (np.maximum(people, np.maximum(a.person, b.person)) > 0.5)).astype("u1")
        flow *= patch.soft(grown(moving, 2))[..., None]
        a, b = (
            side._replace(picture=warped(side.picture, way, True), unrest=warped(side.unrest, way))
            for side, way in ((a, -share * flow), (b, (1 - share) * flow))
        )
        return a, b

    def _separated(self, picture: np.ndarray) -> list[tuple[_Side, np.ndarray, np.ndarray]]:
        """Each side from this picture's camera, its background, and where that is known."""
        patch, sides, views = self.patch, [], []
        for side in self._sides:
            move = (
                np.eye(2, 3) if self._still else camera_move(picture, side.picture, self._covered)
            )
            joints = cv2.transform(side.joints[None], cv2.invertAffineTransform(move))[0]
            image, person, unrest = (pulled(layer, move) for layer in side[:3])
            mask = (person > 0.5).astype(np.uint8)
            sides.append(_Side(image, mask, unrest, joints))
            views.append((image, 1 - patch.grown(mask, settings.MASK_ERROR)))
        return [
            (
                side._replace(person=patch.matte(side.picture, side.person, *other)),
                blend(other[0], side.picture, own[1]),
                own[1] | other[1],
            )
            for side, own, other in zip(sides, views, views[::-1], strict=True)
        ]

    def _flow(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """(H, W, 2) from `a` to `b`."""
        a, b = (self.patch.shrunk(grey(x), settings.FLOW_SIDE) for x in (a, b))
        flow = self._dis.calc(a, b, None) * np.divide(self.patch.size, a.shape[::-1], dtype="f4")
        return cv2.resize(flow, self.patch.size)
