"""The pose video: everyone's skeleton, as one family of models was trained on it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat
from typing import Any

from torch import Tensor

from remove_diffusers.guides.guide import Guide
from remove_diffusers.guides.skeleton_drawing import check_pose_style, draw_pose
from remove_diffusers.guides.view import View
from remove_diffusers.guides.visibility import view_keypoints


@dataclass(frozen=True)
class PoseGuide(Guide):
    """Walls hide limbs only if the scene was recovered with its background."""

    style: str = "fun"
    over: Guide | None = None  # shows behind the skeletons, in place of black

    def __post_init__(self) -> None:
        check_pose_style(self.style)

    @property
    def needs_background(self) -> bool:  # type: ignore[override]
        return self.over is not None and self.over.needs_background

    def draw(self, view: View) -> Iterator[Tensor]:
        with view.timings.step("draw_pose"):
            keypoints = view_keypoints(view)
        canvases = self.over.draw(view) if self.over else repeat(None)
        for frames, canvas in zip(view.chunks, canvases, strict=False):
            with view.timings.step("draw_pose"):
                drawn = draw_pose(keypoints[frames], view.camera.size, self.style, canvas)
            yield drawn

    def describe(self, view: View) -> dict[str, Any]:
        return {"pose_style": self.style} | (self.over.describe(view) if self.over else {})
