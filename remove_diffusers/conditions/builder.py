"""From a video, and the arguments that users give, to its conditions."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from remove_diffusers.background import DepthEstimator, DepthModel
from remove_diffusers.body import AnnyBody, Body
from remove_diffusers.camera import Size
from remove_diffusers.camera.moves import CameraSource, parse_camera
from remove_diffusers.conditions.clip import RecoveredClip
from remove_diffusers.conditions.conditions import Conditions
from remove_diffusers.conditions.outputs import Output
from remove_diffusers.files import PathLike
from remove_diffusers.guides import Guide, RenderOptions
from remove_diffusers.motion import Motion
from remove_diffusers.rendering import Appearance, drawing_device, load_rasterizer
from remove_diffusers.results import resumable
from remove_diffusers.scene import Scene, SceneModels, recover_scene
from remove_diffusers.tracking import LandmarkModels
from remove_diffusers.video import VideoSource, read_video
from remove_diffusers.video.images import ImageSource
from remove_diffusers.video.limits import check_size


def build_conditions(
    video: VideoSource,
    camera: CameraSource = None,
    portrait: ImageSource | Appearance | None = None,
    motion: PathLike | Motion | None = None,
    *,
    size: Size | None = None,
    mask: Tensor | None = None,
    background_depth: Tensor | None = None,
    training: bool = False,
    **options: Any,
) -> Conditions:
    """The mesh and depth videos of `video`.

    `size` (width, height) scales and crops them. `ConditionBuilder` explains `camera`, `portrait`,
    `motion` and the other `options`, and its `recover` explains the rest.
    """
    builder = ConditionBuilder(camera, portrait, motion, **options)
    return builder(video, size, mask=mask, background_depth=background_depth, training=training)


class ConditionBuilder:
    """Settings for making conditions, checked when it is made, before any long work.

    Args:
        camera: A named path, a camera file or a `Camera`. By default, the video's own.
        portrait: A picture of the face to draw. By default, the video's first frame gives it.
        motion: A motion, or a file of one, to draw as it is in place of the video's.
        subject: Whom to follow: 0 is the largest person over the clip, 1 the next.
        refine: Whether to repair the faults of the video's motion.
        body: The mesh to pose; see `body.load_body`.
        rasterizer: "warp" or "pytorch3d".
        depth_model: The Hub repo or folder of a metric depth model, or a `DepthEstimator`.
        landmark_models: A Hub repo or folder with MediaPipe's .tflite files.
        device: Where to estimate depth and draw. By default, a CUDA device if there is one.
        guides: Those that will be drawn, so that only what they need is recovered. By default, all.
    """

    def __init__(
        self,
        camera: CameraSource = None,
        portrait: ImageSource | Appearance | None = None,
        motion: PathLike | Motion | None = None,
        *,
        subject: int | None = None,
        refine: bool = True,
        body: Body | None = None,
        rasterizer: str = "warp",
        depth_model: PathLike | DepthEstimator | None = None,
        landmark_models: PathLike | LandmarkModels | None = None,
        device: torch.device | str | None = None,
        guides: Mapping[str, Guide | Output] | None = None,
    ) -> None:
        self.camera = parse_camera(camera)
        self.subject, self.refine = subject, refine
        device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        if not callable(depth_model):
            depth_model = DepthModel(depth_model, device)
        if guides is not None and not any(guide.needs_background for guide in guides.values()):
            depth_model = None
        if not isinstance(landmark_models, LandmarkModels):
            landmark_models = LandmarkModels(landmark_models)
        if portrait is not None and not isinstance(portrait, Appearance):
            portrait = Appearance.from_portrait(portrait, landmark_models)
        if isinstance(motion, str | os.PathLike):
            motion = Motion.load(motion)
        self.models = SceneModels(body or AnnyBody(), landmark_models, depth_model)
        self.rasterizer, self.device = load_rasterizer(rasterizer), device
        self.appearance, self.motion = portrait, motion

    def check(self) -> None:
        """Raise now if a model cannot be had, or if Warp cannot start."""
        self.models.check()
        drawing_device(self.device)

    def __call__(self, video: VideoSource, size: Size | None = None, **known: Any) -> Conditions:
        """`recover` the video, and draw it from this builder's camera."""
        if size is not None:
            check_size(size, "The size")
        return self.recover(video, **known).conditions(self.camera, size)

    def recover(
        self,
        video: VideoSource,
        *,
        mask: Tensor | None = None,
        background_depth: Tensor | None = None,
        training: bool = False,
    ) -> RecoveredClip:
        """Find the motion, the face and the background: all that no camera changes.

        Args:
            video: Anything that `read_video` takes. One picture is held for the motion's length.
            mask: bool (T, H, W), true on every person.
            background_depth: Metres without the people, for each frame (T, H, W) or the first
                (H, W). With this or `mask`, a motion with a camera is trusted to be the video's.
            training: Take the face's pixels from each real frame, not from one atlas.
        """
        video = read_video(video, self.motion.fps if self.motion else None)
        if self.motion and len(video) == 1:
            video = replace(video, fps=self.motion.fps).resampled(length=len(self.motion))
        device = drawing_device(self.device)
        options = RenderOptions(self.models.body, self.rasterizer, device, training)
        known = (self.motion, self.appearance, self.subject, self.refine, mask, background_depth)
        step = "people" if self.models.depth is None else "scene"
        scene = resumable(step, Scene, partial(recover_scene, video, self.models, *known))
        return RecoveredClip(video, scene, options)
