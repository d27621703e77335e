"""From a video, and the arguments that users give, to its conditions."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextvars import Context
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from remove_diffusers.background import DepthEstimator, DepthModel
from remove_diffusers.body import AnnyBody, Body
from remove_diffusers.camera import Size
from remove_diffusers.camera.moves import CameraMove, CameraSource, parse_camera
from remove_diffusers.conditions.clip import RecoveredClip
from remove_diffusers.conditions.conditions import Conditions
from remove_diffusers.conditions.outputs import Output
from remove_diffusers.conditions.timing import Timing
from remove_diffusers.errors import InputError
from remove_diffusers.faults import Spans
from remove_diffusers.files import PathLike
from remove_diffusers.guides import Guide, RenderOptions
from remove_diffusers.motion import Motion
from remove_diffusers.rendering import Appearance, drawing_device, load_rasterizer
from remove_diffusers.results import resumable
from remove_diffusers.scene import (
    Scene,
    SceneModels,
    Wishes,
    as_wished,
    check_view,
    frame_scene,
    load_scene,
    recover_scene,
)
from remove_diffusers.scene.framing import centre_window, cropped
from remove_diffusers.tracking import LandmarkModels
from remove_diffusers.video import Video, VideoSource
from remove_diffusers.video.images import ImageSource
from remove_diffusers.video.limits import check_size

_SLIGHT_CROP = 0.03  # of a picture, from each side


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
        subject: Whom to repair or replace: 0 is the largest person in each shot, 1 the next. By
            default everyone is repaired, and the largest is the subject.
        clothed: Whether the depth has clothes, hair and things that move, or bare bodies alone.
        scene: A scene that was saved for the video, to draw with no network in place of recovering.
        refine: Whether to repair the faults of the video's motion.
        mark: Spans to mend whatever is found there, such as (1.2, 1.5); see `faults.Span`.
        keep: Spans in which no fault is listed or mended.
        start: Seconds to leave out at the beginning, of the video and of a given motion.
        frames: The most frames to draw.
        fps: The rate to draw at. By default the video's, or on a picture the motion's, up to 30.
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
        mark: Spans = (),
        keep: Spans = (),
        clothed: bool = True,
        scene: PathLike | None = None,
        start: float = 0.0,
        frames: int | None = None,
        fps: float | None = None,
        body: Body | None = None,
        rasterizer: str = "warp",
        depth_model: PathLike | DepthEstimator | None = None,
        landmark_models: PathLike | LandmarkModels | None = None,
        device: torch.device | str | None = None,
        guides: Mapping[str, Guide | Output] | None = None,
    ) -> None:
        self.camera = parse_camera(camera)
        device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        if not callable(depth_model):
            depth_model = DepthModel(depth_model, device)
        moves = self.camera is not None
        if guides is not None and not any(
            x.needs_background or (moves and isinstance(x, Guide) and x.needs_background_to_move)
            for x in guides.values()
        ):
            depth_model = None
            clothed &= any(getattr(guide, "needs_outlines", False) for guide in guides.values())
        if not isinstance(landmark_models, LandmarkModels):
            landmark_models = LandmarkModels(landmark_models)
        if portrait is not None and not isinstance(portrait, Appearance):
            portrait = Appearance.from_portrait(portrait, landmark_models)
        if isinstance(motion, str | os.PathLike):
            motion = Motion.load(motion)
        self.timing = Timing(start, frames, fps)
        motion = motion and self.timing.of_motion(motion)
        self.models = SceneModels(body or AnnyBody(), landmark_models, depth_model)
        self.rasterizer, self.device = load_rasterizer(rasterizer), device
        if (mark or keep) and (motion is not None or scene is not None or not refine):
            raise InputError("mark and keep are for a video whose own motion is being repaired.")
        self.wishes = Wishes(motion, portrait, subject, refine, clothed, mark=mark, keep=keep)
        self.scene = scene

    def check(self) -> None:
        """Raise now if a model cannot be had, or if Warp cannot start."""
        if self.scene is None:
            self.models.check()
        drawing_device(self.device)

    def __call__(self, video: VideoSource, size: Size | None = None, **known: Any) -> Conditions:
        """`recover` the video, and draw it from this builder's camera."""
        if size is not None:
            check_size(size, "The size")
        if known.get("mask") is None and known.get("background_depth") is None:
            self.check_motion(video, size)
        return self.recover(video, **known).conditions(self.camera, size)

    def check_motion(self, picture: VideoSource, size: Size | None = None) -> None:
        """Raise if the given motion, on a picture's person, cannot be drawn from this builder's
        camera. It needs no depth model. A longer video is only checked when it is drawn."""
        motion = self.wishes.motion
        if (
            motion is not None
            and self.scene is None
            and (video := self.timing.of_video(picture, motion)).is_picture
        ):
            scene = self._sketch(video)
            check_view(scene, frame_scene(scene, self.camera, size or video.size)[0], self.camera)

    def opening(self, held: Video, size: Size, camera: CameraMove = None) -> Video:
        """The part of a picture, `held` for a video's length, to make that video of `size` from.

        It keeps the people. Raises if `camera` would lose or cross them where they stand.
        """
        left, top, _, _ = centre_window(held.size, size)
        if camera is None and max(left / held.size[0], top / held.size[1]) < _SLIGHT_CROP:
            return held[:1]
        try:
            scene = self._sketch(held)
        except InputError:  # Nobody is there yet.
            return held[:1]
        check_view(scene, frame_scene(scene, camera, size)[0], camera)
        return cropped(held[:1], frame_scene(scene, None, size)[1][0])

    def _sketch(self, picture: Video) -> Scene:
        """The bare people alone. Its own context keeps it from being saved as a step of the run."""
        models, wishes = replace(self.models, depth=None), replace(self.wishes, clothed=False)
        return Context().run(recover_scene, picture, models, wishes)

    def recover(
        self,
        video: VideoSource,
        *,
        mask: Tensor | None = None,
        background_depth: Tensor | None = None,
        training: bool = False,
        first_frame: Video | None = None,
    ) -> RecoveredClip:
        """Find the motion, the face and the background: all that no camera changes.

        Args:
            video: Anything that `read_video` takes. One picture is held for the motion's length.
            mask: bool (T, H, W), true on every person.
            background_depth: Metres without the people, for each frame (T, H, W) or the first
                (H, W). With this or `mask`, a motion with a camera is trusted to be the video's.
            training: Take the face's pixels from each real frame, not from one atlas.
            first_frame: The sharp picture that the video was generated from. It decides which way
                people face at the start.
        """
        video = self.timing.of_video(video, self.wishes.motion)
        device = drawing_device(self.device)
        options = RenderOptions(self.models.body, self.rasterizer, device, training)
        wishes = replace(
            self.wishes, mask=mask, background_depth=background_depth, first_frame=first_frame
        )
        if self.scene is None:
            step = "scene" if self.models.depth else "outlines" if wishes.clothed else "people"
            scene = resumable(step, Scene, partial(recover_scene, video, self.models, wishes))
        else:
            scene = as_wished(load_scene(self.scene, video), video, wishes)
        return RecoveredClip(video, scene, options)
