"""Fitting our body to motion that is already 3D, and repairing it."""

from collections.abc import Sequence
from dataclasses import replace

import roma
import torch
from torch import Tensor

from remove_diffusers.body.skeleton import BODY_JOINTS, JOINT, PARENTS
from remove_diffusers.files import PathLike
from remove_diffusers.motion.denoising import denoise
from remove_diffusers.motion.fault_report import Report, find_repairs
from remove_diffusers.motion.fitting import terms
from remove_diffusers.motion.fitting.result import (
    KEY_POINTS,
    check_duration,
    to_motion,
    with_floor_height,
    working_rate,
)
from remove_diffusers.motion.fitting.solver import one_thread, shared_spread, solve
from remove_diffusers.motion.fitting.start import initial_state
from remove_diffusers.motion.fitting.state import State
from remove_diffusers.motion.formats import read_motion_file
from remove_diffusers.motion.grounding import level_feet
from remove_diffusers.motion.key_joints import key_joints, presence, retimed_keys
from remove_diffusers.motion.motion import Motion
from remove_diffusers.motion.prior.network import FPS, LIMB_KEYS
from remove_diffusers.series import frames_at, retime, smooth

# Metres by which rigs disagree about where each key is: limbs, feet and hands, then the torso.
_RIG_TOLERANCE = torch.tensor([0.004] * LIMB_KEYS + [0.012] * 4 + [0.03] * 3)[:, None]
_LEVEL = shared_spread(lengths=3, tilt=1e-4)


def load_motion(
    path: PathLike, refine: bool = True, fps: float | None = None
) -> tuple[Motion, Report]:
    """Any motion file that we read, on our body, and what was repaired in it.

    `fps` is the rate of a file that states none. Without it, `motion.notes` says what was assumed.
    """
    source = read_motion_file(path, fps, check_duration if refine else None)
    if isinstance(source, Motion):
        motion, report = refine_motion(source) if refine else (source, {})
    else:
        motion, report = _fit(source.joints, source.joint_names, source.fps, refine)
        if source.unedited is not None:
            present = motion.present & source.unedited.present
            motion = replace(_with_original_details(motion, source.unedited), present=present)
    return replace(motion, notes=source.notes), report


Motion.load = staticmethod(lambda path, fps=None: load_motion(path, refine=False, fps=fps)[0])


def fit_joints(
    joints: Tensor, joint_names: Sequence[str], fps: float, refine: bool = False
) -> Motion:
    """Our body, fitted to joint positions (T, J, 3) in metres with Y up; NaN marks a gap."""
    return _fit(torch.as_tensor(joints), joint_names, fps, refine)[0]


def refine_motion(motion: Motion) -> tuple[Motion, Report]:
    """Repair a motion. One with no fault is returned unchanged."""
    report: Report = {"mean_change_mm": 0.0, "repairs": [], "unsure": []}
    if not motion.refined:
        repaired, found = _fit(motion.joints, motion.joint_names, motion.fps, refine=True)
        if found["repairs"]:
            motion, report = _with_original_details(repaired, motion), found
    return replace(motion, refined=True), report


@one_thread()
def _fit(joints: Tensor, names: Sequence[str], fps: float, refine: bool) -> tuple[Motion, Report]:
    check_duration(len(joints) / fps)
    keys, scale = key_joints(joints, names)
    rate = working_rate(fps)
    seen, known = retimed_keys(keys, fps, rate)
    report: Report = {}
    if refine:
        state, planted = _repair(keys, fps, rate)
        fitted = state.pose()[1][:, KEY_POINTS]
        seen, known, fitted = (x[:, :LIMB_KEYS] for x in (seen, known, fitted))
        report = find_repairs(seen, known, fitted, planted[:, :2] > 0.5, rate)
    else:
        trust = (0.05 + known[..., None]) * known.any(0)[:, None]
        weight = terms.frame_weight(rate) * trust / _RIG_TOLERANCE
        state = initial_state(seen).within_limits()
        evidence = terms.positions(KEY_POINTS, seen, weight)
        state = solve(state, [evidence, terms.angle_prior(rate, limits=False)], 4, _LEVEL)
    state = replace(state, root=state.root - torch.tensor([0, state.floor[2], 0]))
    motion = to_motion(state, rate, scale).resampled(fps, len(joints))
    if not refine:  # No floor held the feet, and positions alone do not say where the soles are.
        motion = level_feet(motion)
    present = presence(keys[..., 0].isfinite().any(1), fps)
    return replace(motion, present=present, refined=refine), report


def _repair(keys: Tensor, fps: float, rate: float) -> tuple[State, Tensor]:
    """The fit at `rate` to the denoised keys, and (T, 4) the planted feet."""
    count = frames_at(len(keys), fps, rate)
    targets, spread, planted = (retime(x, FPS, rate, count) for x in denoise(keys, fps))
    frame_weight, limbs = terms.frame_weight(rate), KEY_POINTS[:LIMB_KEYS]
    # Pose weighs more than position, so a skating foot is fixed by moving the whole body.
    posture = targets - targets[:, :LIMB_KEYS].mean(1, keepdim=True)
    whiten = (frame_weight / (0.3 * spread).hypot(_RIG_TOLERANCE)).diag_embed()
    evidence = [
        terms.posture(KEY_POINTS, limbs, posture, whiten),
        terms.positions(terms.HIPS, targets[:, :2], frame_weight / (spread[:, :2] + 0.02)),
        terms.smoothness(rate, 2.5, smooth(targets, 0.04 * rate)),
        terms.angle_prior(rate),
        terms.self_collision(rate),
        terms.foot_contact(planted, rate),
    ]
    state = with_floor_height(solve(initial_state(targets).within_limits(), evidence, 2, _LEVEL))
    return solve(state, [*evidence, terms.ground(planted, rate)], 5, _LEVEL), planted


def _with_original_details(repaired: Motion, original: Motion) -> Motion:
    """Restore what joint positions do not show: the fingers and how the head and hands face."""
    change = repaired.joints - original.joints
    lift = change[:, 0, 1].median()
    rotations = repaired.rotations.clone()
    rotations[:, BODY_JOINTS:] = original.rotations[:, BODY_JOINTS:]
    for joint in (JOINT[name] for name in ("head", "left_wrist", "right_wrist")):
        fitted = roma.rotvec_to_rotmat(rotations[:, joint])
        given = repaired.posed[0][:, PARENTS[joint]].mT @ original.posed[0][:, joint]
        # Where the limb had to be moved far, or turned about, its old direction is wrong too.
        moved = (change[:, joint] - change[:, 0]).norm(dim=-1)
        turned = roma.rotmat_geodesic_distance(repaired.posed[0][:, 0], original.posed[0][:, 0])
        doubt = smooth(((moved > 0.12) | (turned > 1)).float(), 0.05 * original.fps)
        step = roma.rotmat_to_rotvec(fitted.mT @ given) * (1 - 3 * doubt).clamp(min=0)[:, None]
        rotations[:, joint] = roma.rotmat_to_rotvec(fitted @ roma.rotvec_to_rotmat(step))
    camera = original.camera
    if camera is not None:
        poses = camera.world_to_camera.clone()
        poses[:, :3, 3] -= lift * poses[:, :3, 1]
        camera = replace(camera, world_to_camera=poses)
    return replace(
        repaired,
        rotations=rotations,
        shape=original.shape,
        head_scale=original.head_scale,
        present=original.present,
        camera=camera,
    )
