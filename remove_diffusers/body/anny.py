"""The default body: an adult Anny mesh, baked onto our skeleton by scripts/bake_anny.py."""

from functools import cache, lru_cache
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from remove_diffusers.body.base import Poses
from remove_diffusers.body.skeleton import JOINT, JOINT_NAMES, PARENTS, rest_joints

BAKED = Path(__file__).parents[1] / "assets" / "anny.safetensors"
SHAPE_NAMES = ("femininity", "weight", "muscle")
"""0 is an average adult of 1.70 m, and -1 and 1 are the ends of Anny's own range."""

_TO_NECK = [JOINT[name] for name in ("pelvis", "spine1", "spine2", "spine3", "neck")]
_BREAST, _BREAST_RADIUS = torch.tensor([0.085, 1.235, 0.14]), 0.11  # metres, in the baked pose

# fmt: off
_FACE_LANDMARKS = [
    212, 207, 206, 205, 209, 6968, 6964, 6965, 6966, 6971, 132, 131, 201, 294, 344, 313, 312, 7060,
    7089, 6764, 13674, 1073, 4854, 1071, 1094, 11456, 7749, 13602, 13344, 7770, 7747, 407, 5338,
    456, 455, 7199, 11924, 7151, 7223, 7229, 492, 490, 484, 413, 462, 468, 7205, 7157, 7248, 493,
    517,
]
# fmt: on


@cache
def _baked() -> dict[str, Tensor]:
    return load_file(BAKED)


def _shaped(name: str, shape: Tensor) -> Tensor:
    rows = _baked()[name]
    return rows[0] + torch.tensordot(shape, rows[1:], dims=1)


def rest_offsets(shape: Tensor | None = None) -> Tensor:
    """The joint offsets (52, 3) of a 1.70 m body of this shape (3,), or of the average one."""
    return _shaped("offsets", torch.zeros(len(SHAPE_NAMES)) if shape is None else shape)


def bind_orientations() -> Tensor:
    """The joints' world orientations (52, 3, 3) in the A-pose that the mesh was modelled in."""
    return _baked()["to_t_pose"].mT


def body_scale(offsets: Tensor) -> float:
    """A skeleton's size over the average body's, by the height of its neck."""
    return float(offsets[_TO_NECK, 1].sum() / rest_offsets()[_TO_NECK, 1].sum())


class AnnyBody:
    """Poses a mesh of 13,718 vertices, stretched to a motion's own bone lengths."""

    def __init__(self) -> None:
        self.faces = _baked()["faces"].long()  # (F, 3), anticlockwise from outside
        self.face_uvs: Tensor | None = None
        self.skin_weights = _skin_weights()  # (V, 52)

    def vertices(self, motion: Poses) -> Tensor:
        """World positions (T, V, 3)."""
        return self._skin(motion, *motion.posed)

    def rest_vertices(self, motion: Poses) -> Tensor:
        """This motion's body in the T-pose, standing on the floor, (V, 3)."""
        unturned = torch.eye(3).expand(1, len(JOINT_NAMES), 3, 3)
        return self._skin(motion, unturned, rest_joints(motion.offsets)[None])[0]

    def sole_heights(self, motion: Poses) -> Tensor:
        """(T,): the height of the lowest point of either foot."""
        feet = (_baked()["vertices"][0, :, 1] < 0.08).nonzero()[::3, 0]
        return self._skin(motion, *motion.posed, chosen=feet)[..., 1].amin(1)

    def face_landmarks(self, vertices: Tensor) -> Tensor:
        """iBUG's inner 51 landmarks (51, 3) on vertices (V, 3)."""
        return vertices[_FACE_LANDMARKS]

    def _skin(
        self,
        motion: Poses,
        orientations: Tensor,
        joints: Tensor,
        chosen: Tensor | slice = slice(None),
    ) -> Tensor:
        # Skinning starts from Anny's A-pose: going through a T-pose would pinch the shoulders.
        stretch = _stretch(rest_offsets(motion.shape), motion.offsets)
        stretch[JOINT["head"]] *= motion.head_scale
        linear = orientations @ stretch @ _baked()["to_t_pose"]
        shift = joints[..., None] - linear @ _shaped("joints", motion.shape)[..., None]
        transforms = torch.cat([linear, shift], dim=-1).transpose(1, 2).flatten(2)  # (T, 3, 52*4)
        return (transforms @ _weighted(*motion.shape.tolist())[chosen].T).mT.contiguous()


@cache
def _skin_weights() -> Tensor:
    baked = _baked()
    weights = torch.zeros(len(baked["weights"]), len(JOINT_NAMES))
    weights.scatter_(1, baked["weight_joints"].long(), baked["weights"].float())
    return weights / weights.sum(1, keepdim=True)


@lru_cache(maxsize=2)
def _weighted(*shape: float) -> Tensor:
    """(V, 52 * 4): each vertex, in homogeneous form, times its weight for each joint."""
    average, feminine = _baked()["vertices"][:2]
    # Anny's average is half a woman's bust. Ours has a man's chest up to a femininity of 0.
    offsets = (torch.stack([average[:, 0].abs(), *average.T[1:]], 1) - _BREAST).norm(dim=1)
    bust = (-((offsets / _BREAST_RADIUS) ** 4)).exp()[:, None] * feminine
    points = _shaped("vertices", torch.tensor(shape)) + (abs(shape[0]) - 1) * bust
    points = torch.nn.functional.pad(points, (0, 1), value=1)
    return (_skin_weights()[..., None] * points[:, None]).flatten(1)


def _stretch(template: Tensor, offsets: Tensor) -> Tensor:
    """(52, 3, 3): for each joint, the map nearest a uniform scale that reaches its children."""
    scale = body_scale(offsets) / body_scale(template)
    parents = torch.tensor(PARENTS[1:])
    bones, misses = template[1:, :, None], (offsets - scale * template)[1:, :, None]
    zeros = torch.zeros(len(offsets), 3, 3)
    stiffness = 0.03**2 * torch.eye(3)  # bones much shorter than 3 cm do not distort the mesh
    spread = zeros.index_add(0, parents, bones @ bones.mT) + stiffness
    return scale * torch.eye(3) + zeros.index_add(0, parents, misses @ bones.mT) @ spread.inverse()
