"""The SMPL family's files. Its zero pose is our T-pose, so rotations carry over.

The shape parameters mean nothing without the licensed model, so the body is our average one.
"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import roma
import torch
from torch import Tensor

from remove_diffusers.body import rest_offsets
from remove_diffusers.body.skeleton import BODY_JOINTS, JOINT_NAMES
from remove_diffusers.body.smplx import COLLAR_LIFT, lift_collars
from remove_diffusers.errors import InputError
from remove_diffusers.motion.formats.checks import (
    checked_camera,
    numbers,
    per_frame,
    stated_rate,
    stored_camera,
)
from remove_diffusers.motion.formats.timing import Timing
from remove_diffusers.motion.grounding import Y_UP, Z_UP, stand
from remove_diffusers.motion.motion import Motion, plain_motion

HAND_JOINTS = (len(JOINT_NAMES) - BODY_JOINTS) // 2
GVHMR_FPS, AIST_FPS, POSE_FPS = 30.0, 60.0, 30.0  # assumed where no rate is given
# A file's translation moves the model's origin. These lead from there, roughly, to the pelvis
# joint, about which the body turns, and on to the point between the hip joints.
SMPL_PELVIS, SMPLX_PELVIS = (0.0, -0.22, 0.03), (0.0, -0.35, 0.01)
PELVIS_TO_HIPS = (0.0, -0.09, -0.02)


def read_amass(data: Mapping[str, Any], timing: Timing) -> Motion:
    """SMPL, SMPL-H or SMPL-X `poses` and `trans`, and perhaps a camera."""
    poses, hands, to_pelvis = _full_poses(data, "poses")
    pelvis = numbers(data, "trans", (len(poses), 3)) + to_pelvis
    fps = timing.rate(len(poses), stated_rate(data, "mocap_framerate", "mocap_frame_rate", "fps"))
    motion = _motion(poses, hands, pelvis, fps)
    return stand(replace(motion, camera=stored_camera(data, len(motion))), Z_UP)


def read_aist(data: Mapping[str, Any], timing: Timing) -> Motion:
    """AIST++'s `smpl_poses` and `smpl_trans`, which `smpl_scaling` divides into metres."""
    poses, hands, to_pelvis = _full_poses(data, "smpl_poses")
    fps = timing.rate(len(poses), usual=AIST_FPS)
    scaling = float(numbers(data, "smpl_scaling", ())) if "smpl_scaling" in data else 1.0
    if scaling < 1e-3:
        raise InputError(f"its 'smpl_scaling' is {scaling:g}; it must be 0.001 or more")
    pelvis = numbers(data, "smpl_trans", (len(poses), 3)) / scaling + to_pelvis
    return stand(_motion(poses, hands, pelvis, fps), Y_UP)


def _full_poses(data: Mapping[str, Any], key: str) -> tuple[Tensor, Tensor | None, Tensor]:
    """Every joint's rotation (T, J, 3), the fingers' if any, and the model's origin to pelvis."""
    poses = numbers(data, key, (None,) * max(2, np.ndim(data[key]))).flatten(1)
    if poses.shape[1] not in (66, 72, 156, 165):
        raise InputError(
            f"its {key!r} has {poses.shape[1]} numbers a frame, where SMPL has 72, SMPL-H 156 "
            "and SMPL-X 165"
        )
    poses = poses.unflatten(1, (-1, 3))
    hands = poses[:, -2 * HAND_JOINTS :] if poses.shape[1] >= len(JOINT_NAMES) else None
    is_smplx = poses.shape[1] > len(JOINT_NAMES)
    return poses, hands, torch.tensor(SMPLX_PELVIS if is_smplx else SMPL_PELVIS)


def read_smpl_codec(data: Mapping[str, Any], timing: Timing) -> Motion:
    """Meshcapade's .smpl, in which everything but the body's pose is optional."""
    poses = numbers(data, "bodyPose", (None, None, 3))
    frames = len(poses)
    is_pose = frames == 1
    fps = (
        timing.rate(frames, usual=POSE_FPS)
        if is_pose
        else timing.rate(frames, stated_rate(data, "frameRate"))
    )
    if poses.shape[1] not in (BODY_JOINTS, BODY_JOINTS + 2):
        raise InputError(f"its 'bodyPose' has {poses.shape[1]} joints, where 22 or 24 are needed")
    sides = ("leftHandPose", "rightHandPose")
    hands = None
    if all(side in data for side in sides):
        hands = torch.cat([numbers(data, side, (frames, HAND_JOINTS, 3)) for side in sides], dim=1)
    is_smplx = "smplVersion" not in data or numbers(data, "smplVersion", ()) >= 2
    pelvis = torch.tensor(SMPLX_PELVIS if is_smplx else SMPL_PELVIS).expand(frames, 3)
    if "bodyTranslation" in data:
        pelvis = pelvis + numbers(data, "bodyTranslation", (frames, 3))
    return stand(_motion(poses, hands, pelvis, fps), Y_UP)


def gvhmr_arrays(path: Path) -> dict[str, Any]:
    """GVHMR's hmr4d_results.pt, under the flat names with which ComfyUI's nodes save it."""
    try:
        data = torch.load(path, map_location="cpu", weights_only=True)
    except Exception:  # On damage, the restricted unpickler raises errors of every kind.
        raise InputError("it is damaged or holds pickled objects, which are never run") from None
    if not isinstance(data, dict) or not isinstance(data.get("smpl_params_global"), dict):
        raise InputError("it has no 'smpl_params_global', so it is not GVHMR's hmr4d_results.pt")
    arrays = data | data["smpl_params_global"]
    if isinstance(seen := data.get("smpl_params_incam"), dict):
        arrays |= {f"{key}_incam": value for key, value in seen.items()}
    return {k: v.detach().float() if isinstance(v, Tensor) else v for k, v in arrays.items()}


def read_gvhmr(data: Mapping[str, Any], timing: Timing) -> Motion:
    """GVHMR's result, with the camera that sees the body as GVHMR's overlay does."""
    body = numbers(data, "body_pose", (None, 3 * (BODY_JOINTS - 1))).unflatten(1, (-1, 3))
    frames = len(body)
    fps = timing.rate(frames, stated_rate(data, "fps"), usual=GVHMR_FPS)

    def placement(suffix: str) -> tuple[Tensor, Tensor]:
        pelvis = numbers(data, f"transl{suffix}", (frames, 3)) + torch.tensor(SMPLX_PELVIS)
        return numbers(data, f"global_orient{suffix}", (frames, 3)), pelvis

    heading, pelvis = placement("")
    motion = _motion(torch.cat([heading[:, None], body], dim=1), None, pelvis, fps)
    if "transl_incam" in data and "K_fullimg" in data:
        seen_heading, seen_pelvis = placement("_incam")
        rotation = roma.rotvec_to_rotmat(seen_heading) @ roma.rotvec_to_rotmat(heading).mT
        shift = seen_pelvis - (rotation @ pelvis[..., None])[..., 0]
        K = per_frame(data, "K_fullimg", frames, (3, 3))
        size = 2 * K[0, :2, 2]
        if "img_width" in data:
            size = torch.stack([numbers(data, key, ()) for key in ("img_width", "img_height")])
        poses = roma.Rigid(rotation, shift).to_homogeneous()
        motion = replace(motion, camera=checked_camera(K, poses, size))
    return stand(motion, Y_UP)


def _motion(poses: Tensor, hands: Tensor | None, pelvis: Tensor, fps: float) -> Motion:
    offsets = rest_offsets()
    to_root = torch.tensor(PELVIS_TO_HIPS) - offsets[1:3].mean(0)
    root = pelvis + roma.rotvec_to_rotmat(poses[:, 0]) @ to_root
    body = lift_collars(poses[:, :BODY_JOINTS], COLLAR_LIFT)
    return plain_motion(body if hands is None else torch.cat([body, hands], 1), root, offsets, fps)
