"""From a video to its `Scene`. Whatever is not given is tracked or estimated."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from remove_diffusers.background import (
    DepthEstimator,
    DepthModel,
    PeopleMasks,
    Plate,
    estimate_background,
    known_background,
)
from remove_diffusers.body import Body
from remove_diffusers.errors import InputError
from remove_diffusers.motion import Motion, recover_motion
from remove_diffusers.progress import Timings
from remove_diffusers.rendering import Appearance
from remove_diffusers.results import resumable
from remove_diffusers.scene.faces import track_faces
from remove_diffusers.scene.retargeting import retarget, starts_on
from remove_diffusers.scene.scene import Person, Scene
from remove_diffusers.tracking import LandmarkModels, Tracking, track_people
from remove_diffusers.video import Video
from remove_diffusers.video.video import cover


@dataclass(frozen=True)
class SceneModels:
    body: Body
    landmarks: LandmarkModels
    depth: DepthEstimator | None  # None leaves the background out

    def check(self) -> None:
        """Raise if a model cannot be had."""
        self.landmarks.path("pose_detection")
        if isinstance(self.depth, DepthModel):
            self.depth.check()


def recover_scene(
    video: Video,
    models: SceneModels,
    motion: Motion | None = None,
    appearance: Appearance | None = None,
    subject: int | None = None,
    refine: bool = True,
    mask: Tensor | None = None,
    background_depth: Tensor | None = None,
) -> Scene:
    """The scene of `video`. `ConditionBuilder` and its `recover` explain the arguments."""
    mask, background_depth = _checked(video, mask, background_depth)
    if background_depth is None:
        models.check()
    timings, report = Timings(), dict[str, Any](motion={"given": True}, notes=[])
    footage = video[:1] if (video.shown == video.shown[0]).all() else video  # a held picture
    if motion is not None:
        report["notes"] += _timing_notes(len(motion) / motion.fps, video.duration)
        motion = motion.resampled(video.fps, len(video))
        motion = replace(motion, camera=motion.camera and motion.camera.resized(video.size))

    # A given motion stays as it is if its camera shows it on the video's person.
    own = motion if motion is not None and motion.camera is not None else None
    people: PeopleMasks = _given_masks(mask)
    if tracked := own is None or (mask is None and background_depth is None):
        with timings.step("tracking"):
            tracking = resumable(
                "tracking", Tracking, lambda: track_people(footage, models.landmarks)
            )
        people = tracking.mask if mask is None else people
        tracks = tracking.people if subject is None else tracking.people[subject : subject + 1]
        if own and tracking.people and not any(starts_on(own, track) for track in tracks):
            own = None

    if own is not None:
        drawn, filmed = own, own[: len(footage)]
    else:
        with timings.step("motion"):
            recovery = recover_motion(footage, refine, subject, models.landmarks, tracking=tracking)
        filmed = recovery.motion
        drawn = filmed if footage is video else filmed.resampled(video.fps, len(video))
        if motion is None:
            report["motion"] = recovery.report
        else:
            drawn = retarget(motion, drawn)
            report["notes"] += ["The motion was given the place and build of the video's person."]

    with timings.step("face"):
        appearance = appearance or Appearance.from_video(footage, filmed, models.landmarks)
        has_face = tracked and footage is video and (own or motion is None)
        (face,) = track_faces(video, [drawn], models.landmarks) if has_face else [None]
    report["face"] = {"drawn": appearance.face is not None, "skin": appearance.skin}

    assert drawn.camera is not None
    background, plates = None, list[Plate]()
    if background_depth is not None:
        background = known_background(background_depth, drawn.camera)
        report["background"] = {"scale_from": "given depth"}
    elif models.depth is not None:
        replacement = None if footage is video and (own or motion is None) else drawn
        background, plates, report["background"] = estimate_background(
            footage, filmed, people, models.body, models.depth, timings, replacement
        )
    return Scene(
        [Person(drawn, appearance, face)], background, plates, report | {"seconds": timings}
    )


def _timing_notes(motion: float, video: float) -> list[str]:
    if abs(motion - video) < 0.1:
        return []
    remedy = "its last pose holds" if motion < video else "its end is left out"
    return [f"The motion lasts {motion:.1f} s and the video {video:.1f} s, so {remedy}."]


def _given_masks(mask: Tensor | None) -> PeopleMasks:
    if mask is None:
        return lambda frame, size: torch.zeros(size[::-1], dtype=torch.bool)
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
