"""Mending a stretch. The limb is wrong only along itself, so the frame says where it points."""

import numpy as np

from remove_diffusers.faults.pictures import warped
from remove_diffusers.motion import Motion
from remove_diffusers.reposing import settings
from remove_diffusers.reposing.bones import limb_area, limb_axis
from remove_diffusers.reposing.bridging import Bridge
from remove_diffusers.reposing.patch import Patch
from remove_diffusers.video import Video


class Unstretcher(Bridge):
    def __init__(self, video: Video, patch: Patch, motion: Motion) -> None:
        super().__init__(video, patch, motion)
        self._bones = True  # The repaired motion has kept the limb's direction.

    def mend(self, frame: int, picture: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mended, weight = super().mend(frame, picture)
        patch, joints = self.patch, self._joints[frame - self._first]
        area = limb_area(joints, patch.fault.part, patch.size, settings.LIMB_REACH * patch.side)
        x, y = limb_axis(joints, patch.fault.part)
        across = np.array([-y, x], np.float32)
        sideways = patch.soft(area * (self._flow(picture, mended) @ across))
        return warped(mended, sideways[..., None] * across, sharp=True), weight * patch.soft(area)
