"""Files in the formats of SMPL-X and FLAME, made from our own body. None of theirs is in them."""

import numpy as np
import torch

from remove_diffusers.body import AnnyBody
from remove_diffusers.body.skeleton import JOINT, PARENTS, rest_joints
from remove_diffusers.synthetic import builtin_motion

ORIGIN = torch.tensor([0, 1.35, 0])  # SMPL-X's lies in the chest


def write_smplx(folder):
    """SMPLX_NEUTRAL.npz; returns its arrays."""
    rng, body, motion = np.random.default_rng(0), AnnyBody(), builtin_motion(1)
    vertices = body.rest_vertices(motion) - ORIGIN
    ours = [*range(22), *3 * [JOINT["head"]], *range(22, 52)]
    parents = [PARENTS[j] + 3 * (PARENTS[j] >= 22) for j in ours]
    parents[22:25] = 3 * [JOINT["head"]]
    weights = body.skin_weights[:, ours]
    weights[:, [JOINT["head"], 22, 23, 24]] /= 4

    joints = torch.nn.functional.pad(rest_joints(motion.offsets)[ours] - ORIGIN, (0, 1), value=1)
    regressor = joints @ torch.nn.functional.pad(vertices, (0, 1), value=1).pinverse()
    shapes = np.zeros((len(vertices), 3, 20), np.float32)
    shapes[..., 0] = 0.05 * vertices
    shapes[:, 0, 1] = 0.02 * vertices[:, 0]
    poses = np.zeros((len(vertices), 3, 486), np.float16)
    poses[..., :40] = rng.normal(0, 1e-3, (3, 40))

    marks = torch.cdist(body.face_landmarks(vertices), vertices).argmin(1)
    corners = (body.faces.flatten() == marks[:, None]).byte().argmax(1)
    arrays = {
        "v_template": vertices.double().numpy(),
        "f": body.faces.numpy().astype(np.uint32),
        "shapedirs": shapes,
        "posedirs": poses,
        "J_regressor": regressor.numpy(),
        "kintree_table": np.array([parents, range(55)]).astype(np.uint32),
        "weights": weights.numpy(),
        "lmk_faces_idx": (corners // 3).numpy(),
        "lmk_bary_coords": np.eye(3)[corners % 3],
        "joint2num": np.array({"Pelvis": 0}),  # pickled, as in the real file
    }
    for side in "lr":
        arrays |= {f"hands_components{side}": np.eye(45), f"hands_mean{side}": rng.random(45)}
    np.savez(folder / "SMPLX_NEUTRAL.npz", **arrays)
    return arrays


def write_flame(folder, model):
    """The head alone, renumbered, and unrolled upside down into the right half of the UV square."""
    vertices, faces = model["v_template"], model["f"].astype(int)
    head = faces[(vertices[faces, 1] > 0.1).all(1)]
    numbers = np.random.default_rng(0).permutation(np.unique(head))
    local = np.zeros(len(vertices), int)
    local[numbers] = np.arange(len(numbers))
    x, y, z = vertices[numbers].T
    uvs = np.stack([0.75 + np.arctan2(x, z - 0.03) / (4 * np.pi), (0.36 - y) / 0.26], axis=1)
    lines = [f"v {x} {y} {z}" for x, y, z in vertices[numbers]]
    lines += [f"vt {u} {v}" for u, v in uvs[::-1]]
    lines += ["f " + " ".join(f"{n + 1}/{len(uvs) - n}" for n in face) for face in local[head]]
    (folder / "head_template.obj").write_text("\n".join(["# made up", *lines, ""]))
    np.save(folder / "SMPL-X__FLAME_vertex_ids.npy", numbers)
