"""From a video to its `Scene`. Whatever is not given is tracked or estimated."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from remove_diffusers import progress
from remove_diffusers.background import (
    DepthEstimator,
    DepthModel,
    estimate_background,
    known_background,
    make_plates,
)
from remove_diffusers.body import Body
from remove_diffusers.camera import Size
from remove_diffusers.errors import InputError
from remove_diffusers.faults import Spans, check_spans, find_faults, spans_within
from remove_diffusers.motion import Motion
from remove_diffusers.motion.facing import facing_as_in
from remove_diffusers.motion.recover import check_subject
from remove_diffusers.progress import Timings
from remove_diffusers.rendering import Appearance
from remove_diffusers.results import resumable
from remove_diffusers.scene.cuts import Cut, find_shots
from remove_diffusers.scene.faces import track_faces
from remove_diffusers.scene.framing import cropped
from remove_diffusers.scene.outlines import PersonMasks, find_outlines
from remove_diffusers.scene.people import recover_filmed
from remove_diffusers.scene.replacing import given_in_shot, on_video, placement, with_motion
from remove_diffusers.scene.reporting import scene_report
from remove_diffusers.scene.scene import AsFilmed, Person, Scene, Shot
from remove_diffusers.scene.things import find_things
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


@dataclass(frozen=True, eq=False)
class Wishes:
    """What a user gives or chooses. `ConditionBuilder` and its `recover` explain each."""

    motion: Motion | None = None
    appearance: Appearance | None = None
    subject: int | None = None
    refine: bool = True
    clothed: bool = True
    mask: Tensor | None = None
    background_depth: Tensor | None = None
    mark: Spans = ()
    keep: Spans = ()
    first_frame: Video | None = None


def recover_scene(video: Video, models: SceneModels, wishes: Wishes) -> Scene:
    """The scene of `video`, each shot on its own."""
    mask, depth = _checked(video, wishes.mask, wishes.background_depth)
    spans = check_spans(wishes.mark, wishes.keep, video.duration)
    if depth is None:
        models.check()
    given = wishes.motion and on_video(wishes.motion, video.fps, len(video), video.size)
    timings, known = Timings(), mask is not None or depth is not None
    footage = video[:1] if video.is_picture else video
    with timings.step("shots"):
        cuts = [Cut(slice(0, len(footage)))] if known else find_shots(footage)
    clips = [cropped(footage[cut.frames], cut.picture) for cut in cuts]

    trackings: list[Tracking | None] = [None] * len(cuts)
    has_camera = given is not None and given.camera is not None
    if not (known and has_camera):
        with timings.step("tracking"):
            for index, clip in enumerate(clips):
                name, track = (
                    f"tracking{index or ''}",
                    partial(track_people, clip, models.landmarks),
                )
                trackings[index] = resumable(name, Tracking, track)
            if wishes.first_frame and (opening := trackings[0]):
                sharp = wishes.first_frame
                if cuts[0].picture:
                    sharp = cropped(sharp.resampled(video.size), cuts[0].picture)
                trackings[0] = facing_as_in(sharp, opening, models.landmarks)
        if (most := max(len(each.people) for each in trackings if each)) or not has_camera:
            check_subject(wishes.subject or 0, most, video.name)

    shots, reports, own = [], [], []
    for cut, clip, tracking in zip(cuts, clips, trackings, strict=True):
        frames = slice(0, len(video)) if video.is_picture else cut.frames
        motion = given and given_in_shot(given, frames, cut.picture)
        mark, keep = (spans_within(x, cut.frames, video.fps, len(video)) for x in spans)
        these = replace(
            wishes, motion=motion, mask=mask, background_depth=depth, mark=mark, keep=keep
        )
        shot, report, is_own = _recover_shot(clip, tracking, models, these, timings)
        shots.append(replace(shot, start=frames.start, picture=cut.picture))
        reports.append(report)
        own.append(is_own)
    scene = Scene(shots, video.size, scene_report(shots, reports) | {"seconds": timings})
    if wishes.motion is None:
        return scene.resampled(video.fps, len(video)) if len(footage) < len(video) else scene
    return with_motion(scene, wishes.motion, video, own)


def as_wished(scene: Scene, video: Video, wishes: Wishes) -> Scene:
    """A scene that was recovered before, with another motion or face, or without its clothes."""
    if wishes.mask is not None or wishes.background_depth is not None or not wishes.refine:
        raise InputError(
            "A saved scene is drawn as it was recovered; to change that, leave it out."
        )
    shots = []
    for shot in scene.shots:
        subject, *others = shot.people
        if wishes.subject not in (None, subject.number) and others:
            raise InputError(
                f"The saved scene's subject is {subject.number}; to change it, leave it out."
            )
        people = [replace(subject, appearance=wishes.appearance or subject.appearance), *others]
        bare = replace(shot, people=[replace(each, outlines=None) for each in people], things=None)
        shots.append(replace(shot, people=people) if wishes.clothed else bare)
    listed = [x | {"clothed": x["clothed"] and wishes.clothed} for x in scene.report["shots"]]
    scene = Scene(shots, scene.size, scene.report | {"shots": listed})
    return scene if wishes.motion is None else with_motion(scene, wishes.motion, video)


def _recover_shot(
    clip: Video, tracking: Tracking | None, models: SceneModels, wishes: Wishes, timings: Timings
) -> tuple[Shot, dict[str, Any], bool]:
    """The shot as filmed, its report, and whether the given motion is its subject's own."""
    given, depth = wishes.motion, wishes.background_depth
    faults = []
    if tracking and wishes.refine:
        with timings.step("faults"):
            chosen = None if wishes.subject is None else [wishes.subject]
            faults = find_faults(clip, tracking, chosen, wishes.mark, wishes.keep)
    with timings.step("motion"):
        filmed = recover_filmed(
            clip, tracking, given, wishes.subject, wishes.refine, models.landmarks, faults
        )
    is_own, motions = given is not None and filmed[0].report is None, [p.motion for p in filmed]
    progress.offer(motions[0])
    is_drawn = depth is not None or models.depth is not None  # or else only skeletons are wanted
    with timings.step("face"):
        faces: list[Tensor | None] = [None] * len(filmed)
        if tracking and len(clip) > 1:
            faces = track_faces(clip, motions, models.landmarks)
        people = []
        for each, face in zip(filmed, faces, strict=True):
            looks = wishes.appearance if each is filmed[0] else None
            if looks is None and is_drawn:
                looks = Appearance.from_video(clip, each.motion, models.landmarks)
            people.append(Person(each.motion, looks or Appearance(), face, each.number))
    if is_own:  # The given motion, not the search, says which of the subject's frames are broken.
        faults = [fault for fault in faults if fault.person != filmed[0].number]
        if filmed[0].broken.any():
            people[0] = replace(people[0], filmed=AsFilmed.of(motions[0], ~filmed[0].broken.any(1)))
    looks = people[0].appearance
    report: dict[str, Any] = {"people": [each.report for each in filmed]}
    report["face"] = {"drawn": looks.face is not None, "skin": looks.skin}

    masks = _masks(tracking, wishes.mask)
    shot, camera = Shot(people, faults=faults), (given if is_own and given else motions[0]).camera
    assert camera is not None
    if depth is not None:
        shot = replace(shot, background=known_background(depth, camera))
        report["background"] = {"scale_from": "given depth"}
    elif models.depth is not None:
        stays = is_own and len(clip) > 1
        replacement = None if given is None or stays else placement(given, motions[0], is_own)
        background, plates, report["background"] = estimate_background(
            clip, motions, masks, models.body, models.depth, timings, replacement
        )
        shot = replace(shot, background=background, plates=plates)

    if wishes.clothed and (tracking or wishes.mask is not None):
        if shot.background is not None and len(clip) > 1:
            with timings.step("things"):
                plates = shot.plates or make_plates(clip, motions, masks, models.body)[0]
                shot = replace(
                    shot, things=find_things(clip, filmed, masks, shot.background, plates)
                )
        with timings.step("outlines"):
            outlines = find_outlines(filmed, masks, shot.things, models.body)
        people = [replace(p, outlines=each) for p, each in zip(people, outlines, strict=True)]
    return replace(shot, people=people), report, is_own


def _masks(tracking: Tracking | None, given: Tensor | None) -> PersonMasks:
    def masks(frame: int, size: Size, person: int | None = None) -> Tensor:
        if given is not None:
            return torch.from_numpy(cover(given[frame].numpy() * np.uint8(255), size) > 127)
        if tracking is None or not tracking.people:
            return torch.zeros(size[::-1], dtype=torch.bool)
        return tracking.mask(frame, size, person)

    return masks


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
