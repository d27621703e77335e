"""The unknowns of a fit, and how the body's points depend on them."""

from dataclasses import dataclass, replace

import roma
import torch
from torch import Tensor

from remove_diffusers.body.skeleton import BODY_JOINTS, forward_kinematics
from remove_diffusers.motion.fitting import rig

# A derivative's columns: each frame's own unknowns, then those that the clip shares.
OWN = 6 + len(rig.ANGLE_JOINTS)
SHARED = len(rig.LENGTH_SPREAD) + 3
ROOT, TURN, ANGLES = slice(0, 3), slice(3, 6), slice(6, OWN)
LENGTHS, FLOOR = slice(OWN, OWN + SHARED - 3), slice(OWN + SHARED - 3, OWN + SHARED)

_TURNING_JOINTS = torch.cat([torch.zeros(3, dtype=torch.long), rig.ANGLE_JOINTS])
_MOVES = rig.PATH[:, None, _TURNING_JOINTS]  # (P, 1, turns): 1 where a turn carries a point
_LARGEST_TURN = 0.5  # radians in one step; the linearisation fails beyond it


def skew(vectors: Tensor) -> Tensor:
    """The matrices (..., 3, 3) that take the cross product with `vectors` (..., 3)."""
    x, y, z = vectors.unbind(-1)
    zero = torch.zeros_like(x)
    return torch.stack([zero, -z, y, z, zero, -x, -y, x, zero], -1).unflatten(-1, (3, 3))


@dataclass(frozen=True, eq=False)
class State:
    """A body about 1.70 m tall, in a world whose Y is roughly up. Tensors are float64."""

    root: Tensor  # (T, 3) the pelvis
    orientation: Tensor  # (T, 3, 3) the pelvis's
    angles: Tensor  # (T, A) as listed in `rig`
    lengths: Tensor  # (L,) 0 is average and 0.1 a tenth longer
    floor: Tensor  # (3,) a, b, c of the plane y = a x + b z + c

    def __len__(self) -> int:
        return len(self.root)

    def __getitem__(self, frames: slice) -> "State":
        own = ("root", "orientation", "angles")
        return replace(self, **{name: getattr(self, name)[frames] for name in own})

    @property
    def offsets(self) -> Tensor:
        """(P, 3) each point from its parent, in the T-pose."""
        return rig.OFFSETS + rig.LENGTH_BASIS @ self.lengths

    @property
    def rotation_vectors(self) -> Tensor:
        """(T, 22, 3), with zeros for the pelvis."""
        vectors = self.angles.new_zeros(len(self), BODY_JOINTS, 3)
        vectors[:, rig.ANGLE_JOINTS, rig.ANGLE_AXES] = self.angles
        return vectors

    def within_limits(self) -> "State":
        return replace(self, angles=self.angles.clamp(rig.LOWEST, rig.HIGHEST))

    def pose(self) -> tuple[Tensor, Tensor]:
        """The orientation (T, P, 3, 3) of each point's parent, and its position (T, P, 3)."""
        rotations = roma.rotvec_to_rotmat(self.rotation_vectors)
        rotations[:, 0] = self.orientation
        offsets = self.offsets
        frames = forward_kinematics(rotations, self.root, offsets)[0][:, rig.POINT_PARENTS]
        return frames, self.root[:, None] + rig.PATH @ (frames * offsets[:, None]).sum(-1)

    def linearise(self) -> tuple[Tensor, Tensor]:
        """The points (T, P, 3) and their derivatives (T, P, 3, OWN + SHARED)."""
        frames, points = self.pose()
        joints = rig.ANGLE_JOINTS
        turning = frames[:, :BODY_JOINTS] @ _left_jacobian(self.rotation_vectors)
        world_axes = torch.eye(3, dtype=points.dtype).expand(len(self), 3, 3)
        axes = torch.cat([world_axes, turning.mT[:, joints, rig.ANGLE_AXES]], 1)  # (T, turns, 3)
        at_origin = points[:, _TURNING_JOINTS].cross(axes, dim=-1).mT
        swept = (skew(-points).flatten(1, 2) @ axes.mT).unflatten(1, (-1, 3))

        derivatives = points.new_zeros(*points.shape, OWN + SHARED)
        derivatives[..., ROOT] = world_axes[0]
        torch.mul(swept.add_(at_origin[:, None]), _MOVES, out=derivatives[..., TURN.start : OWN])
        stretched = torch.einsum("tpij,pjl->tpil", frames, rig.LENGTH_BASIS).flatten(2)
        derivatives[..., LENGTHS] = (rig.PATH @ stretched).unflatten(2, (3, -1))
        return points, derivatives

    def stepped(self, own: Tensor, shared: Tensor) -> "State":
        """The state after a step of (T, OWN) and (SHARED,)."""
        largest = own[:, TURN.start :].abs().amax(1, keepdim=True)
        own = own * (_LARGEST_TURN / largest).clamp(max=1)
        return State(
            root=self.root + own[:, ROOT],
            orientation=roma.rotvec_to_rotmat(own[:, TURN]) @ self.orientation,
            angles=self.angles + own[:, ANGLES],
            lengths=self.lengths + shared[:-3],
            floor=self.floor + shared[-3:],
        )


def _left_jacobian(vectors: Tensor) -> Tensor:
    """(..., 3, 3): the turn, in the parent's axes, that a change of rotation vector makes."""
    angle = vectors.norm(dim=-1)[..., None, None].clamp(min=1e-4)
    cross = skew(vectors)
    first, second = (1 - angle.cos()) / angle**2, (angle - angle.sin()) / angle**3
    return torch.eye(3, dtype=vectors.dtype) + first * cross + second * cross @ cross
