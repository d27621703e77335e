"""From a video to its conditions. Whatever is not given is tracked or estimated."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from remove_diffusers.background import (
    DepthEstimator,
    DepthModel,
    PeopleMasks,
    estimate_background,
    known_background,
)
from remove_diffusers.body import AnnyBody, Body
from remove_diffusers.camera import Size
from remove_diffusers.camera.moves import CameraSource, parse_camera
from remove_diffusers.conditions.casting import cast_motion
from remove_diffusers.conditions.clip import RecoveredClip
from remove_diffusers.conditions.result import Conditions
from remove_diffusers.errors import InputError
from remove_diffusers.files import PathLike
from remove_diffusers.motion import Motion
from remove_diffusers.progress import Timings
from remove_diffusers.rendering import Appearance, load_rasterizer
from remove_diffusers.tracking import LandmarkModels
from remove_diffusers.video import Video, VideoSource, read_video
from remove_diffusers.video.images import ImageSource
from remove_diffusers.video.limits import check_size
from remove_diffusers.video.video import cover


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
    ) -> None:
        self.camera = parse_camera(camera)
        self.subject, self.refine = subject, refine
        self.body, self.rasterizer = body or AnnyBody(), load_rasterizer(rasterizer)
        self.device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        if not callable(depth_model):
            depth_model = DepthModel(depth_model, self.device)
        if not isinstance(landmark_models, LandmarkModels):
            landmark_models = LandmarkModels(landmark_models)
        if portrait is not None and not isinstance(portrait, Appearance):
            portrait = Appearance.from_portrait(portrait, landmark_models)
        if isinstance(motion, str | os.PathLike):
            motion = Motion.load(motion)
        self.depth_model, self.landmark_models = depth_model, landmark_models
        self.appearance, self.motion = portrait, motion

    def check_models(self) -> None:
        """Raise if the landmark models or the depth model cannot be had."""
        self.landmark_models.path("pose_detection")
        if isinstance(self.depth_model, DepthModel):
            self.depth_model.check()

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
        mask, background_depth = _checked(video, mask, background_depth)
        if background_depth is None:
            self.check_models()

        timings = Timings()
        trusted = mask is not None or background_depth is not None
        cast = cast_motion(
            video, self.motion, trusted, self.subject, self.refine, self.landmark_models, timings
        )
        with timings.step("face"):
            appearance = self.appearance or Appearance.from_video(
                cast.footage, cast.filmed, self.landmark_models
            )
        assert cast.drawn.camera is not None
        if background_depth is None:
            people = cast.people if mask is None else _masks_from(mask)
            replacement = None if cast.drawn is cast.filmed else cast.drawn
            background, plates, scene = estimate_background(
                cast.footage, cast.filmed, people, self.body, self.depth_model, timings, replacement
            )
        else:
            background, plates = known_background(background_depth, cast.drawn.camera), []
            scene = {"scale_from": "given depth"}

        report = {
            "motion": cast.report,
            "face": {"drawn": training or appearance.face is not None, "skin": appearance.skin},
            "background": scene,
            "notes": cast.notes,
            "seconds": timings,
        }
        return RecoveredClip(
            video,
            cast.drawn,
            background,
            plates,
            self.body,
            appearance,
            training,
            self.rasterizer,
            self.device,
            report,
        )


def _masks_from(mask: Tensor) -> PeopleMasks:
    return lambda frame, size: torch.from_numpy(
        cover(mask[frame].numpy() * np.uint8(255), size) > 127
    )


def _checked(
    video: Video, mask: Tensor | None, depth: Tensor | None
) -> tuple[Tensor | None, Tensor | None]:
    shape = (len(video), *video.size[::-1])
    if mask is not None:
        mask = torch.as_tensor(mask, device="cpu")
        if mask.shape != shape or mask.dtype != torch.bool:
            raise InputError(f"mask must be bool {shape}, not {mask.dtype} {tuple(mask.shape)}.")
    if depth is not None:
        depth = torch.as_tensor(depth, device="cpu")
        if depth.shape not in (shape, shape[1:]) or not depth.is_floating_point():
            raise InputError(
                f"background_depth must be metres as floats, {shape} or {shape[1:]}, "
                f"not {depth.dtype} {tuple(depth.shape)}."
            )
        if not 0 < depth.min() <= depth.max() < torch.inf:
            raise InputError("background_depth must be above 0 and finite in every pixel.")
        depth = depth.float()
    return mask, depth
