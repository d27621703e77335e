"""From a video to one person's motion."""

from dataclasses import dataclass, replace
from typing import Any

import roma
import torch

from remove_diffusers.body.skeleton import BODY_JOINTS
from remove_diffusers.camera.pinhole import Camera
from remove_diffusers.errors import InputError
from remove_diffusers.motion.body_shape import fitted_shape
from remove_diffusers.motion.directions import swing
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
from remove_diffusers.motion.image_fit import fit_and_repair, fit_to_landmarks
from remove_diffusers.motion.key_joints import presence
from remove_diffusers.motion.lifting import ResampledTrack, lift
from remove_diffusers.motion.motion import Motion
from remove_diffusers.progress import Timings
from remove_diffusers.tracking import LandmarkModels, Track, Tracking, track_people
from remove_diffusers.video import read_video


@dataclass(frozen=True, eq=False)
class Recovery:
    motion: Motion  # with the video's camera
    tracking: Tracking
    track: Track  # the person who was followed
    report: Report


def recover_motion(
    video: Any,
    refine: bool = True,
    subject: int | None = None,
    models: LandmarkModels | None = None,
    tracking: Tracking | None = None,
) -> Recovery:
    """One person's motion in anything that `read_video` reads, at the video's own frame rate.

    `subject` 0, the default, is the person who is largest over the clip. Pass `tracking` to
    follow another person, or to compare `refine`, without tracking again.
    """
    video, seconds, subject = read_video(video), Timings(), subject or 0
    check_duration(video.duration)
    if subject < 0:
        raise InputError(f"The subject is {subject}; people are numbered from 0, the largest.")
    if tracking is None:
        with seconds.step("tracking"):
            tracking = track_people(video, models)
    people = len(tracking.people)
    if not people:
        raise InputError(f"Found nobody to follow in {video.name}; a person must be in view.")
    if subject >= people:
        raise InputError(f"There is no subject {subject}: {video.name} shows 0 to {people - 1}.")

    track = tracking.people[subject]
    with seconds.step("fitting"):
        motion, repairs = _fit(track, tracking, refine)
    report = {"people": people, "subject": subject, **repairs, "seconds": seconds}
    return Recovery(motion, tracking, track, report)


@one_thread()
def _fit(track: Track, tracking: Tracking, refine: bool) -> tuple[Motion, Report]:
    fps, rate = tracking.fps, working_rate(tracking.fps)
    observed = ResampledTrack.of(track, tracking, rate)
    lifted = lift(track, tracking, rate, learnt=refine)
    if refine:
        hands = wrist_term(track.hands, fps, rate, lifted.view)
        state, repairs = fit_and_repair(observed, lifted, rate, hands)
    else:
        state, repairs = fit_to_landmarks(observed, lifted, rate), {}
    state, camera = _levelled(state, lifted.camera)
    motion = replace(to_motion(state, rate), camera=camera).resampled(fps, len(track.seen))
    assert motion.camera is not None
    fingers = finger_rotations(track.hands, fps)
    motion = replace(
        motion,
        rotations=torch.cat([motion.rotations[:, :BODY_JOINTS], fingers], dim=1),
        shape=fitted_shape(motion, motion.camera, track, tracking),
        present=presence(track.seen, fps),
        refined=refine,
    )
    return above_floor(motion) if refine else motion, repairs


def _levelled(state: State, camera: Camera) -> tuple[State, Camera]:
    """The same scene with its floor at y = 0 and the person starting over the origin."""
    a, b, c = state.floor.tolist()
    turn = swing(torch.tensor([-a, 1, -b]), torch.tensor([0.0, 1, 0])).double()
    x, _, z = state.root[0].tolist()
    move = roma.Rigid(turn, -turn @ turn.new_tensor([x, a * x + b * z + c, z]))
    poses = camera.world_to_camera @ move.inverse().to_homogeneous().float()
    state = replace(state, root=move[None].apply(state.root), orientation=turn @ state.orientation)
    return state, replace(camera, world_to_camera=poses)
