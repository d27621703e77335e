import shutil
from dataclasses import replace

import numpy as np
import pytest
import smplx
import torch
from head_shots import drawn_portrait, face_in, head_shots, likeness
from hypothesis import given
from hypothesis import strategies as st
from made_up_smplx import write_flame, write_smplx

from remove_diffusers import InputError, build_conditions
from remove_diffusers.body import AnnyBody, load_body
from remove_diffusers.body.smplx_files import read_flame_uvs
from remove_diffusers.motion.formats import read_motion_file
from remove_diffusers.rendering import Appearance, BodyRenderer, render_mesh
from remove_diffusers.synthetic import builtin_motion

OBJ = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nvt 0 0\nvt .5 0\nvt .5 .5\nvt 0 .5\nf 1/1 2/2 3/3\nf 1/1 3/3 4/4\n"  # noqa: E501
SPLIT_THE_OTHER_WAY = torch.tensor([[7, 5, 9], [5, 3, 9], [0, 1, 2]])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("licensed")
    write_flame(folder, write_smplx(folder))
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def body(folder):
    return load_body("smplx", folder, folder)


def assert_shows_the_portrait(picture):
    """The made-up model has Anny's head, so the two must agree, and a bare face must not."""
    appearance = Appearance.from_portrait(drawn_portrait().frames[0])
    scores = [
        likeness(
            face_in(picture), face_in(BodyRenderer(AnnyBody(), *head_shots(0), look).render()[0][0])
        )
        for look in (appearance, Appearance(appearance.skin))
    ]
    assert scores[0] > 0.9 and scores[1] < 0.7, scores


def test_vertices_are_the_packages_own(folder, body):
    motion = builtin_motion(3, fps=1)
    motion = replace(motion, offsets=1.05 * motion.offsets)
    model = smplx.SMPLX(str(folder), batch_size=3, use_pca=False, flat_hand_mean=True)
    expected = model(**body.parameters(motion)).vertices.detach()
    torch.testing.assert_close(body.vertices(motion), expected, atol=1e-5, rtol=0)


def test_the_poses_of_an_smplx_file_reach_the_package_unchanged(body, tmp_path):
    poses = np.random.default_rng(0).normal(0, 0.2, (4, 165)).astype(np.float32)
    np.savez(tmp_path / "walk.npz", poses=poses, trans=np.zeros((4, 3)), mocap_frame_rate=30)
    given = body.parameters(read_motion_file(tmp_path / "walk.npz"))
    ours = torch.cat([given[f"{part}_pose"] for part in ("body", "left_hand", "right_hand")], 1)
    np.testing.assert_allclose(ours, np.hstack([poses[:, 3:66], poses[:, 75:]]), atol=1e-5)


@pytest.mark.parametrize("scale", [0.92, 1.1])
def test_it_takes_the_persons_height_and_place(body, scale):
    motion = builtin_motion(3, fps=1)
    motion = replace(motion, offsets=scale * motion.offsets, root=scale * motion.root)
    ours, anny = body.vertices(motion), AnnyBody().vertices(motion)
    for extreme in (torch.amin, torch.amax):
        assert (extreme(ours[..., 1], 1) - extreme(anny[..., 1], 1)).abs().max() < 0.02
    assert (ours.mean(1) - anny.mean(1)).abs().max() < 0.02


@pytest.mark.parametrize("with_flame", [True, False])
def test_the_portrait_lands_on_the_face(folder, body, with_flame):
    appearance = Appearance.from_portrait(drawn_portrait().frames[0])
    body = body if with_flame else load_body("smplx", folder / "SMPLX_NEUTRAL.npz")
    layouts = []

    def rasterizer(*arguments, decal, **options):
        layouts.append(decal.uvs)
        return render_mesh(*arguments, decal=decal, **options)

    rgb, _ = BodyRenderer(body, *head_shots(0), appearance, rasterizer).render()
    assert_shows_the_portrait(rgb[0])
    nose = body.faces.eq(294).any(1)
    expected = 0.75 if with_flame else 0.5
    assert (layouts[0][nose, :, 0] - expected).abs().max() < 0.03


def test_the_conditions_show_that_body_and_face(body):
    clip = drawn_portrait()
    camera = clip.motion.camera
    conditions = build_conditions(
        clip.frames,
        motion=clip.motion,
        background_depth=clip.background_depth,
        body=body,
        device="cpu",
    )
    _, depth = render_mesh(
        camera.to_camera(body.vertices(clip.motion)), body.faces, camera.K, camera.size
    )
    assert torch.equal(conditions.mask, depth > 0)
    torch.testing.assert_close(conditions.depth[conditions.mask], depth[conditions.mask])
    assert_shows_the_portrait(conditions.mesh[0])


def test_missing_files_say_where_to_get_and_put_them(folder, tmp_path):
    with pytest.raises(InputError, match=r"SMPLX_NEUTRAL\.npz.*smpl-x\.is\.tue") as error:
        load_body("smplx", tmp_path)
    assert str(tmp_path) in str(error.value)
    with pytest.raises(InputError, match=r"head_template\.obj.*flame\.is\.tue"):
        load_body("smplx", folder, tmp_path)
    with pytest.raises(InputError, match="--body smplx"):
        load_body("anny", folder)
    with pytest.raises(InputError, match="anny or smplx"):
        load_body("smpl")


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({}, "v_template"),
        ({"v_template": np.array([{}])}, "pickle"),
        ({"v_template": np.full((3, 3), np.nan)}, "out of range"),
        ({"v_template": np.eye(3), "f": [[0, 1, 3]]}, "out of range"),
        ({"v_template": np.eye(3), "f": [[0, 1, 2]], "weights": np.ones((3, 24))}, "weights"),
    ],
)
def test_other_files_are_refused(tmp_path, arrays, cause):
    np.savez(tmp_path / "model.npz", **arrays)
    with pytest.raises(InputError, match=f"not an SMPL-X model.*{cause}"):
        load_body("smplx", tmp_path / "model.npz")


def small_flame(folder, text):
    (folder / "head_template.obj").write_bytes(text)
    np.save(folder / "SMPL-X__FLAME_vertex_ids.npy", [7, 5, 3, 9])
    return read_flame_uvs(folder, SPLIT_THE_OTHER_WAY)


@pytest.mark.parametrize(
    "text",
    [
        OBJ,
        "\ufeff" + OBJ.replace("\n", " # é\r\n"),
        OBJ[: OBJ.index("f")] + "f -4/-4/1 2/2/1 3/3/1 4/4/1",
    ],
)
def test_uvs_follow_the_vertex_numbers(tmp_path, text):
    uvs = small_flame(tmp_path, text.encode())
    assert uvs[:2].tolist() == [[[0, 0], [0.5, 0], [0, 0.5]], [[0.5, 0], [0.5, 0.5], [0, 0.5]]]
    assert uvs[2].isnan().all()


@given(
    place=st.integers(0, len(OBJ)),
    cut=st.integers(0, 9),
    junk=st.binary(max_size=3) | st.text("-09/ \nef", max_size=30).map(str.encode),
)
def test_a_damaged_mesh_is_read_or_refused(tmp_path_factory, place, cut, junk):
    text = OBJ.encode()[:place] + junk + OBJ.encode()[place + cut :]
    try:
        uvs = small_flame(tmp_path_factory.mktemp("flame"), text)
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert uvs.shape == (3, 3, 2)
