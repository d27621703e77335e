"""Moving a picture's pixels with the bones of the body that it shows."""

from itertools import pairwise

import cv2
import numpy as np

from remove_diffusers.body.skeleton import JOINT, SIDES
from remove_diffusers.reposing import settings

_LIMBS = {"leg": "hip knee ankle foot", "arm": "shoulder elbow wrist middle1"}
_CHAINS = [
    *(
        [f"{side}_{joint}" for joint in chain.split()]
        for side in SIDES
        for chain in ("shoulder hip", *_LIMBS.values())
    ),
    ["pelvis", "neck", "head"],
]
_BONES = np.array([(JOINT[a], JOINT[b]) for chain in _CHAINS for a, b in pairwise(chain)])
_GRID = 72  # places across the picture at which the flow is computed


def bone_flow(
    joints: np.ndarray, source: np.ndarray, size: tuple[int, int], scale: float
) -> np.ndarray:
    """(H, W, 2): from each pixel near `joints` (52, 2) to its place when they were at `source`.

    `scale` is the pixels that the settings' lengths are shares of.
    """
    now, move = joints @ (1, 1j), (source - joints) @ (1, 1j)
    then = now + move * (np.abs(move) / (settings.STILL_JOINT * scale) - 1).clip(0, 1)
    root, old_root = now[_BONES[:, 0]], then[_BONES[:, 0]]
    axis, old_axis = now[_BONES[:, 1]] - root + 1e-3, then[_BONES[:, 1]] - old_root + 1e-3
    length, old_length = np.abs(axis), np.abs(old_axis)

    x, y = ((np.arange(_GRID) + 0.5) * n / _GRID for n in size)
    places = (x + 1j * y[:, None])[..., None]
    local = (places - root) * (axis / length).conj()
    on_bone = local.real.clip(0, length)
    # A bone turns what it carries, and scales it only along itself.
    origins = old_root + (local + on_bone * (old_length / length - 1)) * (old_axis / old_length)
    weights = (np.abs(local - on_bone) / scale + settings.BONE_WIDTH) ** -6.0
    flow = (weights * (origins - places)).sum(-1) / weights.sum(-1)
    return cv2.resize(np.dstack([flow.real, flow.imag]).astype(np.float32), size)


def limb_axis(joints: np.ndarray, part: str) -> np.ndarray:
    """(2,) the direction from a limb's root to its wrist or ankle."""
    root, _, end, _ = joints[_limb_joints(part)]
    return (end - root) / (np.linalg.norm(end - root) + 1e-6)


def limb_area(joints: np.ndarray, part: str, size: tuple[int, int], reach: float) -> np.ndarray:
    """(H, W) uint8: what is within `reach` of a limb, or of its line as far again beyond its end,
    and nearer to that than to any other bone."""
    own = np.isin(_BONES, _limb_joints(part)).all(1)
    root, _, end, tip = joints[_limb_joints(part)]
    beyond = np.array([(end, 2 * end - root), (tip, tip + end - root)])

    def distance(lines: np.ndarray) -> np.ndarray:
        blank = np.ones(size[::-1], np.uint8)
        cv2.polylines(blank, list(lines.clip(-1e5, 1e5).round().astype(np.int32)), False, 0)
        return cv2.distanceTransform(blank, cv2.DIST_L2, 3)

    near = distance(np.concatenate([joints[_BONES[own]], beyond]))
    return (near <= distance(joints[_BONES[~own]]).clip(max=reach)).astype(np.uint8)


def _limb_joints(part: str) -> list[int]:
    side, limb = part.split()
    return [JOINT[f"{side}_{name}"] for name in _LIMBS[limb].split()]
