"""From a video to the motion of its people."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from remove_diffusers.body.skeleton import BODY_JOINTS
from remove_diffusers.camera.pinhole import Camera
from remove_diffusers.errors import InputError, NobodyFound
from remove_diffusers.faults import Fault, corrected_track, find_faults, listed
from remove_diffusers.motion.body_shape import fitted_shape
from remove_diffusers.motion.calibration import Calibration
from remove_diffusers.motion.fault_report import Report
from remove_diffusers.motion.fitting.result import (
    above_floor,
    check_duration,
    to_motion,
    working_rate,
)
from remove_diffusers.motion.fitting.solver import one_thread
from remove_diffusers.motion.fitting.state import State
from remove_diffusers.motion.hands import finger_rotations, wrist_term
from remove_diffusers.motion.head_size import head_scale
from remove_diffusers.motion.image_fit import fit_and_repair, fit_to_landmarks
from remove_diffusers.motion.key_joints import presence
from remove_diffusers.motion.lifting import lift
from remove_diffusers.motion.motion import Motion
from remove_diffusers.motion.resampled_track import ResampledTrack
from remove_diffusers.progress import Timings
from remove_diffusers.tracking import LandmarkModels, Track, Tracking, track_people
from remove_diffusers.video import read_video

_SIZES = (0.55, 1.25)  # how tall one person may be beside another on the same floor


@dataclass(frozen=True, eq=False)
class Recovery:
    motion: Motion  # with the video's camera
    tracking: Tracking
    track: Track  # the person who was followed
    report: Report
    faults: list[Fault]  # theirs, as the report lists them


@dataclass(frozen=True, eq=False)
class _World:
    """What the subject's fit fixes for everyone else."""

    calibration: Calibration
    origin: Tensor  # (3,) on the floor, from the first frame's camera


def recover_motion(
    video: Any,
    refine: bool = True,
    subject: int | None = None,
    models: LandmarkModels | None = None,
    tracking: Tracking | None = None,
    faults: Sequence[Fault] | None = None,
) -> Recovery:
    """One person's motion in anything that `read_video` reads, at the video's own frame rate.

    `subject` 0, the default, is the person who is largest over the clip. Pass `tracking` to
    follow another person, or to compare `refine`, without tracking again, and `faults` from
    `find_faults` to decide what is broken yourself.
    """
    return _recover(video, refine, subject or 0, models, tracking, faults, everyone=False)[0]


def recover_people(
    video: Any,
    refine: bool = True,
    subject: int | None = None,
    models: LandmarkModels | None = None,
    tracking: Tracking | None = None,
    faults: Sequence[Fault] | None = None,
) -> list[Recovery]:
    """As `recover_motion`, for each of `tracking.people` in order, all in one world.

    The subject's motion is the one that `recover_motion` gives, and sets the camera and the floor.
    """
    return _recover(video, refine, subject or 0, models, tracking, faults, everyone=True)


def check_subject(subject: int, people: int, name: str) -> None:
    if subject < 0:
        raise InputError(f"The subject is {subject}; people are numbered from 0, the largest.")
    if not people:
        raise NobodyFound(f"Found nobody to follow in {name}; a person must be in view.")
    if subject >= people:
        raise InputError(f"There is no subject {subject}: {name} shows 0 to {people - 1}.")


def _recover(
    video: Any,
    refine: bool,
    subject: int,
    models: LandmarkModels | None,
    tracking: Tracking | None,
    faults: Sequence[Fault] | None,
    everyone: bool,
) -> list[Recovery]:
    video, seconds = read_video(video), Timings()
    check_duration(video.duration)
    check_subject(min(subject, 0), 1, video.name)  # a negative one, before the long work
    if tracking is None:
        with seconds.step("tracking"):
            tracking = track_people(video, models)
    people = len(tracking.people)
    check_subject(subject, people, video.name)

    recoveries, world = {}, None
    others = [person for person in range(people) if everyone and person != subject]
    if refine and faults is None:
        with seconds.step("faults"):
            faults = find_faults(video, tracking, [subject, *others])
    for person in (subject, *others):
        own = [fault for fault in faults or () if refine and fault.person == person]
        track = corrected_track(tracking.people[person], own)
        with seconds.step("fitting"):
            motion, repairs, world = _fit(track, tracking, person, refine, world)
        repairs |= listed(own, video.fps) if refine else {}
        report = {"people": people, "subject": person, **repairs, "seconds": seconds}
        recoveries[person] = Recovery(motion, tracking, tracking.people[person], report, own)
    return [recoveries[person] for person in sorted(recoveries)]


@one_thread()
def _fit(
    track: Track, tracking: Tracking, person: int, refine: bool, world: _World | None
) -> tuple[Motion, Report, _World]:
    """Without a `world`, this person sets it."""
    fps, rate = tracking.fps, working_rate(tracking.fps)
    observed = ResampledTrack.of(track, tracking, rate)
    lifted = lift(track, tracking, rate, refine, world.calibration if world else None)
    tilts = world is None and not lifted.calibration.from_lines
    if refine:
        hands = wrist_term(track.hands, fps, rate, lifted.landmark_view)
        state, repairs = fit_and_repair(observed, lifted, rate, hands, tilts)
    else:
        state, repairs = fit_to_landmarks(observed, lifted, rate), {}
    if world is None:
        state, world = _levelled(state, lifted.calibration)
    motion = _placed(state, world, world.calibration.camera(observed), rate)
    motion = motion.resampled(fps, len(track.seen))
    camera = motion.camera
    assert camera is not None
    motion = replace(motion, head_scale=head_scale(motion, camera, tracking, person))
    fingers = finger_rotations(track.hands, fps)
    motion = replace(
        motion,
        rotations=torch.cat([motion.rotations[:, :BODY_JOINTS], fingers], dim=1),
        shape=fitted_shape(motion, camera, tracking, person),
        present=presence(track.seen, fps),
        refined=refine,
    )
    return above_floor(motion) if refine else motion, repairs, world


def _levelled(state: State, calibration: Calibration) -> tuple[State, _World]:
    """The same scene turned until its floor is level, with the origin under the person's start."""
    a, b, c = state.floor.tolist()
    normal, axes = normalize(torch.tensor([-a, 1, -b]), dim=0), calibration.axes
    calibration = replace(calibration, up=axes @ normal)
    turn = (calibration.axes.T @ axes).double()
    root, floor = state.root @ turn.T, state.floor.new_tensor([0, 0, c * normal[1]])
    state = replace(state, root=root, orientation=turn @ state.orientation, floor=floor)
    return state, _World(calibration, torch.stack([root[0, 0], floor[2], root[0, 2]]))


def _placed(state: State, world: _World, camera: Camera, rate: float) -> Motion:
    """Scaled about the camera, which keeps the picture, until the body's floor is the world's.

    Someone who would need an unlikely size is on another level, and stays 1.70 m tall.
    """
    poses = camera.world_to_camera.inverse()
    eye = poses[:, :3, 3].double()
    scale = float((eye[:, 1].mean() - world.origin[1]) / (eye[:, 1].mean() - state.floor[2]))
    scale = scale if _SIZES[0] < scale < _SIZES[1] else 1
    state = replace(state, root=state.root - eye + (eye - world.origin) / scale)
    poses[:, :3, 3] -= world.origin
    camera = replace(camera, world_to_camera=poses.inverse().contiguous())
    return replace(to_motion(state, rate, scale), camera=camera)
