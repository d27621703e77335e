"""Fitting our body to motion that is already 3D, and repairing it."""

from collections.abc import Sequence
from dataclasses import replace

import roma
import torch
from torch import Tensor

from remove_diffusers.body.skeleton import BODY_JOINTS, JOINT, PARENTS
from remove_diffusers.files import PathLike
from remove_diffusers.motion.fitting import terms
from remove_diffusers.motion.fitting.result import (
    KEY_POINTS,
    on_its_floor,
    to_motion,
    working_rate,
)
from remove_diffusers.motion.fitting.solver import shared_spread, solve
from remove_diffusers.motion.fitting.start import initial_state
from remove_diffusers.motion.fitting.state import State
from remove_diffusers.motion.formats import read_motion_file
from remove_diffusers.motion.keys import key_joints, presence
from remove_diffusers.motion.motion import Motion
from remove_diffusers.motion.prior.inputs import middle, repairer_input
from remove_diffusers.motion.prior.network import FPS, KEY_NAMES, LIMB_KEYS
from remove_diffusers.motion.prior.weights import trained
from remove_diffusers.motion.repairs import Report, find_repairs
from remove_diffusers.motion.series import fill_gaps, retime, smooth
from remove_diffusers.motion.sides import untangle

# Metres by which rigs disagree about where each key is: limbs, feet and hands, then the torso.
_LEEWAY = torch.tensor([0.004] * LIMB_KEYS + [0.012] * 4 + [0.03] * 3)[:, None]
_LEVEL = shared_spread(lengths=3, tilt=1e-4)


def load_motion(path: PathLike, refine: bool = True) -> tuple[Motion, Report]:
    """Any motion file that we read, on our body, and what was repaired in it."""
    source = read_motion_file(path)
    if isinstance(source, Motion):
        return refine_motion(source) if refine else (source, {})
    return _fit(source.joints, source.joint_names, source.fps, refine)


def fit_joints(
    joints: Tensor, joint_names: Sequence[str], fps: float, refine: bool = False
) -> Motion:
    """Our body, fitted to joint positions (T, J, 3) in metres with Y up; NaN marks a gap."""
    return _fit(torch.as_tensor(joints), joint_names, fps, refine)[0]


def refine_motion(motion: Motion) -> tuple[Motion, Report]:
    """Repair a motion. One with no fault to name comes back as it is."""
    report: Report = {"mean_change_mm": 0.0, "repairs": []}
    if not motion.refined:
        repaired, found = _fit(motion.joints, motion.joint_names, motion.fps, refine=True)
        if found["repairs"]:
            motion, report = _with_details(repaired, motion), found
    return replace(motion, refined=True), report


def _fit(joints: Tensor, names: Sequence[str], fps: float, refine: bool) -> tuple[Motion, Report]:
    keys, scale = key_joints(joints, names)
    rate = working_rate(fps)
    seen, sure = _retimed(keys, fps, rate)
    report: Report = {}
    if refine:
        state, planted = _repair(*_retimed(_untangled(keys, fps), fps, FPS), rate, len(seen))
        fitted = state.pose()[1][:, KEY_POINTS]
        limbs = (x[:, :LIMB_KEYS] for x in (seen, sure, fitted))
        report = find_repairs(*limbs, planted[:, :2] > 0.5, rate)
    else:
        weight = (
            terms.frame_weight(rate) * (0.05 + sure[..., None]) * sure.any(0)[:, None] / _LEEWAY
        )
        state = initial_state(seen).within_limits()
        evidence = terms.positions(KEY_POINTS, seen, weight)
        state = solve(state, [evidence, terms.natural_angles(rate, limits=False)], 4, _LEVEL)
        state = on_its_floor(state)
    state = replace(state, root=state.root - torch.tensor([0, state.floor[2], 0]))
    motion = to_motion(state, rate, scale).resampled(fps, len(joints))
    return replace(
        motion, present=presence(keys[..., 0].isfinite().any(1), fps), refined=refine
    ), report


def _hips(keys: Tensor) -> Tensor:
    return middle(fill_gaps(keys, keys.isfinite()), "hip")


def _retimed(keys: Tensor, fps: float, rate: float) -> tuple[Tensor, Tensor]:
    """The keys at another rate with their gaps filled, and (T, 19) which of them were seen."""
    known, hips = keys.isfinite().all(-1), _hips(keys)
    filled = fill_gaps(keys - hips, known) + hips
    return retime(filled, fps, rate), retime(known.double(), fps, rate) > 0.5


def _untangled(keys: Tensor, fps: float) -> Tensor:
    hips = _hips(keys)
    order, signs = untangle(keys - hips, KEY_NAMES, fps, views="zx")
    return hips + signs * (keys - hips).take_along_dim(order[..., None], 1)


def _repair(keys: Tensor, known: Tensor, rate: float, count: int) -> tuple[State, Tensor]:
    """Fit `count` frames at `rate` to what the repairer makes of keys at its own rate."""
    shown = repairer_input(keys.float(), known)
    belief = trained("repairer").believe(shown.features, shown.guess)
    targets, spread, planted = (
        retime(x.double(), FPS, rate, count)
        for x in (belief.joints + shown.path, belief.spread, belief.planted.sigmoid())
    )
    weight = terms.frame_weight(rate) / (0.5 * spread).hypot(_LEEWAY)
    evidence = [terms.positions(KEY_POINTS, targets, weight), terms.smoothness(rate, 12)]
    evidence += [terms.natural_angles(rate), terms.solid_body(rate), terms.footing(planted, rate)]
    state = on_its_floor(solve(initial_state(targets).within_limits(), evidence, 2, _LEVEL))
    return solve(state, [*evidence, terms.ground(planted, rate)], 6, _LEVEL), planted


def _with_details(repaired: Motion, original: Motion) -> Motion:
    """Give back what joint positions do not show: the fingers and how the head and hands face."""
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
    kept = {"shape": original.shape, "present": original.present, "camera": camera}
    return replace(repaired, rotations=rotations, **kept)
