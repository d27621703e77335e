"""A body as capsules: enough to tell which part of it a pixel belongs to, and how far off."""

from dataclasses import dataclass

import cv2
import numpy as np

from remove_diffusers.body.skeleton import JOINT, SIDES
from remove_diffusers.camera import Size
from remove_diffusers.motion import Motion

# The joint that carries each capsule and starts it, the one it points at, how far it goes towards
# that one, and its radius in metres.
_CAPSULES = [
    ("pelvis", "spine2", 1.0, 0.14),
    ("spine2", "neck", 0.7, 0.14),
    ("head", "neck", -1.0, 0.09),
    *(
        (f"{side}_{start}", f"{side}_{end}", length, radius)
        for start, end, length, radius in [
            ("hip", "knee", 1.0, 0.075),
            ("knee", "ankle", 1.0, 0.05),
            ("ankle", "foot", 1.2, 0.04),
            ("shoulder", "elbow", 1.0, 0.045),
            ("elbow", "wrist", 1.0, 0.035),
            ("wrist", "middle2", 1.0, 0.035),
        ]
        for side in SIDES
    ),
]
CARRIERS, _TARGETS = (np.array([JOINT[str(row[i])] for row in _CAPSULES]) for i in (0, 1))
_LENGTHS, RADII = (np.array([row[i] for row in _CAPSULES], np.float32) for i in (2, 3))
ARMS, HANDS = (np.arange(len(_CAPSULES)) >= len(_CAPSULES) - count for count in (6, 2))


@dataclass(frozen=True, eq=False)
class Limbs:
    """The B capsules in one frame. Places are in shares of the picture's width."""

    places: np.ndarray  # (2, B, 2) of each one's start and end
    depths: np.ndarray  # (2, B) metres
    focal: float  # in widths of the picture

    @classmethod
    def of(cls, motion: Motion, frame: int) -> "Limbs":
        """As the motion's own camera sees them."""
        assert motion.camera is not None
        joints, pose = motion.joints[frame].numpy(), motion.camera.world_to_camera[frame].numpy()
        starts = joints[CARRIERS]
        ends = np.stack([starts, starts + _LENGTHS[:, None] * (joints[_TARGETS] - starts)])
        K, width = motion.camera.K[frame].numpy(), motion.camera.size[0]
        rays = (ends @ pose[:3, :3].T + pose[:3, 3]) @ K.T
        depths = rays[..., 2].clip(min=0.1)
        return cls(rays[..., :2] / depths[..., None] / width, depths, float(K[0, 0] / width))

    def beside(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Metres (B, N) from `places` (N, 2) to each capsule's outline, and its depth there."""
        x, y = (places[:, axis] - self.places[0, :, axis, None] for axis in (0, 1))
        along_x, along_y = (self.places[1] - self.places[0]).T[..., None]
        share = ((x * along_x + y * along_y) / (along_x**2 + along_y**2 + 1e-12)).clip(0, 1)
        depths = self.depths[0, :, None] + share * (self.depths[1] - self.depths[0])[:, None]
        apart = np.sqrt((x - share * along_x) ** 2 + (y - share * along_y) ** 2)
        return (apart * depths / self.focal - RADII[:, None]).clip(min=0), depths

    def mask(self, size: Size) -> np.ndarray:
        """bool (H, W), in the picture scaled to `size`."""
        mask = np.zeros(size[::-1], np.uint8)
        widths = 2 * RADII * self.focal * size[0] / self.depths.mean(axis=0)
        starts, ends = (self.places * size[0]).clip(-1e4, 1e4).astype(int).tolist()
        for start, end, width in zip(starts, ends, widths.clip(1, 1e3), strict=True):
            cv2.line(mask, start, end, 1, round(width))
        return mask.view(bool)
