"""Mending a slide: each frame's own person, moved back to where they stand."""

import cv2
import numpy as np

from remove_diffusers.reposing import settings
from remove_diffusers.reposing.patch import Patch, blend, camera_move, is_still, pulled
from remove_diffusers.video import Video

_VIEWS = 9  # frames in which the background is looked for


class Unslider:
    hopeless = False

    def __init__(self, video: Video, patch: Patch) -> None:
        self.patch, first = patch, patch.fault.start - 1
        span = video[first : patch.fault.stop + 1]
        chosen = np.linspace(0, len(span) - 1, _VIEWS).round().astype(int).tolist()
        views = {
            first + index: (frame[patch.box].copy(), self._covered(first + index))
            for index, frame in enumerate(span)
            if index in chosen
        }
        # The sound frames at the ends first.
        self._views = [views.pop(first), views.pop(first + len(span) - 1), *views.values()]
        (picture, covered), *others = self._views
        self._still = all(
            is_still(camera_move(picture, p, covered | hidden)) for p, hidden in others
        )

    def _covered(self, frame: int) -> np.ndarray:
        return self.patch.grown(self.patch.person(frame), settings.MASK_ERROR)

    def mend(self, frame: int, picture: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The patch of a broken frame as it should be, and the weight (H, W) of the change."""
        patch, covered = self.patch, self._covered(frame)
        assert patch.fault.slide is not None
        background, known = picture.copy(), np.zeros_like(covered)
        for other, hidden in self._views:
            move = np.eye(2, 3) if self._still else camera_move(picture, other, covered | hidden)
            shows = pulled(1 - hidden, move, cv2.BORDER_CONSTANT)
            cv2.copyTo(pulled(other, move), shows & (1 - known), background)
            known |= shows

        back = np.column_stack([np.eye(2), patch.fault.slide[frame - patch.fault.start]])
        matte = pulled(patch.matte(picture, patch.person(frame), background, known), back)
        moved = pulled(picture, back)
        # The frame's own background stays, and what no frame shows comes from beside the person.
        own = 1 - (covered & (known | patch.grown(patch.person(frame), settings.FEATHER)))
        cv2.copyTo(picture, own, background)
        known |= own
        behind = blend(moved, background, patch.soft(known) * known)
        changed = patch.grown(covered | pulled(covered, back), settings.FEATHER)
        return blend(behind, moved, matte), patch.soft(changed)
