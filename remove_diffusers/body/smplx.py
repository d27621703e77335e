"""The paper's body, posed by the `smplx` package from the user's own licensed files."""

from importlib.util import find_spec
from pathlib import Path

import roma
import torch
from torch import Tensor

from remove_diffusers.body.anny import AnnyBody
from remove_diffusers.body.base import Body, Poses
from remove_diffusers.body.skeleton import BODY_JOINTS, JOINT, SIDES, rest_joints
from remove_diffusers.body.smplx_files import JOINTS, read_flame_uvs, read_smplx
from remove_diffusers.errors import InputError
from remove_diffusers.files import PathLike, cache_dir

COLLAR_LIFT = 0.3  # radians; the SMPL family's T-pose has raised shoulders, and ours are at rest
_FACE_JOINTS = slice(BODY_JOINTS, BODY_JOINTS + 3)  # the jaw and eyes, which our skeleton lacks
_OUR_JOINTS = [*range(BODY_JOINTS), *range(_FACE_JOINTS.stop, JOINTS)]
_HIPS = [JOINT[f"{side}_hip"] for side in SIDES]
# Metres by which each of `_measures` may differ, against one standard deviation of shape.
_TOLERANCES = torch.tensor([0.005, 0.03, 0.03, 0.02])


def lift_collars(rotations: Tensor, angle: float) -> Tensor:
    """Axis-angle rotations (T, J, 3) with the shoulders raised and the arms pointing as before."""
    rotations = rotations.clone()
    for side, sign in zip(SIDES, (1, -1), strict=True):
        lift = torch.tensor([0, 0, sign * angle]).expand(len(rotations), 3)
        collar, shoulder = JOINT[f"{side}_collar"], JOINT[f"{side}_shoulder"]
        rotations[:, collar] = roma.rotvec_composition([rotations[:, collar], lift])
        rotations[:, shoulder] = roma.rotvec_composition([-lift, rotations[:, shoulder]])
    return rotations


class SmplxBody:
    """SMPL-X, with the shape that best matches a motion's height and limb lengths.

    `model` is an SMPL-X .npz or its folder. `flame` is a folder with FLAME's UV layout.
    """

    def __init__(self, model: PathLike | None = None, flame: PathLike | None = None) -> None:
        self._model = read_smplx(cache_dir() / "smplx" if model is None else Path(model))
        if find_spec("smplx") is None:
            raise InputError("The SMPL-X body needs the smplx package: pip install smplx")
        self.faces = self._model.faces
        self.face_uvs = None if flame is None else read_flame_uvs(Path(flame), self.faces)
        self.skin_weights = self._model.weights[:, _OUR_JOINTS]
        self.skin_weights[:, JOINT["head"]] += self._model.weights[:, _FACE_JOINTS].sum(1)
        self._anny = AnnyBody()

    def parameters(self, motion: Poses) -> dict[str, Tensor]:
        """The arguments for `smplx.SMPLX(use_pca=False, flat_hand_mean=True)`, a row a frame."""
        betas = self._betas(motion)
        vertices = self._shaped(betas)
        joints = self._model.joint_regressor @ vertices
        # Both bodies stand on the floor, so longer legs put the hips higher.
        hips, our_hips = joints[_HIPS].mean(0), rest_joints(motion.offsets)[_HIPS].mean(0)
        higher = (hips[1] - vertices[:, 1].min() - our_hips[1]) * torch.tensor([0, 1, 0])
        to_pelvis = our_hips - motion.offsets[0] + higher + joints[0] - hips
        pelvis = motion.root + roma.rotvec_to_rotmat(motion.rotations[:, 0]) @ to_pelvis
        poses = lift_collars(motion.rotations, -COLLAR_LIFT).flatten(1).split([3, 63, 45, 45], 1)
        names = ("global_orient", "body_pose", "left_hand_pose", "right_hand_pose")
        return dict(
            zip(names, poses, strict=True),
            betas=betas.expand(len(motion.root), -1),
            transl=pelvis - joints[0],
        )

    def vertices(self, motion: Poses) -> Tensor:
        """World positions (T, V, 3)."""
        # Not through `smplx.SMPLX`, whose constructor unpickles whatever the file holds.
        from smplx.lbs import lbs

        given, model = self.parameters(motion), self._model
        still_face = torch.zeros(len(motion.root), 9)
        pose = [
            given["global_orient"],
            given["body_pose"],
            still_face,
            given["left_hand_pose"],
            given["right_hand_pose"],
        ]
        vertices, _ = lbs(
            given["betas"], torch.cat(pose, dim=1), model.template, model.shape_directions,
            model.pose_directions, model.joint_regressor, model.parents, model.weights,
        )  # fmt: skip
        return vertices + given["transl"][:, None]

    def rest_vertices(self, motion: Poses) -> Tensor:
        """This motion's body in the T-pose, standing on the floor, (V, 3)."""
        vertices = self._shaped(self._betas(motion))
        return vertices - vertices[:, 1].min() * torch.tensor([0, 1, 0])

    def face_landmarks(self, vertices: Tensor) -> Tensor:
        corners = vertices[self.faces[self._model.landmark_faces]]
        return (self._model.landmark_weights[..., None] * corners).sum(1)

    def _shaped(self, betas: Tensor) -> Tensor:
        return self._model.template + self._model.shape_directions @ betas

    def _betas(self, motion: Poses) -> Tensor:
        """Ridge regression on measures, which are all but linear in shape."""
        steps = torch.eye(self._model.shape_directions.shape[-1])
        bodies = map(self._shaped, [torch.zeros(len(steps)), *steps])
        average, *stepped = (_measures(body, self._model.joint_regressor @ body) for body in bodies)
        slopes = (torch.stack(stepped) - average) / _TOLERANCES
        wanted = _measures(self._anny.rest_vertices(motion), rest_joints(motion.offsets))
        return torch.linalg.solve(
            slopes @ slopes.T + steps, slopes @ ((wanted - average) / _TOLERANCES)
        )


def _measures(vertices: Tensor, joints: Tensor) -> Tensor:
    """Of a body in the T-pose: stature, the heights of hip and knee, and the span of the wrists."""
    sole, crown = vertices[:, 1].aminmax()
    hip, knee = (joints[JOINT[name], 1] for name in ("left_hip", "left_knee"))
    span = joints[JOINT["left_wrist"], 0] - joints[JOINT["right_wrist"], 0]
    return torch.stack([crown - sole, hip - sole, knee - sole, span])


def load_body(
    name: str = "anny", smplx_model: PathLike | None = None, flame: PathLike | None = None
) -> Body:
    """`anny`, or `smplx` with its files as `SmplxBody` takes them."""
    if name == "smplx":
        return SmplxBody(smplx_model, flame)
    if name != "anny":
        raise InputError(f"There is no body {name!r}; choose anny or smplx.")
    if smplx_model is not None or flame is not None:
        raise InputError("SMPL-X and FLAME files are only used with --body smplx.")
    return AnnyBody()
