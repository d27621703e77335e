"""The faults and the amount of people's motion, from the tracker's raw landmarks.

The fitted body is not used: its fixed bones and planted feet would hide what is to be measured.
"""

import math

import torch
from torch import Tensor

from remove_diffusers.camera import intrinsics
from remove_diffusers.evaluation.metrics import Score, Scores
from remove_diffusers.series import fill_gaps, neighbours, smooth
from remove_diffusers.tracking import LANDMARK, Track, Tracking
from remove_diffusers.tracking.pose import LIMB_LANDMARKS, SIDES


def _both(*parts: str) -> list[int]:
    return [LANDMARK[f"{side}_{part}"] for part in parts for side in SIDES]


BONE_STARTS = _both("shoulder", "elbow", "hip", "knee")
BONE_ENDS = _both("elbow", "wrist", "knee", "ankle")
SOLES = _both("heel", "toe")
RATE = 16  # Hz; speeds are taken at the video models' own rate, whatever the clip's
STILL_SPEED = 0.03  # m/s, about what the tracker reads on a still picture
FASTEST_TURN = math.radians(900)  # a second
AIRBORNE = 0.08  # metres above the floor
CAMERA_DRIFT = 0.08  # of the background's depth; a camera that goes further is travelling

KEYS = ("motion_amount", "limb_length_change", "flips", "jerk", "foot_skate", "floor_penetration")


def motion_scores(tracking: Tracking) -> Scores:
    """`person_share`, and the scores of `KEYS`: in each frame, the mean over those who show."""
    if not tracking.people:
        return dict.fromkeys(KEYS, Score(reason="nobody was found")) | {"person_share": Score(0.0)}
    anyone = torch.stack([person.seen for person in tracking.people]).any(0).float()
    people = [_person_scores(track, tracking) for track in tracking.people]
    scores = {"person_share": mean_score(anyone)}
    for key in KEYS:
        curves = [each[key].curve for each in people if each[key].curve]
        scores[key] = mean_score(torch.tensor(curves).nanmean(0)) if curves else people[0][key]
    return scores


def _person_scores(track: Track, tracking: Tracking) -> Scores:
    fps = tracking.fps
    shown = track.visibility > 0.5
    travels = bool(tracking.egomotion.translations.norm(dim=-1).max() > CAMERA_DRIFT)
    points = _steadied(track.points, tracking, travels).where(shown[..., None], torch.nan)
    scale = _pixels_per_metre(track, fps)
    joints, per_metre = (
        _at_rate(points[:, LIMB_LANDMARKS], fps),
        _at_rate(scale[:, None, None], fps),
    )
    # Speeds span two frames, which halves the tracker's noise in them.
    velocity = (joints[2:] - joints[:-2]) / per_metre[2:] * RATE / 2
    jerk = joints.diff(n=3, dim=0) / per_metre[3:] * RATE**3
    scores = {
        "motion_amount": mean_score(velocity.norm(dim=-1).nanmean(1)),
        "limb_length_change": mean_score(_limb_length_change(track, shown, scale)),
        "flips": mean_score(fps * _flips(track, points / scale[:, None, None], fps)),
        "jerk": mean_score(jerk.norm(dim=-1).nanmean(1)),
    }
    if travels:
        moving_floor = Score(reason="the camera travels, so the floor moves in the picture")
        return scores | {"foot_skate": moving_floor, "floor_penetration": moving_floor}
    depth = _depth_below_floor(track, points, scale, tracking.egomotion.focal)
    grounded = points[:, SOLES].where((depth > -AIRBORNE)[:, None, None], torch.nan)
    skate = _skate(_at_rate(grounded, fps)) / per_metre[2:, 0, 0] * RATE / 2
    return scores | {
        "foot_skate": mean_score(skate, "the feet are not seen on the floor"),
        "floor_penetration": mean_score(depth.clamp(min=0), "the feet are not seen on the floor"),
    }


def mean_score(curve: Tensor, why_not: str = "the person is seen too briefly") -> Score:
    if curve.isnan().all():
        return Score(reason=why_not)
    return Score(float(curve.nanmean()), curve=curve.tolist())


def _steadied(points: Tensor, tracking: Tracking, travels: bool) -> Tensor:
    """Pixels (T, N, 2) as the middle frame's camera sees them. Only a drift in place is undone."""
    camera = tracking.egomotion
    K = intrinsics(camera.focal, tracking.size)
    rays = torch.nn.functional.pad(points, (0, 1), value=1) @ K.inverse().T
    if not travels:
        rays = rays - camera.translations[:, None].float()
    rotations = camera.rotations.float()
    seen = rays @ rotations @ rotations[len(points) // 2].T @ K.T
    return (seen[..., :2] / seen[..., 2:]).where(seen[..., 2:] > 0.3, torch.nan)


def _pixels_per_metre(track: Track, fps: float) -> Tensor:
    """(T,) at the person's distance, smoothed so that only a change of distance changes it."""
    pixels, metres = (
        points[:, LIMB_LANDMARKS, :2].std(1).norm(dim=-1)
        for points in (track.points, track.points_3d)
    )
    return smooth(fill_gaps(pixels / metres, track.seen), 0.5 * fps)


def _at_rate(values: Tensor, fps: float) -> Tensor:
    """Values (T, N, C) at `RATE`. They are not smoothed, which would hide jerk."""
    before, after, blend = neighbours(
        len(values), fps / RATE, int((len(values) - 1) * RATE / fps) + 1
    )
    return values[before].lerp(values[after], blend[:, None, None])


def _skate(soles: Tensor) -> Tensor:
    """The least distance (T - 2,) that heels or toes (T, 4, 2) move in two frames.

    Either side may pair with either, since a swap of sides is a flip and not a slide. A hidden foot
    may be the planted one, so any NaN gives NaN.
    """
    soles = soles.unflatten(1, (2, 2))  # time, part, side
    return (soles[2:, :, :, None] - soles[:-2, :, None]).norm(dim=-1).amin((1, 2, 3))


def _limb_length_change(track: Track, shown: Tensor, scale: Tensor) -> Tensor:
    """(T,). The tracker's own 3D bones keep near usual lengths, so only their depth is used."""
    across = (track.points[:, BONE_ENDS] - track.points[:, BONE_STARTS]) / scale[:, None, None]
    along = track.points_3d[:, BONE_ENDS, 2:] - track.points_3d[:, BONE_STARTS, 2:]
    lengths = torch.cat([across, along], dim=-1).norm(dim=-1)
    lengths = lengths.where(shown[:, BONE_ENDS] & shown[:, BONE_STARTS], torch.nan)
    return (lengths / lengths.nanmedian(0).values - 1).abs().nanmean(1)


def _flips(track: Track, metres: Tensor, fps: float) -> Tensor:
    """(T - 1,) 1 where the trunk or a pair of limbs flips, else 0; NaN where nobody is seen."""
    left, right = track.points_3d[:, _both("hip", "shoulder")].unflatten(1, (2, 2)).sum(1).unbind(1)
    cosine = torch.cosine_similarity((left - right)[1:], (left - right)[:-1], dim=-1)
    flipped = cosine < math.cos(min(max(FASTEST_TURN / fps, math.radians(60)), math.pi))
    for parts in (("elbow", "wrist"), ("knee", "ankle")):
        limbs = metres[:, _both(*parts)].unflatten(1, (2, 2))  # time, part, side
        kept, swapped = (
            (now - limbs[:-1]).norm(dim=-1).mean((1, 2)) for now in (limbs[1:], limbs[1:].flip(2))
        )
        flipped |= (kept > max(0.2, 3 / fps)) & (swapped < kept / 2)
    return flipped.float().where(track.seen[1:] & track.seen[:-1], torch.nan)


def _depth_below_floor(track: Track, points: Tensor, scale: Tensor, focal: float) -> Tensor:
    """(T,) metres, negative in the air; NaN unless both feet show.

    A point on a flat floor lies at row `horizon + camera height * pixels per metre`, and that line
    is fitted to the lower foot over the clip.
    """
    rows, lowest = points[:, SOLES, 1].max(1)
    known = rows.isfinite()
    if not known.any():
        return rows
    behind_hips = track.points_3d[:, SOLES, 2].gather(1, lowest[:, None])[:, 0]
    at_foot = focal / (focal / scale + behind_hips).clamp(min=0.3)
    horizons = rows - torch.linspace(0, 3, 61)[:, None] * at_foot
    depths = (horizons - horizons.nanmedian(1, keepdim=True).values) / at_foot
    return depths[depths[:, known].abs().mean(1).argmin()]
