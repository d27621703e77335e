"""A first pose in closed form, near enough for the solver to finish."""

import roma
import torch
from torch import Tensor
from torch.nn.functional import normalize

from remove_diffusers.body.skeleton import BODY_JOINTS, JOINT, SIDES
from remove_diffusers.motion.directions import swing
from remove_diffusers.motion.fitting import rig
from remove_diffusers.motion.fitting.state import State
from remove_diffusers.motion.prior.network import KEY_NAMES

_X, _Y, _Z = torch.eye(3, dtype=torch.float64)


def _frame(first: Tensor, second: Tensor) -> Tensor:
    """The rotation (..., 3, 3) whose x is along `first` and whose y is nearest to `second`."""
    return roma.special_gramschmidt(torch.stack([first, second], -1), epsilon=1e-9)


def initial_state(keys: Tensor) -> State:
    """A body that roughly fits the limb joints of keys (T, 12 or more, 3)."""
    at = dict(zip(KEY_NAMES, keys.double().unbind(1), strict=False))
    hips, shoulders = ((at[f"left_{j}"] + at[f"right_{j}"]) / 2 for j in ("hip", "shoulder"))
    pelvis, chest = (
        _frame(at[f"left_{j}"] - at[f"right_{j}"], shoulders - hips) for j in ("hip", "shoulder")
    )
    vectors = hips.new_zeros(len(hips), BODY_JOINTS, 3)
    twist = roma.rotmat_to_rotvec(pelvis.mT @ chest)
    vectors[:, JOINT["spine1"]] = vectors[:, JOINT["spine2"]] = twist / 2

    for side, out in zip(SIDES, (_X, -_X), strict=True):
        limbs = (
            (("hip", "knee", "ankle"), pelvis, -_Y, _X, -_Y),
            (("shoulder", "elbow", "wrist"), chest, out, out.cross(_Z, dim=0), out + _Z - _Y),
        )
        for parts, parent, rest, hinge, central in limbs:
            names = [f"{side}_{part}" for part in parts]
            bones = torch.stack([at[name] for name in names], 1).diff(dim=1) @ parent
            upper, lower = normalize(bones, dim=-1).unbind(1)
            # A straight limb does not show its twist, so the least twist fills in.
            untwisted = swing(central, upper) @ swing(rest, central) @ hinge
            axis = upper.cross(lower, dim=-1) + 0.25 * untwisted
            turn = _frame(upper, axis) @ _frame(rest, hinge).T
            bend = (upper * lower).sum(-1, keepdim=True).clamp(-1, 1).acos()
            vectors[:, JOINT[names[0]]] = roma.rotmat_to_rotvec(turn)
            vectors[:, JOINT[names[1]]] = bend * hinge

    angles = vectors[:, rig.ANGLE_JOINTS, rig.ANGLE_AXES]
    root = hips - pelvis @ rig.OFFSETS[rig.points("*_hip")].mean(0)
    return State(root, pelvis, angles, torch.zeros_like(rig.LENGTH_SPREAD), hips.new_zeros(3))
