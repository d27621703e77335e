"""The SMPL family's files. Its zero pose is our T-pose, so rotations carry over.

The shape parameters mean nothing without the licensed model, so the body is our average one.
"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import roma
import torch
from torch import Tensor

from remove_diffusers.body import rest_offsets
from remove_diffusers.body.skeleton import BODY_JOINTS, JOINT_NAMES
from remove_diffusers.body.smplx import COLLAR_LIFT, lift_collars
from remove_diffusers.camera import Camera
from remove_diffusers.errors import InputError
from remove_diffusers.motion.formats.checks import check_frames, frame_rate, numbers, stored_camera
from remove_diffusers.motion.grounding import Y_UP, Z_UP, stand
from remove_diffusers.motion.motion import Motion, plain_motion

HAND_JOINTS = (len(JOINT_NAMES) - BODY_JOINTS) // 2
ASSUMED_FPS = 30.0  # GVHMR's rate, and a single pose's
# A file's translation moves the model's origin. These lead from there, roughly, to the pelvis
# joint, about which the body turns, and on to the point between the hip joints.
SMPL_PELVIS, SMPLX_PELVIS = (0.0, -0.22, 0.03), (0.0, -0.35, 0.01)
PELVIS_TO_HIPS = (0.0, -0.09, -0.02)


def read_amass(data: Mapping[str, Any]) -> Motion:
    """An npz with SMPL, SMPL-H or SMPL-X `poses` and `trans`, and perhaps a camera."""
    poses = numbers(data, "poses", (None,) * max(2, data["poses"].ndim)).flatten(1)
    if poses.shape[1] not in (66, 72, 156, 165):
        raise InputError(
            f"its 'poses' has {poses.shape[1]} numbers a frame, where SMPL has 72, SMPL-H 156 "
            "and SMPL-X 165"
        )
    poses = poses.unflatten(1, (-1, 3))
    hands = poses[:, -2 * HAND_JOINTS :] if poses.shape[1] >= len(JOINT_NAMES) else None
    rates = [key for key in ("mocap_framerate", "mocap_frame_rate", "fps") if key in data]
    if not rates:
        raise InputError("it has no frame rate; add 'mocap_framerate'")
    pelvis = numbers(data, "trans", (len(poses), 3)) + torch.tensor(
        SMPLX_PELVIS if poses.shape[1] > len(JOINT_NAMES) else SMPL_PELVIS
    )
    motion = _motion(poses, hands, pelvis, frame_rate(data, rates[0]))
    return stand(replace(motion, camera=stored_camera(data, len(motion))), Z_UP)


def read_smpl_codec(data: Mapping[str, Any]) -> Motion:
    """Meshcapade's .smpl, in which everything but the body's pose is optional."""
    poses = numbers(data, "bodyPose", (None, None, 3))
    frames = len(poses)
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
    fps = frame_rate(data, "frameRate") if frames > 1 else ASSUMED_FPS
    return stand(_motion(poses, hands, pelvis, fps), Y_UP)


def read_gvhmr(path: Path) -> Motion:
    """GVHMR's hmr4d_results.pt, with the camera that sees the body as GVHMR's overlay does."""
    try:
        data = torch.load(path, map_location="cpu", weights_only=True)
    except Exception:  # On damage, the restricted unpickler raises errors of every kind.
        raise InputError("it is damaged or holds pickled objects, which are never run") from None
    if not isinstance(data, dict) or not isinstance(data.get("smpl_params_global"), dict):
        raise InputError("it has no 'smpl_params_global', so it is not GVHMR's hmr4d_results.pt")
    world, seen = data["smpl_params_global"], data.get("smpl_params_incam")
    body = numbers(world, "body_pose", (None, 3 * (BODY_JOINTS - 1))).unflatten(1, (-1, 3))
    frames = len(body)

    def placement(parameters: Mapping[str, Any]) -> tuple[Tensor, Tensor]:
        pelvis = numbers(parameters, "transl", (frames, 3)) + torch.tensor(SMPLX_PELVIS)
        return numbers(parameters, "global_orient", (frames, 3)), pelvis

    heading, pelvis = placement(world)
    motion = _motion(torch.cat([heading[:, None], body], dim=1), None, pelvis, ASSUMED_FPS)
    if isinstance(seen, dict) and "K_fullimg" in data:
        seen_heading, seen_pelvis = placement(seen)
        rotation = roma.rotvec_to_rotmat(seen_heading) @ roma.rotvec_to_rotmat(heading).mT
        shift = seen_pelvis - (rotation @ pelvis[..., None])[..., 0]
        K = numbers(data, "K_fullimg", (frames, 3, 3))
        width, height = (2 * K[0, :2, 2]).round().int().tolist()
        camera = Camera(K, roma.Rigid(rotation, shift).to_homogeneous(), (width, height))
        motion = replace(motion, camera=camera)
    return stand(motion, Y_UP)


def _motion(poses: Tensor, hands: Tensor | None, pelvis: Tensor, fps: float) -> Motion:
    check_frames(len(poses))
    offsets = rest_offsets()
    to_root = torch.tensor(PELVIS_TO_HIPS) - offsets[1:3].mean(0)
    root = pelvis + roma.rotvec_to_rotmat(poses[:, 0]) @ to_root
    body = lift_collars(poses[:, :BODY_JOINTS], COLLAR_LIFT)
    return plain_motion(body if hands is None else torch.cat([body, hands], 1), root, offsets, fps)
