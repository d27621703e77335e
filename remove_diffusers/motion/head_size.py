"""How large a person's head is for their body, as a child's or a cartoon's is."""

import cv2
import numpy as np
import torch
from torch import Tensor

from remove_diffusers.body.anny import body_scale
from remove_diffusers.body.skeleton import JOINT
from remove_diffusers.camera.pinhole import Camera
from remove_diffusers.motion.fitting import rig
from remove_diffusers.motion.motion import Motion
from remove_diffusers.tracking import LANDMARK, Tracking

_FACE = rig.points("nose *_eye *_ear")
_LANDMARKS = [LANDMARK[rig.POINT_NAMES[point]] for point in _FACE]
_KNEES = [LANDMARK["left_knee"], LANDMARK["right_knee"]]
_FRAMES = 5
_FACING = 0.3  # cosine; seen from behind, the face's landmarks are a guess
_ADULT_RADIUS = 0.088  # metres, of the silhouette between the ears
_ADULT, _CERTAIN, _LARGEST = 1.05, 1.15, 2.0  # sizes
_PIXELS_A_METRE = 150


def head_scale(motion: Motion, camera: Camera, tracking: Tracking, person: int) -> float:
    """1 unless the face and the silhouette are both large: hair enlarges only the second."""
    track, head = tracking.people[person], JOINT["head"]
    axes, places = (x[:, head] for x in motion.posed)
    facing = -(camera.world_to_camera[:, :3, :3] @ axes)[:, 2, 2] > _FACING
    # In a close-up, the body's own size is a guess.
    shown = track.visibility[:, _KNEES].amax(1).minimum(track.visibility[:, _LANDMARKS].amin(1))
    frames = (facing & (shown > 0.5)).nonzero()[:, 0]
    if not len(frames):
        return 1.0
    size = body_scale(motion.offsets)
    drawn = camera.project(places[:, None] + size * rig.OFFSETS[_FACE].float() @ axes.mT)
    face = (_spread(track.points[:, _LANDMARKS]) / _spread(drawn))[frames].median()
    if face <= _ADULT:
        return 1.0

    density = size * camera.K[:, 0, 0] / camera.to_camera(places[:, None])[:, 0, 2]
    radii = []
    for frame in frames[:: -(-len(frames) // _FRAMES)].tolist():
        zoom = min(1.0, _PIXELS_A_METRE / float(density[frame]))
        width, height = (max(1, round(zoom * side)) for side in tracking.size)
        mask = tracking.mask(frame, (width, height), person).byte().numpy()
        ears = zoom * track.points[frame, _LANDMARKS[-2:]].mean(0)
        metre = zoom * float(density[frame])
        radii.append(_radius(mask, ears.numpy(), 0.05 * metre) / metre)
    found = min(float(face), float(np.median(radii)) / _ADULT_RADIUS, _LARGEST)
    return 1 + (found - 1) * float(np.interp(found, (_ADULT, _CERTAIN), (0, 1)))


def _spread(pixels: Tensor) -> Tensor:
    return torch.linalg.matrix_norm(pixels - pixels.mean(1, keepdim=True))


def _radius(mask: np.ndarray, point: np.ndarray, reach: float) -> float:
    """Of the largest disc in the mask whose centre is within `reach` of `point`, in pixels."""
    (x0, y0), (x1, y1) = (np.ceil(point + step).astype(int).clip(0) for step in (-reach, reach))
    return float(cv2.distanceTransform(mask, cv2.DIST_L2, 5)[y0:y1, x0:x1].max(initial=0))
