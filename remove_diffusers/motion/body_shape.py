"""How heavily built a person is, from the size of their silhouette."""

from dataclasses import replace

import cv2
import numpy as np
import torch
from torch import Tensor

from remove_diffusers.body import SHAPE_NAMES, AnnyBody
from remove_diffusers.camera.pinhole import Camera
from remove_diffusers.motion.motion import Motion
from remove_diffusers.tracking import LANDMARK, Tracking

_FRAMES = 5
_PIXELS_A_METRE = 120
_CLOTHES = 1.08  # hair and clothes make a silhouette about this much larger than the body's
_BELIEVED = 0.4  # of the estimate; loose clothes read as weight
_HIPS = [LANDMARK["left_hip"], LANDMARK["right_hip"]]
_HEAVIER = torch.eye(len(SHAPE_NAMES))[SHAPE_NAMES.index("weight")]


def fitted_shape(motion: Motion, camera: Camera, tracking: Tracking, person: int) -> Tensor:
    """The shape (3,) whose silhouettes are as large as the person's, in the clearest frames."""
    track = tracking.people[person]
    parts = torch.arange(len(motion)).tensor_split(min(_FRAMES, len(motion)))
    clearest = torch.stack([part[track.visibility[part].sum(1).argmax()] for part in parts])
    frames = clearest[track.seen[clearest]]
    if track.visibility[frames][:, _HIPS].median() < 0.5:  # hair and sleeves would decide
        return 0 * _HEAVIER
    depth = float(camera[frames].to_camera(motion.root[frames, None])[..., 2].median())
    zoom = min(max(_PIXELS_A_METRE * depth / float(camera.K[0, 0, 0]), 0.02), 1)
    width, height = (max(1, round(zoom * side)) for side in camera.size)
    view, body = camera[frames].resized((width, height)), AnnyBody()
    thin, heavy = (
        view.project(body.vertices(replace(motion[frames], shape=sign * _HEAVIER)))
        for sign in (-1, 1)
    )
    weights = []
    for frame, *bodies in zip(frames.tolist(), thin, heavy, strict=True):
        least, most = (_silhouette(pixels, body.faces, view.size) for pixels in bodies)
        near = cv2.dilate(most, np.ones((9, 9), np.uint8))
        area = (tracking.mask(frame, view.size, person).numpy() * near).sum() / _CLOTHES
        weights.append(2 * (area - least.sum()) / max(1, int(most.sum()) - int(least.sum())) - 1)
    return float(np.clip(_BELIEVED * np.median(weights), -1, 1)) * _HEAVIER


def _silhouette(pixels: Tensor, faces: Tensor, size: tuple[int, int]) -> np.ndarray:
    """(H, W) uint8. The mesh is fine enough that its corners and centres cover it, once closed."""
    x, y = torch.cat([pixels, pixels[faces].mean(1)]).floor().long().numpy().T
    inside = (x >= 0) & (x < size[0]) & (y >= 0) & (y < size[1])
    picture = np.zeros(size[::-1], np.uint8)
    picture[y[inside], x[inside]] = 1
    return cv2.morphologyEx(picture, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
