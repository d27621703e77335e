"""Reading the licensed files of SMPL-X and FLAME, without unpickling anything."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from remove_diffusers.errors import ARRAY_DAMAGE, InputError

JOINTS = 55
BETAS = 10
MODEL = "SMPLX_NEUTRAL.npz"
FLAME_MESH, FLAME_VERTICES = "head_template.obj", "SMPL-X__FLAME_vertex_ids.npy"
_SMPLX_SITE, _FLAME_SITE = "https://smpl-x.is.tue.mpg.de", "https://flame.is.tue.mpg.de"
_DAMAGE = (*ARRAY_DAMAGE, LookupError)


@dataclass(frozen=True, eq=False)
class SmplxModel:
    template: Tensor  # (V, 3)
    faces: Tensor  # (F, 3)
    shape_directions: Tensor  # (V, 3, BETAS)
    pose_directions: Tensor  # (486, V * 3)
    joint_regressor: Tensor  # (55, V)
    parents: Tensor  # (55,)
    weights: Tensor  # (V, 55)
    landmark_faces: Tensor  # (51,)
    landmark_weights: Tensor  # (51, 3)


def read_smplx(path: Path) -> SmplxModel:
    """A model's .npz, or the neutral model of a folder, as the makers' archive unpacks."""
    if not path.is_file():
        places = [path / folder / MODEL for folder in ("", "smplx", "models/smplx")]
        missing = path if path.suffix == ".npz" else places[0]
        path = next((place for place in places if place.is_file()), missing)
        _require(path, f"Register at {_SMPLX_SITE} and download SMPL-X v1.1", "--smplx-model")
    if path.suffix != ".npz":
        raise InputError(f"{path} is not an .npz; use the {MODEL} of the same download.")

    with _reading(path, "an SMPL-X model"), np.load(path) as data:

        def array(key: str, *shape: int, below: int | None = None) -> Tensor:
            values = data[key]
            if values.ndim != len(shape) or any(
                n not in (-1, m) for n, m in zip(shape, values.shape, strict=True)
            ):
                raise ValueError(f"its {key!r} has the shape {values.shape}")
            low, high = (-np.inf, np.inf) if below is None else (-1, below)
            if not low < values.min() <= values.max() < high:
                raise ValueError(f"its {key!r} has values out of range")
            return torch.from_numpy(values.astype(np.float32 if below is None else np.int64))

        template = array("v_template", -1, 3)
        count = len(template)
        faces = array("f", -1, 3, below=count)
        weights = array("weights", count, JOINTS)
        parents = torch.tensor([-1, *data["kintree_table"][0, 1:].astype(int)])
        if len(parents) != JOINTS or (parents >= torch.arange(JOINTS)).any():
            raise ValueError("its 'kintree_table' is not a tree")
        return SmplxModel(
            template=template,
            faces=faces,
            shape_directions=array("shapedirs", count, 3, -1)[..., :BETAS].contiguous(),
            pose_directions=array("posedirs", count, 3, 9 * (JOINTS - 1)).flatten(0, 1).T,
            joint_regressor=array("J_regressor", JOINTS, count),
            parents=parents,
            weights=weights,
            landmark_faces=array("lmk_faces_idx", 51, below=len(faces)),
            landmark_weights=array("lmk_bary_coords", 51, 3),
        )


def read_flame_uvs(folder: Path, faces: Tensor) -> Tensor:
    """FLAME's UVs (F, 3, 2) at the corners of SMPL-X's `faces`; NaN off the head."""
    mesh, numbering = folder / FLAME_MESH, folder / FLAME_VERTICES
    _require(mesh, f"Register at {_FLAME_SITE} and get FLAME's template with UVs", "--flame")
    _require(
        numbering, f"Register at {_SMPLX_SITE} and download the FLAME vertex indices", "--flame"
    )
    with _reading(numbering, "an array of vertex numbers"):
        numbers = np.load(numbering).astype(int).ravel()
    with _reading(mesh, f"a mesh with UVs and the {len(numbers)} vertices of {FLAME_VERTICES}"):
        # A corner is known by an edge that leaves or enters it. That keeps the two sides of a seam
        # apart, and still finds it where the two meshes split a quad differently.
        leaving, entering = {}, {}
        for polygon, uvs in _polygons(mesh, len(numbers)):
            corners = numbers[polygon].tolist()
            for i, uv in enumerate(uvs):
                leaving[corners[i], corners[(i + 1) % len(corners)]] = uv
                entering[corners[i - 1], corners[i]] = uv
    nowhere = (np.nan, np.nan)
    corner_uvs = torch.tensor(
        [
            [
                leaving.get((face[i], face[i - 2])) or entering.get((face[i - 1], face[i]), nowhere)
                for i in range(3)
            ]
            for face in faces.tolist()
        ]
    )
    if not corner_uvs.isfinite().flatten(1).all(1).any():
        raise InputError(f"The FLAME files in {folder} match no triangle of this SMPL-X model.")
    return corner_uvs


def _polygons(
    path: Path, vertex_count: int
) -> Iterator[tuple[list[int], list[tuple[float, float]]]]:
    """The vertex numbers and UVs of each face of a Wavefront .obj."""
    rows: dict[str, list[list[str]]] = {"v": [], "vt": [], "f": []}
    for line in path.read_text("utf-8-sig", errors="replace").splitlines():
        kind, *fields = line.partition("#")[0].split() or [""]
        rows.get(kind, []).append(fields)
    if len(rows["v"]) != vertex_count or not rows["vt"]:
        raise ValueError(f"it has {len(rows['v'])} vertices and {len(rows['vt'])} UVs")
    uvs = [(float(u), float(v)) for u, v, *_ in rows["vt"]]
    for fields in rows["f"]:
        numbers = np.array([corner.split("/")[:2] for corner in fields], int)
        vertices, places = (numbers - (numbers > 0)).T.tolist()  # from 1, or back from the end
        yield vertices, [uvs[place] for place in places]


def _require(path: Path, source: str, option: str) -> None:
    if not path.is_file():
        raise InputError(
            f"{path.name} is missing. {source}; put it in {path.parent}, "
            f"or name its folder with {option}."
        )


@contextmanager
def _reading(path: Path, expected: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise InputError(f"{path} is not {expected}: {error}") from error
