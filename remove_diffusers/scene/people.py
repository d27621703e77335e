"""The people of one shot: their motions as filmed, and the faults that each one showed."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from remove_diffusers.body import rest_offsets
from remove_diffusers.camera import Camera
from remove_diffusers.faults import Fault
from remove_diffusers.motion import Motion, recover_people
from remove_diffusers.motion.motion import plain_motion
from remove_diffusers.scene.broken_parts import PARTS, listed_parts
from remove_diffusers.scene.retargeting import seen_by, starts_on, strays_from
from remove_diffusers.tracking import LandmarkModels, Tracking
from remove_diffusers.video import Video

_EYE, _LOOKED_AT = (0.0, 1.5, 4.0), (0.0, 1.5, 0.0)  # the camera of a shot with nobody in it


@dataclass(frozen=True, eq=False)
class Filmed:
    """One person in the footage."""

    number: int
    motion: Motion
    broken: Tensor  # (T, 7) bool: the `PARTS` whose pixels do not show this motion
    report: dict[str, Any] | None = None  # None for a motion that was given


def recover_filmed(
    footage: Video,
    tracking: Tracking | None,
    given: Motion | None,
    subject: int | None,
    refine: bool,
    models: LandmarkModels,
    faults: list[Fault] | None = None,
) -> list[Filmed]:
    """Everyone, the subject first. `given` is the subject's if its camera shows it on them."""
    tracks = tracking.people if tracking else []
    sound = torch.zeros(len(footage), len(PARTS), dtype=torch.bool)
    own = given[: len(footage)] if given is not None and given.camera is not None else None
    if not tracks:
        return [Filmed(0, own or _nobody(footage, tracking), sound)]

    if subject is not None and subject >= len(tracks):  # they are in another shot
        subject = None
    candidates = range(len(tracks)) if subject is None else [subject]
    match = next((n for n in candidates if own and starts_on(own, tracks[n])), None)
    subject = subject if match is None else match
    people = {}
    if match is None or len(tracks) > 1:
        recovered = recover_people(footage, refine, subject, models, tracking, faults)
        for number, each in enumerate(recovered):
            broken = listed_parts(each.report.get("repairs", ()), len(footage), footage.fps)
            people[number] = Filmed(number, each.motion, broken, each.report)
    if own and own.camera and match is not None:
        people = {n: replace(p, motion=seen_by(p.motion, own.camera)) for n, p in people.items()}
        people[match] = Filmed(match, own, strays_from(own, tracks[match]))
    return [people.pop(subject or 0), *people.values()]


def _nobody(footage: Video, tracking: Tracking | None) -> Motion:
    """A person who is never present, to carry the camera. Its travel is left out."""
    assert tracking is not None
    count, offsets, moves = len(footage), rest_offsets(), tracking.egomotion
    eye = torch.tensor(_EYE).expand(count, 3)
    camera = Camera.looking_at(eye, torch.tensor(_LOOKED_AT), moves.focal, footage.size)
    camera.world_to_camera[:, :3] = moves.rotations @ camera.world_to_camera[:, :3]
    motion = plain_motion(
        torch.zeros(count, 22, 3), offsets[0].repeat(count, 1), offsets, footage.fps
    )
    return replace(motion, present=~motion.present, camera=camera)
