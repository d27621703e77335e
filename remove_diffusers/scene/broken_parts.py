"""Which parts of a person's pixels do not show their repaired motion, and where those may lie."""

from collections.abc import Iterable
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from remove_diffusers.body.skeleton import JOINT, SIDES
from remove_diffusers.camera import Size
from remove_diffusers.motion import Motion

# The joint that each limb turns about, and the metres from it that a broken one may reach.
_LIMBS = {
    f"{side} {limb}": (JOINT[f"{side}_{joint}"], reach)
    for limb, joint, reach in [
        ("arm", "shoulder", 1.1),
        ("leg", "hip", 1.4),
        ("foot", "ankle", 0.5),
    ]
    for side in SIDES
}
PARTS = ["body", *_LIMBS]
_PAIRS = {"arms": "arm", "legs": "leg", "feet": "foot"}
# These leave the outline as it should be: a hidden limb, or sides that only the tracker confuses.
_HARMLESS = {"gap", "swap", "jitter", "joint limit", "self-intersection"}


def listed_parts(repairs: Iterable[dict[str, Any]], length: int, fps: float) -> Tensor:
    """(T, 7) bool, by `PARTS`, from a report's repairs."""
    broken = torch.zeros(length, len(PARTS), dtype=torch.bool)
    for repair in repairs:
        if repair["fault"] not in _HARMLESS:
            part = repair["part"]
            names = [f"{side} {_PAIRS[part]}" for side in SIDES] if part in _PAIRS else [part]
            columns = [PARTS.index(name) if name in PARTS else 0 for name in names]
            broken[round(repair["start"] * fps) : round(repair["end"] * fps), columns] = True
    return broken


def suspect_pixels(motion: Motion, frame: int, broken: Tensor, size: Size) -> np.ndarray:
    """bool (H, W): all that the `broken` (7,) parts could cover, in the picture at `size`."""
    assert motion.camera is not None
    suspect = np.full(size[::-1], bool(broken[0]), np.uint8)
    camera = motion.camera[frame : frame + 1].resized(size)
    joints = motion.joints[frame : frame + 1]
    pixels, depths = camera.project(joints)[0], camera.to_camera(joints)[0, :, 2].clamp(min=0.1)
    for (joint, reach), is_broken in zip(_LIMBS.values(), broken[1:], strict=True):
        if is_broken:
            centre = pixels[joint].nan_to_num().clamp(-1e4, 1e4).int().tolist()
            cv2.circle(suspect, centre, int(reach * camera.K[0, 0, 0] / depths[joint]), 1, -1)
    return suspect.view(bool)
