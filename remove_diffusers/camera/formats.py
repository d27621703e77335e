"""Readers for camera files: CameraCtrl and RealEstate10K text, ReCamMaster and nerfstudio JSON."""

import json
import re
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from remove_diffusers.camera.pinhole import OPENGL_AXES
from remove_diffusers.camera.trajectory import Trajectory
from remove_diffusers.errors import InputError

MAX_BYTES = 50_000_000
_LARGEST_COORDINATE = 1e8
# Columns are OpenCV's camera axes in Unreal's.
_UNREAL_AXES = torch.tensor([[0.0, 0, 1], [1, 0, 0], [0, -1, 0]], dtype=torch.float64)


def read_camera_file(path: Path, choice: str | None = None) -> Trajectory:
    """Read a camera file. `choice` names one of a ReCamMaster file's cameras, such as `cam03`."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES // 10**6} MB, the limit for a camera file.")
    is_json = path.suffix.lower() == ".json"
    try:
        data = json.loads(path.read_bytes()) if is_json else None
        if isinstance(data, dict) and "frame0" in data:
            return _recammaster(path, data, choice)
        if choice is not None:
            raise ValueError(f"it holds one camera, so leave out ':{choice}'")
        if isinstance(data, dict) and "camera_path" in data:
            return _nerfstudio(path, data)
        if is_json:
            raise ValueError("it has neither ReCamMaster's 'frame0' nor nerfstudio's 'camera_path'")
        return _real_estate(path)
    except json.JSONDecodeError as error:
        raise InputError(f"The camera file {path} is not valid JSON: {error}.") from error
    except KeyError as error:
        raise InputError(f"Cannot use the camera file {path}: {error} is missing.") from error
    except (ValueError, TypeError, OverflowError, RuntimeError) as error:
        raise InputError(f"Cannot use the camera file {path}: {error}.") from error


def _real_estate(path: Path) -> Trajectory:
    """A line is: time, fx, fy, cx, cy, two zeros, and a 3x4 world-to-camera matrix."""
    rows: list[list[float]] = []
    for number, line in enumerate(path.read_text(encoding="utf-8-sig").splitlines(), 1):
        fields = line.partition("#")[0].replace(",", " ").replace(";", " ").split()
        is_heading = not rows and sum(bool(re.match(r"[-+.]?\d", field)) for field in fields) < 7
        if is_heading or not fields:
            continue
        if len(fields) != 19:
            raise ValueError(f"line {number} has {len(fields)} values, and a pose needs 19")
        try:
            rows.append([float(field) for field in fields])
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from error
    table = torch.tensor(rows, dtype=torch.float64).reshape(-1, 19)
    poses = _rigid(table[:, 7:].reshape(-1, 3, 4), handedness=1).inverse()
    times = table[:, 0] if len(table[:, 0].unique()) > 1 else None  # exporters write all zeros
    return _trajectory(path.name, poses, times, focals=table[:, 1])


def _recammaster(path: Path, data: dict[str, Any], choice: str | None) -> Trajectory:
    """Transposed camera-to-world matrices, as text, in Unreal's axes and centimetres."""
    names = sorted(data["frame0"])
    choice = choice or min(names)
    if choice not in names:
        raise ValueError(f"it has no camera {choice!r}, only {', '.join(names)}")
    count = sum(key.startswith("frame") for key in data)
    texts = [data[f"frame{frame}"][choice] for frame in range(count)]
    matrices = _matrices(
        [[float(n) for n in re.findall(r"[^\s\[\],]+", text)] for text in texts]
    ).mT
    poses = torch.cat([matrices[:, :3, :3] @ _UNREAL_AXES, matrices[:, :3, 3:] / 100], dim=2)
    return _trajectory(f"{path.name}:{choice}", _rigid(poses, handedness=-1))


def _nerfstudio(path: Path, data: dict[str, Any]) -> Trajectory:
    """Camera-to-world matrices in OpenGL's axes and the scene's own unit, with a vertical `fov`."""
    matrices = _matrices([pose["camera_to_world"] for pose in data["camera_path"]])
    poses = torch.cat([matrices[:, :3, :3] @ OPENGL_AXES, matrices[:, :3, 3:]], dim=2)
    poses = _rigid(poses, handedness=1)
    fovs = torch.tensor([float(pose["fov"]) for pose in data["camera_path"]])
    focals = 1 / (fovs.deg2rad() / 2).tan()
    return _trajectory(path.name, poses, focals=focals, focus_distance=_focus_distance(poses))


def _focus_distance(poses: Tensor) -> float | None:
    """How far from the first pose the lines of sight meet, if they do."""
    eyes, sights = poses[:, :3, 3], poses[:, :3, 2]
    across = torch.eye(3) - sights[..., None] * sights[:, None]
    if torch.linalg.eigvalsh(across.mean(dim=0))[0] < 1e-3:  # all but parallel
        return None
    focus = torch.linalg.solve(across.sum(dim=0), (across @ eyes[..., None]).sum(dim=0))[:, 0]
    ahead = ((focus - eyes) * sights).sum(dim=1)
    misses = (across @ (focus - eyes)[..., None]).norm(dim=(1, 2))
    return float(ahead[0]) if (misses + 1e-4 < 0.3 * ahead).all() else None


def _matrices(numbers: list[Any]) -> Tensor:
    matrices = [torch.tensor(matrix, dtype=torch.float64) for matrix in numbers]
    for index, matrix in enumerate(matrices, 1):
        if matrix.numel() != 16:
            raise ValueError(f"pose {index} has {matrix.numel()} numbers, and needs 16")
    return torch.stack([m.reshape(4, 4) for m in matrices]) if matrices else torch.empty(0, 4, 4)


def _rigid(poses: Tensor, handedness: int) -> Tensor:
    """(N, 4, 4) from (N, 3, 4), with the rounding of the file's digits taken out."""
    if not len(poses):
        raise ValueError("it holds no poses")
    rotations = poses[:, :, :3]
    sound = (rotations @ rotations.mT - torch.eye(3)).abs().amax(dim=(1, 2)) < 0.05
    sound &= (handedness * rotations.det() > 0) & (poses.abs() < _LARGEST_COORDINATE).all(
        dim=(1, 2)
    )
    if not sound.all():
        raise ValueError(f"pose {int(sound.int().argmin()) + 1} is not a rotation and a position")
    left, _, right = torch.linalg.svd(rotations)
    rigid = torch.eye(4, dtype=torch.float64).repeat(len(poses), 1, 1)
    rigid[:, :3, :3], rigid[:, :3, 3] = left @ right, poses[:, :, 3]
    return rigid


def _trajectory(
    name: str,
    poses: Tensor,
    times: Tensor | None = None,
    focals: Tensor | None = None,
    focus_distance: float | None = None,
) -> Trajectory:
    times = torch.arange(len(poses)).double() if times is None else times
    if not (times.isfinite().all() and (times.diff() > 0).all()):
        raise ValueError("its timestamps must increase from each pose to the next")
    focals = torch.ones(len(poses)) if focals is None else focals
    if not ((focals > 0).all() and focals.max() / focals.min() < 1000):
        raise ValueError("its focal lengths or fields of view are out of range")
    return Trajectory(name, poses, times, focals, focus_distance)
