"""The file is played back by a few lines that follow the glTF specification."""

import base64
import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from pygltflib import GLTF2
from scipy.spatial.transform import Rotation

from remove_diffusers import Camera, InputError
from remove_diffusers.background.surface import Surface
from remove_diffusers.body import AnnyBody, rest_offsets
from remove_diffusers.camera.moves import parse_camera
from remove_diffusers.export import Figure, write_glb
from remove_diffusers.scene import resolve_camera
from remove_diffusers.synthetic import builtin_motion

FRAMES, FPS, SIZE = 12, 30000 / 1001, (640, 352)
DANCE = builtin_motion(FRAMES, 3)
SHAPE = torch.tensor([0.5, -0.5, 0.2])
DANCE = replace(DANCE, fps=FPS, shape=SHAPE, offsets=1.1 * rest_offsets(SHAPE))


def orbiting_zoom():
    angles = torch.linspace(0, 6, FRAMES)
    eyes = torch.stack([4 * angles.sin(), 1 + angles / 6, 4 * angles.cos()], dim=1)
    camera = Camera.looking_at(eyes, torch.tensor([0.0, 1, 0]), 500.0, SIZE)
    camera.K[:, [0, 1], [0, 1]] += 20 * angles[:, None]
    camera.K[:, :2, 2] += torch.tensor([30, -20])
    return camera


def values(document, index):
    accessor = document.accessors[index]
    view = document.bufferViews[accessor.bufferView]
    data = document.binary_blob()[view.byteOffset :][: view.byteLength]
    dtype = {5121: "u1", 5125: "u4", 5126: "f4"}[accessor.componentType]
    return np.frombuffer(data, dtype).reshape(accessor.count, -1)


def world_matrices(document, frame):
    parts = [{"translation": node.translation or [0, 0, 0]} for node in document.nodes]
    (animation,) = document.animations
    for channel in animation.channels:
        sampler = animation.samplers[channel.sampler]
        key = np.searchsorted(values(document, sampler.input)[:, 0], frame / FPS + 1e-5) - 1
        if channel.target.node is not None:
            parts[channel.target.node][channel.target.path] = values(document, sampler.output)[key]
    matrices = np.tile(np.eye(4), (len(parts), 1, 1))
    for index, (node, part) in enumerate(zip(document.nodes, parts, strict=True)):
        local = np.eye(4)
        turn = Rotation.from_quat(np.array(part.get("rotation", [0, 0, 0, 1]))).as_matrix()
        local[:3] = np.column_stack([turn * part.get("scale", 1), part["translation"]])
        matrices[index] = matrices[index] @ local
        matrices[node.children] = matrices[index]  # Parents come first.
    return matrices


def skinned(document, name, frame):
    """The joints (52, 3) and vertices (V, 3) of the figure with this name."""
    (node,) = (node for node in document.nodes if node.name == f"{name}_mesh")
    skin, mesh = (
        document.skins[node.skin],
        vars(document.meshes[node.mesh].primitives[0].attributes),
    )
    joints = world_matrices(document, frame)[skin.joints]
    moves = joints @ values(document, skin.inverseBindMatrices).reshape(-1, 4, 4).swapaxes(1, 2)
    bones, weights = (
        np.hstack([values(document, mesh[key]) for key in sorted(mesh) if key.startswith(kind)])
        for kind in ("JOINTS", "WEIGHTS")
    )
    points = np.pad(values(document, mesh["POSITION"]), ((0, 0), (0, 1)), constant_values=1)
    return joints[:, :3, 3], np.einsum("vk,vkij,vj->vi", weights, moves[bones], points)[:, :3]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    visitor = replace(DANCE, root=DANCE.root + 1, present=torch.arange(FRAMES) >= 5)
    camera = orbiting_zoom()
    wall = Surface.lifted(torch.full((9, 16), 7.0), camera[:1].resized((16, 9)))
    path = tmp_path_factory.mktemp("glb") / "scene.glb"
    write_glb(path, [Figure("a", DANCE), Figure("b", visitor)], camera, [(wall, slice(0, 8))])
    return path


@pytest.mark.parametrize("frame", [0, 7, 11])
def test_the_skinned_mesh_is_the_body_that_we_draw(path, frame):
    joints, vertices = skinned(GLTF2.load(path), "a", frame)
    assert np.abs(joints - DANCE.joints[frame].numpy()).max() < 1e-4
    assert np.abs(vertices - AnnyBody().vertices(DANCE)[frame].numpy()).max() < 1e-4


def test_people_and_backgrounds_show_only_in_their_frames(path):
    document = GLTF2.load(path)
    assert [np.ptp(skinned(document, "b", f)[1], axis=0).max() > 1 for f in (4, 5)] == [False, True]
    wall = [node.name for node in document.nodes].index("background_0")
    assert [world_matrices(document, frame)[wall, 0, 0] for frame in (7, 8)] == [1, 0]


def test_the_camera_looks_along_minus_z_and_comes_back_as_a_camera_file(path):
    document, camera = GLTF2.load(path), orbiting_zoom()
    pose = world_matrices(document, 3)[[node.name for node in document.nodes].index("camera")]
    ahead = np.array([0, 1, 0]) - pose[:3, 3]
    assert -pose[:3, 2] == pytest.approx(ahead / np.linalg.norm(ahead), abs=1e-5)
    assert pose[1, 1] > 0.9

    still = Camera(torch.eye(3)[None], torch.eye(4)[None], SIZE)
    back = resolve_camera(path, replace(DANCE, camera=still))
    assert (back.project(DANCE.joints) - camera.project(DANCE.joints)).abs().max() < 0.01


def rigged_camera(path, interpolation="LINEAR", **changes):
    """A camera 2 m behind a doubled rig that moves from x = 0 at 1 s to x = 4 at 3 s."""
    ends = np.array([[0, 0, 0], [4, 0, 0]])
    if interpolation == "CUBICSPLINE":  # leaving at 2 m/s, and arriving at rest
        ends = np.stack([0 * ends, ends, [[2, 0, 0], [0, 0, 0]]], axis=1)
    data = np.concatenate([[1, 3], ends.ravel()]).astype("<f4").tobytes()
    uri = "data:application/octet-stream;base64," + base64.b64encode(data).decode()
    accessors = [(0, 2, "SCALAR"), (8, ends.size // 3, "VEC3")]
    document = {
        "asset": {"version": "2.0"},
        "nodes": [{"children": [1], "scale": [2, 2, 2]}, {"camera": 0, "translation": [0, 0, 2]}],
        "cameras": [{"type": "perspective", "perspective": {"yfov": np.pi / 2, "znear": 0.1}}],
        "animations": [
            {
                "channels": [{"sampler": 0, "target": {"node": 0, "path": "translation"}}],
                "samplers": [{"input": 0, "output": 1, "interpolation": interpolation}],
            }
        ],
        "accessors": [
            {"bufferView": 0, "byteOffset": at, "componentType": 5126, "count": n, "type": kind}
            for at, n, kind in accessors
        ],
        "bufferViews": [{"buffer": 0, "byteLength": len(data)}],
        "buffers": [{"uri": uri, "byteLength": len(data)}],
    }
    path.write_text(json.dumps(document | changes))
    return path


@pytest.mark.parametrize(
    ("interpolation", "midway"), [("LINEAR", 2), ("STEP", 0), ("CUBICSPLINE", 2.5)]
)
def test_a_camera_follows_its_parent_in_the_files_own_time(tmp_path, interpolation, midway):
    motion = replace(DANCE[:5], fps=1, camera=orbiting_zoom()[:5])
    camera = resolve_camera(rigged_camera(tmp_path / "a.gltf", interpolation), motion)
    eyes = camera.world_to_camera.inverse()[:, :3, 3]
    assert eyes.numpy() == pytest.approx(np.array([[x, 0, 4] for x in (0, 0, midway, 4, 4)]))
    assert camera.project(torch.tensor([[[0.0, 4, 0]]] * 5))[0, 0].tolist() == [320, 0]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"nodes": [{}]}, "no camera"),
        ({"nodes": [{"camera": 0, "name": "A"}, {"camera": 0, "name": "B"}]}, "'A', 'B'"),
        ({"cameras": [{"type": "orthographic"}]}, "orthographic"),
        ({"nodes": [{"camera": 0, "scale": [-1, 1, 1]}]}, "mirrored"),
        ({"buffers": [{"uri": "../gone.bin"}]}, "'gone.bin', is not beside it"),
        ({"accessors": []}, "damaged"),
    ],
)
def test_a_gltf_without_one_usable_camera_says_why(tmp_path, changes, cause):
    with pytest.raises(InputError, match=rf"a\.gltf.*{cause}"):
        parse_camera(rigged_camera(tmp_path / "a.gltf", **changes))


def test_one_of_several_cameras_is_chosen_by_name(tmp_path):
    nodes = [{"camera": 0, "name": "A"}, {"camera": 0, "name": "My B", "translation": [0, 7, 0]}]
    path = rigged_camera(tmp_path / "a.gltf", nodes=nodes)
    camera = resolve_camera(f"{path}:My B", replace(DANCE, camera=orbiting_zoom()))
    assert camera.world_to_camera[0].inverse()[:3, 3].tolist() == pytest.approx([0, 7, 0])


def test_the_motion_command_writes_the_body_and_its_camera(cli, tmp_path):
    replace(DANCE, camera=orbiting_zoom(), refined=True).save(tmp_path / "in.npz")
    assert cli("motion", tmp_path / "in.npz", "--out", tmp_path / "take.glb")[0] == 0
    document = GLTF2.load(tmp_path / "take.glb")
    assert np.abs(skinned(document, "person_0", 9)[0] - DANCE.joints[9].numpy()).max() < 1e-4
    assert document.cameras[0].perspective.aspectRatio == SIZE[0] / SIZE[1]
