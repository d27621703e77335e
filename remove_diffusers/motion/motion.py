"""One person's motion, and its file."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import roma
import torch
from torch import Tensor

from remove_diffusers.body import SHAPE_NAMES
from remove_diffusers.body.skeleton import JOINT_NAMES, forward_kinematics, resting_fingers
from remove_diffusers.camera.pinhole import Camera
from remove_diffusers.errors import InputError
from remove_diffusers.files import PathLike, atomic_path
from remove_diffusers.series import neighbours

FORMAT_VERSION = 1
CHECKSUMMED = ("joints", "rotations", "root", "offsets")  # so that a reader can tell an edit


@dataclass(frozen=True, eq=False)
class Motion:
    """A body's pose in each frame, on the skeleton of `body.skeleton`. Tensors are float32."""

    fps: float
    rotations: Tensor  # (T, 52, 3) axis-angle, each relative to its parent
    root: Tensor  # (T, 3) the pelvis in the world, metres
    offsets: Tensor  # (52, 3) each joint from its parent in the T-pose; row 0 is standing height
    shape: Tensor  # (3,) the body's build; see `body.SHAPE_NAMES`
    present: Tensor  # (T,) bool, false while the person is out of the picture
    camera: Camera | None = None  # the source video's
    refined: bool = False  # then refining it again changes nothing
    head_scale: float = 1.0  # the head's size, over an adult's on such a body
    notes: tuple[str, ...] = ()  # sentences for the user about how its file was read; not saved

    joint_names = JOINT_NAMES
    # Reads any motion file without repairing it. The readers import this class, so they set it.
    load: ClassVar[Callable[..., "Motion"]]  # (path, fps=None)

    def __len__(self) -> int:
        return len(self.root)

    def __getitem__(self, frames: slice | Tensor) -> "Motion":
        return replace(
            self,
            rotations=self.rotations[frames],
            root=self.root[frames],
            present=self.present[frames],
            camera=None if self.camera is None else self.camera[frames],
        )

    @cached_property
    def posed(self) -> tuple[Tensor, Tensor]:
        """The joints' world orientations (T, 52, 3, 3) and positions (T, 52, 3)."""
        return forward_kinematics(roma.rotvec_to_rotmat(self.rotations), self.root, self.offsets)

    @property
    def joints(self) -> Tensor:
        """World positions (T, 52, 3) in metres."""
        return self.posed[1]

    def resampled(self, fps: float, length: int | None = None) -> "Motion":
        """The same motion at another frame rate. Past its end, the last pose holds."""
        if length is None:
            length = max(1, round(len(self) * fps / self.fps))
        before, after, blend = neighbours(len(self), self.fps / fps, length)
        blend = blend[:, None]

        def turn(rotations: Tensor) -> Tensor:
            step = roma.rotmat_to_rotvec(rotations[before].mT @ rotations[after])
            return rotations[before] @ roma.rotvec_to_rotmat(blend[:, None] * step)

        nearest = self[before.where(blend[:, 0] < 0.5, after)]
        camera = nearest.camera
        if self.camera is not None and camera is not None:
            poses = self.camera.world_to_camera
            blended = poses[before].lerp(poses[after], blend[:, None])
            blended[:, :3, :3] = turn(poses[:, None, :3, :3])[:, 0]
            K = self.camera.K[before].lerp(self.camera.K[after], blend[:, None])
            camera = replace(camera, K=K, world_to_camera=blended)
        return replace(
            nearest,
            fps=fps,
            rotations=roma.rotmat_to_rotvec(turn(roma.rotvec_to_rotmat(self.rotations))),
            root=self.root[before].lerp(self.root[after], blend),
            camera=camera,
        )

    def save(self, path: PathLike) -> None:
        """Write an .npz that opens without pickle."""
        if Path(path).suffix.lower() != ".npz":
            raise InputError(f"{path} would hold an npz; end its name in .npz, or use write_bvh.")
        arrays: dict = {
            "format_version": FORMAT_VERSION,
            "fps": self.fps,
            "joints": self.joints,
            "joint_names": JOINT_NAMES,
            "rotations": self.rotations,
            "root": self.root,
            "offsets": self.offsets,
            "shape": self.shape,
            "head_scale": self.head_scale,
            "present": self.present,
            "refined": self.refined,
        }
        arrays["checksums"] = np.array([checksum(arrays[key]) for key in CHECKSUMMED], np.uint32)
        if self.camera is not None:
            K = self.camera.K
            arrays["K"] = K[0] if (K[0] == K).all() else K
            arrays["world_to_camera"] = self.camera.world_to_camera
            arrays["image_size"] = self.camera.size
        with atomic_path(path) as partial, partial.open("wb") as file:
            np.savez(file, **arrays)


def checksum(values: Any) -> int:
    return zlib.crc32(np.asarray(values).astype("<f4").tobytes())


def plain_motion(rotations: Tensor, root: Tensor, offsets: Tensor, fps: float) -> Motion:
    """A motion of average build from rotations (T, 52, 3), or (T, 22, 3) with resting hands."""
    if rotations.shape[1] < len(JOINT_NAMES):
        rotations = torch.cat([rotations, resting_fingers().expand(len(root), -1, -1)], dim=1)
    present = torch.ones(len(root), dtype=torch.bool)
    return Motion(fps, rotations, root, offsets, torch.zeros(len(SHAPE_NAMES)), present)


@dataclass(frozen=True, eq=False)
class JointPositions:
    """Motion known only by where its joints are."""

    joints: Tensor  # (T, J, 3) metres, Y up; NaN where a joint is missing
    joint_names: tuple[str, ...]
    fps: float
    unedited: Motion | None = None  # the motion in whose file these joints were edited
    notes: tuple[str, ...] = ()  # as in `Motion`
