"""The preview video: the source, the bodies over it, and each guide, side by side."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from torch import Tensor

from remove_diffusers.background.surface import shrunk
from remove_diffusers.guides import View
from remove_diffusers.rendering import Appearance, BodyRenderer
from remove_diffusers.scene import resolve_camera

_PANEL_PIXELS_ACROSS = 480
_OVERLAY = Appearance(skin=(120, 200, 255))
_OVERLAY_OPACITY = 0.65


class Preview:
    """Turns each chunk of a view, in order, into preview frames."""

    def __init__(self, view: View) -> None:
        width, height = shrunk(view.camera.size, _PANEL_PIXELS_ACROSS)
        self._panel = (width, height + height % 2)
        self._source = iter(view.video.resampled(self._panel))
        # The overlay is seen from the source's camera, not from the view's.
        camera = resolve_camera(None, view.scene.motion).resized(self._panel)
        self._bodies = BodyRenderer(view.options.body, view.scene.motion, camera, _OVERLAY)

    def frames(self, frames: slice, guides: Sequence[Tensor]) -> Iterator[np.ndarray]:
        """uint8 (H, panels * W, 3) for each of `frames`, whose `guides` are given."""
        bodies, depths = self._bodies.render(frames.start, frames.stop)
        drawn = (depths > 0).numpy().view(np.uint8)
        for body, mask, *pictures in zip(bodies.numpy(), drawn, *guides, strict=True):
            source = next(self._source)
            blended = cv2.addWeighted(body, _OVERLAY_OPACITY, source, 1 - _OVERLAY_OPACITY, 0)
            small = (cv2.resize(picture.numpy(), self._panel) for picture in pictures)
            panels = (x if x.ndim == 3 else cv2.cvtColor(x, cv2.COLOR_GRAY2RGB) for x in small)
            yield np.hstack([source, cv2.copyTo(blended, mask, source.copy()), *panels])
