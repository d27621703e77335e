"""Mend the usual faults of a depth network's answer for a plate."""

import cv2
import torch
from torch import Tensor

from remove_diffusers.background.filters import blur, bridge, dilate, erode
from remove_diffusers.background.plate import Plate
from remove_diffusers.background.surface import world_rays

_OUTDOORS = 15.0  # metres; few rooms are as deep
_PLAIN = 6.0  # grey levels that a sky varies by over a few pixels


def clean_depth(depth: Tensor, plate: Plate) -> Tensor:
    """`depth` (H, W) with the sky far, outlines sharp, and no guess kept where people stood."""
    filmed = ~dilate(~plate.seen, max(plate.camera.size) // 100)
    return 1 / bridge(
        1 / _sharpen_edges(_push_sky_back(depth, plate)), filmed, is_inverse_depth=True
    )


def _push_sky_back(depth: Tensor, plate: Plate) -> Tensor:
    """Networks have no truth for the sky, and bend it towards the camera like a ceiling."""
    grey = blur(plate.picture.float().mean(dim=-1), 1.0)
    above_horizon = world_rays(plate.camera, plate.camera.size)[1][0, ..., 1] > 0
    above_horizon[: len(depth) // 4] = True  # the camera's pitch is itself an estimate
    plain = above_horizon & (dilate(grey, 1) - erode(grey, 1) < _PLAIN)
    regions = torch.from_numpy(cv2.connectedComponents(plain.byte().numpy())[1])
    for label in regions[0][plain[0]].unique():
        region = regions == label
        if (farthest := depth[region].quantile(0.95)) > _OUTDOORS:
            depth = torch.where(dilate(region, 2), depth.clamp(min=farthest), depth)
    return depth


def _sharpen_edges(depth: Tensor, radius: int = 3) -> Tensor:
    """Move the ramp that a network draws at an object's outline onto the surface at either end.

    Seen from the side, a ramp would be a sheet that joins the object to what is behind it.
    """
    inverse = 1 / depth
    near, far = dilate(inverse, radius), erode(inverse, radius)
    wider = dilate(inverse, 3 * radius) - erode(inverse, 3 * radius)
    is_step = (near - far > 0.1 * near) & (near - far > 0.55 * wider)  # a slope gives a third
    return 1 / torch.where(is_step, torch.where(2 * inverse > near + far, near, far), inverse)
