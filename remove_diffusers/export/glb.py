"""`write_glb`: people, a camera and backgrounds as binary glTF, in the motion's own world."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pygltflib as gltf
import roma
import torch
from torch import Tensor
from torch.nn.functional import normalize

from remove_diffusers.background.surface import Surface
from remove_diffusers.body import AnnyBody
from remove_diffusers.body.anny import bind_orientations
from remove_diffusers.body.skeleton import JOINT_NAMES, PARENTS, local_rotations
from remove_diffusers.camera import Camera
from remove_diffusers.camera.pinhole import OPENGL_AXES
from remove_diffusers.export.document import Document, added, quaternions
from remove_diffusers.files import PathLike, atomic_path
from remove_diffusers.motion import Motion
from remove_diffusers.rendering.rasterizer import DEFAULT_SKIN

BACKGROUND_COLOUR = (170, 170, 170)
CLIP_NEAR, CLIP_FAR = 0.05, 1000.0  # metres


@dataclass(frozen=True, eq=False)
class Figure:
    name: str
    motion: Motion
    skin: tuple[int, int, int] = DEFAULT_SKIN


def write_glb(
    path: PathLike,
    figures: Sequence[Figure],
    camera: Camera | None = None,
    backgrounds: Sequence[tuple[Surface, slice]] = (),
) -> None:
    """Write each figure as a skinned, animated Anny mesh. All share one rate and length.

    Each background comes with the frames in which it shows.
    """
    document = Document(figures[0].motion.fps)
    for figure in figures:
        _add_figure(document, figure)
    if camera is not None:
        _add_camera(document, camera)
    for number, (surface, frames) in enumerate(backgrounds):
        shown = torch.zeros(len(figures[0].motion), dtype=torch.bool)
        shown[frames] = True
        _add_surface(document, f"background_{number}", surface, shown)
    with atomic_path(path) as partial:
        document.save(partial)


def _add_figure(document: Document, figure: Figure) -> None:
    motion, body = figure.motion, AnnyBody()
    rotations = quaternions(roma.rotvec_to_rotmat(motion.rotations))
    armature = document.node(figure.name)
    joints: list[int] = []
    for joint, (name, parent) in enumerate(zip(JOINT_NAMES, PARENTS, strict=True)):
        above = joints[parent] if joints else armature
        joints.append(document.node(name, above, translation=motion.offsets[joint].tolist()))
        document.animate(joints[-1], "rotation", rotations[:, joint])
    document.animate(joints[0], "translation", motion.root)
    document.show(joints[0], motion.present)

    # The mesh is bound in the pose that it was modelled in, so it deforms as it does in our videos.
    bind_rotations = roma.rotmat_to_rotvec(local_rotations(bind_orientations()[None]))
    bound = replace(motion[:1], rotations=bind_rotations, root=motion.offsets[:1])
    to_joints = roma.Rigid(*bound.posed).inverse().to_homogeneous()[0]
    skin = gltf.Skin(
        name=figure.name, joints=joints, inverseBindMatrices=document.array(to_joints.mT)
    )
    vertices = body.vertices(bound)[0]
    mesh = document.mesh(
        figure.name,
        body.faces,
        figure.skin,
        POSITION=vertices,
        NORMAL=_normals(vertices, body.faces),
        **_influences(body.skin_weights),
    )
    document.node(f"{figure.name}_mesh", mesh=mesh, skin=added(document.root.skins, skin))


def _normals(vertices: Tensor, faces: Tensor) -> Tensor:
    a, b, c = vertices[faces].unbind(1)
    weighted = (b - a).cross(c - a, dim=-1).repeat_interleave(3, dim=0)
    return normalize(torch.zeros_like(vertices).index_add(0, faces.flatten(), weighted), dim=-1)


def _influences(skin_weights: Tensor) -> dict[str, Tensor]:
    """Weights (V, 52) as glTF's sets of four, the largest first."""
    sets = -(-int(skin_weights.count_nonzero(1).max()) // 4)
    weights, joints = skin_weights.topk(4 * sets)
    named = {"WEIGHTS": weights, "JOINTS": joints * (weights > 0)}
    return {f"{key}_{n}": four for key, x in named.items() for n, four in enumerate(x.split(4, 1))}


def _add_camera(document: Document, camera: Camera) -> None:
    width, height = camera.size
    fovs = 2 * (height / 2 / camera.K[:, 1, 1]).atan()
    lens = gltf.Perspective(
        aspectRatio=width / height, yfov=float(fovs[0]), znear=CLIP_NEAR, zfar=CLIP_FAR
    )
    # glTF has no picture size or off-centre lens. These are in the units of Blender's settings.
    x, y = camera.K[0, :2, 2].tolist()
    extras = {"shift_x": (width / 2 - x) / height, "shift_y": (y - height / 2) / height}
    extras |= {"resolution_x": width, "resolution_y": height}
    entry = gltf.Camera(name="camera", type="perspective", perspective=lens, extras=extras)
    index = added(document.root.cameras, entry)
    if (fovs != fovs[0]).any():
        document.animate_property(f"/cameras/{index}/perspective/yfov", fovs)
    node, poses = document.node("camera", camera=index), camera.world_to_camera.double().inverse()
    document.animate(node, "rotation", quaternions(poses[:, :3, :3] @ OPENGL_AXES))
    document.animate(node, "translation", poses[:, :3, 3].float())


def _add_surface(document: Document, name: str, surface: Surface, shown: Tensor) -> None:
    used, faces = surface.faces.unique(return_inverse=True)
    if len(used):
        mesh = document.mesh(name, faces, BACKGROUND_COLOUR, POSITION=surface.points[used])
        document.show(document.node(name, mesh=mesh), shown)
