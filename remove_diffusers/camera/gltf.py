"""A camera from a glTF file, as Blender exports it. It keeps its own place, timing and lens."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import roma
import torch
from torch import Tensor
from torch.nn.functional import normalize

from remove_diffusers.camera.pinhole import OPENGL_AXES, Camera
from remove_diffusers.errors import InputError

GLTF_SUFFIXES = (".glb", ".gltf")
MAX_BYTES = 1_000_000_000  # The file may hold a whole scene.
_FLOAT = 5126  # glTF's code for float32
_AT_REST = {"translation": [0, 0, 0], "rotation": [0, 0, 0, 1], "scale": [1, 1, 1]}


@dataclass(frozen=True, eq=False)
class _Curve:
    """One animated property. Before its first key and after its last, it holds."""

    times: Tensor  # (N,) seconds
    values: Tensor  # (N, 1, C), or (N, 3, C) with a cubic spline's tangents before and after
    stepped: bool = False

    def at(self, times: Tensor) -> Tensor:
        """(T, C). A curve of four numbers is a rotation."""
        last = len(self.times) - 1
        # The margin covers the rounding of key times to float32.
        before = (torch.searchsorted(self.times, times + 1e-4, right=True) - 1).clamp(0, last)
        after = (before + 1).clamp(max=last)
        gap = (self.times[after] - self.times[before])[:, None]
        u = ((times - self.times[before])[:, None] / gap.clamp(min=1e-9)).clamp(0, 1)
        start, end = self.values[before], self.values[after]
        if self.values.shape[1] == 3:
            tangents = gap * u * (1 - u) * ((1 - u) * start[:, 2] - u * end[:, 0])
            return start[:, 1].lerp(end[:, 1], u * u * (3 - 2 * u)) + tangents
        start, end, u = start[:, 0], end[:, 0], u * (not self.stepped)
        if start.shape[1] != 4:
            return start.lerp(end, u)
        turn = roma.unitquat_to_rotvec(roma.quat_product(roma.quat_conjugation(start), end))
        return roma.quat_product(start, roma.rotvec_to_unitquat(u * turn))


@dataclass(frozen=True, eq=False)
class GltfCamera:
    name: str
    # From the scene's root down to the camera: a fixed (4, 4) matrix, or each part's curve.
    nodes: list[Tensor | dict[str, _Curve]]
    vertical_fov: _Curve  # radians
    shift: tuple[float, float]  # of the picture, right and up, as a share of its height

    def __str__(self) -> str:
        return self.name

    def camera(self, source: Camera, subject: Tensor, fps: float) -> Camera:
        """The camera at each of `subject`'s frames from time 0, with `source`'s picture size."""
        return self.sampled(torch.arange(len(subject), dtype=torch.float64) / fps, source.size)

    def sampled(self, times: Tensor, size: tuple[int, int]) -> Camera:
        poses = torch.eye(4, dtype=torch.float64).repeat(len(times), 1, 1)
        for node in self.nodes:
            poses = poses @ (node if isinstance(node, Tensor) else _transforms(node, times))
        axes, fovs = normalize(poses[:, :3, :3], dim=1), self.vertical_fov.at(times)[:, 0]
        if not ((poses.abs() < 1e6).all() and (axes.det() > 0.5).all()):
            raise InputError(
                f"The camera of {self.name} is mirrored, flattened or far too distant."
            )
        if not ((fovs > 1e-3) & (fovs < 3.1)).all():
            raise InputError(f"The field of view of {self.name} is out of range.")
        placed = roma.Rigid(roma.special_procrustes(axes) @ OPENGL_AXES, poses[:, :3, 3])
        width, height = size
        K = torch.eye(3).repeat(len(times), 1, 1)
        K[:, 0, 0] = K[:, 1, 1] = height / 2 / (fovs / 2).tan()
        K[:, 0, 2], K[:, 1, 2] = width / 2 - self.shift[0] * height, (0.5 + self.shift[1]) * height
        return Camera(K, placed.inverse().to_homogeneous().float(), size)


def _transforms(node: dict[str, _Curve], times: Tensor) -> Tensor:
    rotations = roma.unitquat_to_rotmat(normalize(node["rotation"].at(times), dim=-1))
    linear = rotations * node["scale"].at(times)[:, None]
    return roma.Affine(linear, node["translation"].at(times)).to_homogeneous()


def read_gltf_camera(path: Path, choice: str | None = None) -> GltfCamera:
    """`choice` is the camera's name, and is needed where the file has several."""
    from pygltflib import GLTF2

    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES // 10**9} GB; export only the camera.")
    try:
        with warnings.catch_warnings(action="ignore"):  # about parts that are not read here
            is_binary = path.suffix.lower() == ".glb"
            camera = _camera(
                GLTF2.load_binary(path) if is_binary else GLTF2.load_json(path), path, choice
            )
    except InputError as error:
        raise InputError(f"Cannot use the camera file {path}: {error}.") from None
    except Exception:  # pygltflib checks nothing, so damage raises errors of every kind.
        raise InputError(f"The camera file {path} is damaged, or is not glTF 2.0.") from None
    camera.sampled(torch.zeros(1, dtype=torch.float64), (2, 2))  # Refuse it before any long work.
    return camera


def _camera(document: Any, path: Path, choice: str | None) -> GltfCamera:
    nodes = document.nodes
    named = [(n.name or f"node{i}", i) for i, n in enumerate(nodes) if n.camera is not None]
    if not named:
        raise InputError("it has no camera; in Blender's export, tick Include > Cameras")
    chosen = [(name, index) for name, index in named if choice in (None, name)]
    if len(chosen) != 1:
        names = ", ".join(repr(name) for name, _ in named)
        raise InputError(f"choose one of its cameras with ':NAME': {names}")
    name, index = chosen[0]
    entry = document.cameras[nodes[index].camera]
    if entry.perspective is None:
        raise InputError("its camera is orthographic; make it perspective")

    samplers: dict[str, Any] = {}  # by the JSON pointer of what they animate
    for animation in document.animations:
        for channel in animation.channels:
            target = channel.target
            pointer = (target.extensions or {}).get("KHR_animation_pointer", {}).get("pointer")
            key = pointer or f"/nodes/{target.node}/{target.path}"
            samplers.setdefault(key, []).append(animation.samplers[channel.sampler])

    def curve(pointer: str, at_rest: Any, width: int) -> _Curve:
        if len(found := samplers.get(pointer, [])) > 1:
            raise InputError("several animations move its camera; export only the active actions")
        if found:
            return _read_curve(document, path, found[0], width)
        return _Curve(torch.zeros(1).double(), _numbers(at_rest).reshape(1, 1, width))

    parents = {child: i for i, node in enumerate(nodes) for child in node.children or ()}
    chain = [index]
    while chain[0] in parents:
        chain.insert(0, parents.pop(chain[0]))
    transforms = [
        _numbers(nodes[i].matrix).reshape(4, 4).T
        if nodes[i].matrix
        else {
            part: curve(f"/nodes/{i}/{part}", getattr(nodes[i], part) or rest, len(rest))
            for part, rest in _AT_REST.items()
        }
        for i in chain
    ]
    fov = curve(f"/cameras/{nodes[index].camera}/perspective/yfov", entry.perspective.yfov, 1)
    x, y = _numbers([(entry.extras or {}).get(key, 0) for key in ("shift_x", "shift_y")]).tolist()
    return GltfCamera(f"{path.name}:{' '.join(name.split())}", transforms, fov, (x, y))


def _read_curve(document: Any, path: Path, sampler: Any, width: int) -> _Curve:
    times = _read_accessor(document, path, sampler.input, 1)[:, 0]
    if not len(times) or (times.diff() < 0).any():
        raise InputError("its camera's keys are not in order of time")
    rows = 3 if sampler.interpolation == "CUBICSPLINE" else 1
    values = _read_accessor(document, path, sampler.output, width).reshape(len(times), rows, width)
    return _Curve(times, values, stepped=sampler.interpolation == "STEP")


def _read_accessor(document: Any, path: Path, index: int, width: int) -> Tensor:
    accessor = document.accessors[index]
    if accessor.componentType != _FLOAT or accessor.sparse:
        raise InputError("its animation is compressed; export it without compression")
    view = document.bufferViews[accessor.bufferView]
    uri = document.buffers[view.buffer].uri
    if uri is None or uri.startswith("data:"):
        data = document.binary_blob() if uri is None else document.decode_data_uri(uri)
    elif (beside := path.with_name(Path(unquote(uri)).name)).is_file():
        data = np.memmap(beside, mode="r")
    else:
        raise InputError(f"its data, {beside.name!r}, is not beside it")
    offset = (view.byteOffset or 0) + (accessor.byteOffset or 0)
    return _numbers(np.frombuffer(data, "<f4", accessor.count * width, offset)).reshape(-1, width)


def _numbers(values: Any) -> Tensor:
    numbers = torch.from_numpy(np.array(values, np.float64))
    if not (numbers.abs() < 1e6).all():
        raise InputError("it holds numbers that are missing or far too large")
    return numbers
