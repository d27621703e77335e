"""The preview video: the source, the bodies over it, and each guide, side by side."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from torch import Tensor

from remove_diffusers.background.surface import shrunk
from remove_diffusers.body.skeleton import JOINT
from remove_diffusers.guides import View
from remove_diffusers.rendering import Appearance, BodyRenderer, render_together

_PANEL_PIXELS_ACROSS, _FRAMES = 480, 16
_SUBJECT, _OTHERS = Appearance(skin=(120, 200, 255)), Appearance(skin=(255, 200, 120))
_OVERLAY_OPACITY = 0.65


class Preview:
    """Turns each chunk of a view's guides, in order, into preview frames."""

    def __init__(self, view: View) -> None:
        width, height = shrunk(view.camera.size, _PANEL_PIXELS_ACROSS)
        self._panel = (width, height + height % 2)
        self._pictures = self._overlaid(view)

    def frames(self, count: int, guides: Sequence[Tensor]) -> Iterator[np.ndarray]:
        """uint8 (H, panels * W, 3) for the next `count` frames, whose `guides` are given."""
        for _, *pictures in zip(range(count), *guides, strict=True):
            small = (cv2.resize(picture.numpy(), self._panel) for picture in pictures)
            panels = (x if x.ndim == 3 else cv2.cvtColor(x, cv2.COLOR_GRAY2RGB) for x in small)
            yield np.hstack([*next(self._pictures), *panels])

    def _overlaid(self, view: View) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each source frame, and the same under its bodies. Several people are numbered."""
        sources, whole = iter(view.footage), view.source_camera
        whole = whole.cropped((0, 0, *whole.size), self._panel)
        for shot in view.scene.shots:
            camera = whole[shot.frames]
            renderers = [
                BodyRenderer(view.options.body, each.motion, camera, _OTHERS if index else _SUBJECT)
                for index, each in enumerate(shot.people)
            ]
            heads = [camera.project(p.motion.joints[:, [JOINT["head"]]])[:, 0] for p in shot.people]
            for start in range(0, len(camera), _FRAMES):
                bodies, depths = render_together(renderers, start, start + _FRAMES)
                masks = (depths.numpy() > 0).view(np.uint8)
                for frame, (body, mask) in enumerate(
                    zip(bodies.numpy(), masks, strict=True), start
                ):
                    source = cv2.resize(next(sources), self._panel)
                    blended = cv2.addWeighted(
                        body, _OVERLAY_OPACITY, source, 1 - _OVERLAY_OPACITY, 0
                    )
                    overlaid = cv2.copyTo(blended, mask, source.copy())
                    for person, head in zip(shot.people, heads, strict=True):
                        if len(heads) > 1 and person.motion.present[frame]:
                            _number(overlaid, person.number, head[frame].numpy())
                    yield source, overlaid


def _number(picture: np.ndarray, number: int, head: np.ndarray) -> None:
    x, y = (
        np.add(np.nan_to_num(head), (10, -6))
        .clip(12, np.array(picture.shape[1::-1]) - 12)
        .astype(int)
    )
    cv2.circle(picture, (x, y), 10, (0, 0, 0), cv2.FILLED, cv2.LINE_AA)
    corner = (x - 5 * len(str(number)), y + 5)
    cv2.putText(picture, str(number), corner, cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255))
