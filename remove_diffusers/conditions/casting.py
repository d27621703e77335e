"""Which motion is drawn: the video's own, a given one, or a given one in the person's place."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from remove_diffusers.background import PeopleMasks
from remove_diffusers.camera import Size
from remove_diffusers.conditions.placement import place, starts_on
from remove_diffusers.motion import Motion, recover_motion
from remove_diffusers.progress import Timings
from remove_diffusers.tracking import LandmarkModels, track_people
from remove_diffusers.video import Video


@dataclass(frozen=True, eq=False)
class Cast:
    drawn: Motion  # for each frame of the video
    footage: Video  # the video, or its one picture if that is merely held
    filmed: Motion  # what the person in `footage` does
    people: PeopleMasks
    report: dict[str, Any]
    notes: list[str]  # what a user would not expect


def cast_motion(
    video: Video,
    given: Motion | None,
    trusted: bool,
    subject: int | None,
    refine: bool,
    models: LandmarkModels,
    timings: Timings,
) -> Cast:
    """Do the least work that gives `video` a motion with a camera.

    A `given` motion with a camera stays as it is if it is `trusted` or starts on a tracked person.
    """
    footage = video[:1] if (video.shown == video.shown[0]).all() else video
    notes = [] if given is None else _timing_notes(len(given) / given.fps, video.duration)
    if given is not None:
        given = given.resampled(video.fps, len(video))

    def as_given(motion: Motion, people: PeopleMasks) -> Cast:
        filmed = motion if footage is video else motion[:1]
        return Cast(motion, footage, filmed, people, {"given": True}, notes)

    if given is not None and given.camera is not None:
        given = replace(given, camera=given.camera.resized(video.size))
        if trusted:
            return as_given(given, _nobody)
    with timings.step("tracking"):
        tracking = track_people(footage, models)
    if given is not None and given.camera is not None:
        tracks = tracking.people if subject is None else tracking.people[subject : subject + 1]
        if not tracking.people or any(starts_on(given, track) for track in tracks):
            return as_given(given, tracking.mask)

    with timings.step("motion"):
        recovery = recover_motion(footage, refine, subject, models, tracking=tracking)
    filmed = recovery.motion
    person = filmed if footage is video else filmed.resampled(video.fps, len(video))
    if given is None:
        return Cast(person, footage, filmed, tracking.mask, recovery.report, notes)
    notes.append("The motion was placed where the video's person starts, and given their build.")
    return Cast(place(given, person), footage, filmed, tracking.mask, {"given": True}, notes)


def _timing_notes(motion: float, video: float) -> list[str]:
    if abs(motion - video) < 0.1:
        return []
    remedy = "its last pose holds" if motion < video else "its end is left out"
    return [f"The motion lasts {motion:.1f} s and the video {video:.1f} s, so {remedy}."]


def _nobody(frame: int, size: Size) -> Tensor:
    return torch.zeros(size[::-1], dtype=torch.bool)
