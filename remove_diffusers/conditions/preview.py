"""The preview video: the source, the mesh over it, the mesh and the depth, side by side."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from torch import Tensor

from remove_diffusers.background.surface import shrunk
from remove_diffusers.body import AnnyBody, Body
from remove_diffusers.camera import Size
from remove_diffusers.conditions.encoding import DepthEncoding
from remove_diffusers.conditions.result import Conditions
from remove_diffusers.files import PathLike
from remove_diffusers.rendering import Appearance, BodyRenderer
from remove_diffusers.scene import resolve_camera
from remove_diffusers.video import Video, write_video

_PANEL_ACROSS = 480
_OVERLAY = Appearance(skin=(120, 200, 255))
_OVERLAY_OPACITY = 0.65


class Preview:
    """Turns each chunk of a clip's conditions, in order, into preview frames."""

    def __init__(self, video: Video, size: Size, body: Body) -> None:
        width, height = shrunk(size, _PANEL_ACROSS)
        self._panel = (width, height + height % 2)
        self._body = body
        self._source = iter(video.resampled(self._panel))

    def frames(self, chunk: Conditions, grey: Tensor) -> Iterator[np.ndarray]:
        """uint8 (H, 4 W, 3) frames; `grey` (T, H, W) is the chunk's encoded depth."""
        # The overlay is seen from the source's camera, wherever the conditions' own has gone.
        camera = resolve_camera(None, chunk.motion).resized(self._panel)
        bodies, depths = BodyRenderer(self._body, chunk.motion, camera, _OVERLAY).render()
        drawn = (depths > 0).numpy().view(np.uint8)
        for body, mask, mesh, depth in zip(bodies.numpy(), drawn, chunk.mesh, grey, strict=True):
            source = next(self._source)
            blended = cv2.addWeighted(body, _OVERLAY_OPACITY, source, 1 - _OVERLAY_OPACITY, 0)
            overlay = cv2.copyTo(blended, mask, source.copy())
            small_depth = cv2.cvtColor(cv2.resize(depth.numpy(), self._panel), cv2.COLOR_GRAY2RGB)
            yield np.hstack([source, overlay, cv2.resize(mesh.numpy(), self._panel), small_depth])


def write_preview(
    path: PathLike, video: Video, conditions: Conditions, encoding: DepthEncoding | None = None
) -> Path:
    """Write the preview of `conditions`, which were made from `video`."""
    encoding = encoding or DepthEncoding()
    video = video.resampled(fps=conditions.fps, length=len(conditions))
    grey = encoding.grey(conditions.depth, encoding.range_of(conditions.depth))
    frames = Preview(video, conditions.camera.size, AnnyBody()).frames(conditions, grey)
    return write_video(path, frames, conditions.fps)
