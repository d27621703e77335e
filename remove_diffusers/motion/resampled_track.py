"""A person's landmarks at the rate of the lifter or the fit, and the rays that they lie on."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from remove_diffusers.motion.prior.inputs import CUE_NAMES, middle
from remove_diffusers.motion.prior.network import KEY_OTHER_SIDE, LIMB_KEYS
from remove_diffusers.series import fill_gaps, retime
from remove_diffusers.tracking import LANDMARK, Track, Tracking

CUES = [LANDMARK[name] for name in CUE_NAMES]
_NEAREST, _FALLBACK_DISTANCE = 0.3, 3.0  # metres from the camera


@dataclass(frozen=True, eq=False)
class ResampledTrack:
    """A track at one rate with its gaps filled. Directions are in the first frame's camera axes."""

    pixels: Tensor  # (T, 33, 2)
    points_3d: Tensor  # (T, 33, 3) the tracker's 3D guess, in each frame's own axes
    visibility: Tensor  # (T, 33)
    heat: Tensor  # (T, 33)
    seen: Tensor  # (T,) bool
    rotations: Tensor  # (T, 3, 3) the camera's
    travel: Tensor  # (T, 3) the camera's position, in the egomotion's units
    size: tuple[int, int]

    @classmethod
    def of(cls, track: Track, tracking: Tracking, rate: float) -> "ResampledTrack":
        def retimed(values: Tensor) -> Tensor:
            return retime(values, tracking.fps, rate)

        seen = retimed(track.seen.float()) > 0.5
        pixels, points_3d, visibility, heat = (
            retimed(fill_gaps(values, track.seen))
            for values in (track.points, track.points_3d, track.visibility, track.heat)
        )
        visibility, heat = visibility * seen[:, None], heat * seen[:, None]
        turns = tracking.egomotion.rotations
        travel = retimed(-(tracking.egomotion.translations[:, None] @ turns)[:, 0])
        return cls(pixels, points_3d, visibility, heat, seen, retimed(turns), travel, tracking.size)

    def rays(self, focal: float) -> Tensor:
        """The cues' directions (T, 21, 3)."""
        flat = (self.pixels[:, CUES] - torch.tensor(self.size) / 2) / focal
        return normalize(pad(flat, (0, 1), value=1) @ self.rotations, dim=-1)

    def locate_hips(self, focal: float, posture: Tensor) -> Tensor:
        """Where the hips (T, 1, 3) are from the camera, if keys (T, 19, 3) lie on the rays."""
        rays, joints = self.rays(focal)[:, :LIMB_KEYS], posture[:, :LIMB_KEYS]
        across = torch.eye(3) - rays[..., None] * rays[..., None, :]
        weight = (self.visibility[:, CUES[:LIMB_KEYS]] + 0.05)[..., None, None]
        normal = (weight * across).sum(1) + 1e-7 * torch.eye(3)
        places, misses = [], []
        for sides in (joints, joints[:, KEY_OTHER_SIDE[:LIMB_KEYS]]):  # the tracker may mix them
            hips = torch.linalg.solve(normal, -(weight * across @ sides[..., None]).sum(1))[:, None]
            places.append(hips[..., 0])
            misses.append((weight * (across @ (hips + sides[..., None])) ** 2).sum((1, 2, 3)))
        hips = places[0].where((misses[0] <= misses[1])[:, None, None], places[1])
        in_front = (hips * rays).sum(-1).mean(1) > _NEAREST
        if not in_front.any():
            return _FALLBACK_DISTANCE * middle(rays, "hip")
        return fill_gaps(hips, in_front)
