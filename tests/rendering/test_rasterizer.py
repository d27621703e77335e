import os
import subprocess
import sys

import numpy as np
import pytest
import torch
import warp as wp
from hypothesis import given
from hypothesis import strategies as st

from remove_diffusers import InputError, render_mesh
from remove_diffusers.body import AnnyBody
from remove_diffusers.camera.pinhole import intrinsics
from remove_diffusers.rendering import Decal, kernels, load_rasterizer
from remove_diffusers.synthetic import builtin_motion, front_camera

SIZE = (56, 40)
K = torch.tensor([[40.0, 0, 25], [0, 34, 22], [0, 0, 1]])
QUAD = torch.tensor([[0, 1, 2], [0, 2, 3]])
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


def wall(depth=2.0):
    """A quad that fills the picture exactly."""
    corners = torch.tensor([[0, 0, 1], [0, SIZE[1], 1], [*SIZE, 1], [SIZE[0], 0, 1]]).float()
    return depth * corners[None] @ K.inverse().T


def ray_cast(triangles):
    """The depth (H, W) of the nearest front face past the near plane, in double precision."""
    pixels = np.dstack([*np.meshgrid(*(np.arange(n) + 0.5 for n in SIZE)), np.ones(SIZE[::-1])])
    rays = pixels @ np.linalg.inv(K.double().numpy()).T
    nearest = np.full(SIZE[::-1], np.inf)
    for a, b, c in triangles.double().numpy():
        if np.cross(b - a, c - a) @ a < 0:
            amounts = rays @ np.linalg.inv([a, b, c])
            depth = 1 / amounts.sum(-1)
            hit = (amounts >= 0).all(-1) & (depth >= kernels.NEAR)
            nearest[hit] = np.minimum(nearest, depth)[hit]
    return torch.from_numpy(np.nan_to_num(nearest, posinf=0)).float()


def dressed_body(frames, size):
    motion = builtin_motion(frames, fps=2)
    body, camera = AnnyBody(), front_camera(motion, size)
    generator = torch.Generator().manual_seed(0)
    vertices = camera.to_camera(body.vertices(motion))
    picture = torch.randint(256, (4, 6, 3), generator=generator).byte()
    decal = Decal(picture, vertices[0, :, 1].neg().clamp(0, 1), vertices[0, body.faces, :2].abs())
    return (vertices, body.faces, camera.K, size), decal


@pytest.mark.parametrize("device", DEVICES)
@given(seed=st.integers(0, 10_000), spread=st.sampled_from([0.1, 1, 30]))
def test_matches_ray_casting_across_the_near_plane_and_the_edges(device, seed, spread):
    triangles = spread * torch.randn(12, 3, 3, generator=torch.Generator().manual_seed(seed))
    faces = torch.arange(36).view(12, 3)
    rgb, depth = render_mesh(triangles.view(1, -1, 3).to(device), faces, K, SIZE)
    wrong = ~torch.isclose(depth[0].cpu(), ray_cast(triangles), rtol=1e-3)
    assert wrong.sum() <= 2  # a pixel's centre may lie on an edge
    assert torch.equal(rgb.any(-1), depth > 0)


@pytest.mark.parametrize("device", DEVICES)
@given(seed=st.integers(0, 10_000))
def test_edges_through_pixel_centres_leave_no_cracks(device, seed):
    x, y = torch.meshgrid(torch.arange(-1.5, 60, 3), torch.arange(-1.5, 44, 3), indexing="xy")
    z = 1 + 5 * torch.rand(*x.shape, 1, generator=torch.Generator().manual_seed(seed))
    vertices = z * torch.stack([x, y, torch.ones_like(x)], -1) @ K.inverse().T
    n = torch.arange(x.numel()).view_as(x)
    faces = torch.stack([n[:-1, :-1], n[1:, :-1], n[1:, 1:], n[:-1, 1:]], -1)[..., QUAD]
    _, depth = render_mesh(vertices.view(1, -1, 3).to(device), faces.view(-1, 3), K, SIZE)
    assert depth.min() >= 1


def test_a_floor_with_corners_beside_and_behind_the_camera():
    floor = torch.tensor([[[-500.0, 1, 500], [-500, 1, 0], [500, 1, -500], [500, 1, 500]]])
    _, depth = render_mesh(floor, QUAD, K, SIZE)
    expected = (K[1, 1] / (torch.arange(SIZE[1]) + 0.5 - K[1, 2])).clamp(min=0)
    torch.testing.assert_close(depth[0], expected[:, None].expand(-1, SIZE[0]), rtol=1e-3, atol=0)


@pytest.mark.parametrize(("slope", "brightness"), [(0, 1), (3**0.5, 0.65)])
def test_shading_follows_the_cosine(slope, brightness):
    vertices = wall(0.3)
    vertices[..., 2] += 2 + slope * vertices[..., 0]
    rgb, depth = render_mesh(vertices, QUAD, K, SIZE, colors=(200, 100, 40))
    assert rgb[depth > 0].unique(dim=0).tolist() == [
        [round(brightness * c) for c in (200, 100, 40)]
    ]


def test_each_frame_takes_its_own_lens_and_picture():
    lenses = torch.stack([intrinsics(focal, SIZE) for focal in range(2, 20, 2)])
    square = torch.tensor([[-1.0, -1, 2], [-1, 1, 2], [1, 1, 2], [1, -1, 2]]).expand(9, 4, 3)
    pictures = torch.randint(256, (9, *SIZE[::-1], 3), dtype=torch.uint8)
    rgb, depth = render_mesh(square, QUAD, lenses, SIZE, decal=Decal(pictures, torch.ones(4)))
    assert (depth > 0).sum((1, 2)).tolist() == [focal**2 for focal in range(2, 20, 2)]
    assert torch.equal(rgb, pictures * (depth > 0)[..., None])


def test_a_decal_is_mapped_upright_and_in_perspective():
    picture = torch.randint(256, (*SIZE[::-1], 3), dtype=torch.uint8)
    uvs = torch.tensor([[0.0, 0], [0, 1], [1, 1], [1, 0]])[QUAD]
    rgb, _ = render_mesh(wall(), QUAD, K, SIZE, decal=Decal(picture, torch.ones(4), uvs))
    assert torch.equal(rgb[0], picture)

    receding = wall() * torch.tensor([1, 1, 2, 2])[:, None]
    ramp = torch.arange(256).byte()[None, :, None].expand(1, 256, 3)
    rgb, depth = render_mesh(receding, QUAD, K, SIZE, decal=Decal(ramp, torch.ones(4), uvs))
    torch.testing.assert_close(rgb[0, 20, :, 0].float(), 128 * (depth[0, 20] - 2), atol=1.1, rtol=0)


@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf, 1e30])
@pytest.mark.parametrize("axis", range(3))
def test_a_wild_vertex_harms_only_its_own_triangles(value, axis):
    vertices = wall()
    vertices[0, 3, axis] = value
    _, depth = render_mesh(vertices, QUAD, K, SIZE)
    assert depth.isfinite().all()
    torch.testing.assert_close(depth[0, -1, :50], torch.full((50,), 2.0))


def test_results_in_use_survive_later_calls_and_dropped_ones_leave_no_trace():
    kept = render_mesh(wall(2), QUAD, K, SIZE)[1][0, 5:].numpy()
    render_mesh(wall(3), QUAD, K, SIZE)
    rgb, depth = render_mesh(-wall(), QUAD, K, SIZE)
    assert np.allclose(kept, 2)
    assert not rgb.any() and not depth.any()


def test_no_frames_or_no_faces():
    assert render_mesh(wall()[:0], QUAD, K, SIZE)[0].shape == (0, 40, 56, 3)
    assert not render_mesh(wall(), QUAD[:0], K, SIZE)[1].any()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"vertices": wall()[0]}, "vertices must"),
        ({"faces": QUAD + 1}, "from 0 to 3"),
        ({"faces": QUAD - 1}, "from 0 to 3"),
        ({"faces": QUAD.float()}, "integers"),
        ({"K": torch.eye(4)}, "K must"),
        ({"size": (0, 8)}, "size must"),
        ({"decal": Decal(torch.zeros(8, 8, 3).byte(), torch.ones(4))}, "56x40"),
    ],
)
def test_bad_arguments_are_named(change, cause):
    with pytest.raises(InputError, match=cause):
        render_mesh(**{"vertices": wall(), "faces": QUAD, "K": K, "size": SIZE} | change)


def test_warp_prints_nothing():
    script = (
        "import torch, remove_diffusers as r\n"
        "r.render_mesh(torch.eye(3)[None], torch.arange(3)[None], torch.eye(3), (4, 4))"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (run.returncode, run.stdout, run.stderr) == (0, "", "")


@pytest.mark.skipif(sys.platform == "darwin", reason="Warp has no CUDA compiler on macOS")
def test_kernels_compile_for_cuda_without_a_gpu(tmp_path):
    render_mesh(wall(), QUAD, K, SIZE)
    (path,) = wp.compile_aot_module(kernels, arch=80, module_dir=tmp_path, use_ptx=True)
    ptx = path.read_text()
    assert all(f".entry {name}" in ptx for name in ("sum_normals", "project_and_light", "draw"))
    assert "atom." in ptx.partition(".entry draw")[2].partition(".entry")[0]


def assert_same_pictures(ours, theirs):
    (rgb, depth), (their_rgb, their_depth) = ours, (part.cpu() for part in theirs)
    same = ((depth - their_depth).abs() < 1e-3) & ((rgb.int() - their_rgb).abs() <= 1).all(-1)
    assert same[(depth > 0) | (their_depth > 0)].float().mean() > 0.999


@pytest.mark.cuda
def test_cuda_draws_what_the_cpu_draws():
    (vertices, *rest), decal = dressed_body(8, (1280, 704))
    on_cuda = render_mesh(vertices.cuda(), *rest, decal=decal)
    assert all(part.is_cuda for part in on_cuda)
    assert_same_pictures(render_mesh(vertices, *rest, decal=decal), on_cuda)


def test_pytorch3d_draws_what_we_draw():
    pytest.importorskip("pytorch3d", reason="needs pytorch3d, which has no wheel on PyPI")
    arguments, decal = dressed_body(1, (96, 128))
    theirs = load_rasterizer("pytorch3d")(*arguments, decal=decal)
    assert_same_pictures(render_mesh(*arguments, decal=decal), theirs)


def test_choosing_a_rasterizer(monkeypatch):
    assert load_rasterizer("warp") is render_mesh
    with pytest.raises(InputError, match="warp or pytorch3d"):
        load_rasterizer("opengl")
    monkeypatch.setitem(sys.modules, "pytorch3d.renderer", None)
    with pytest.raises(InputError, match="conda-forge"):
        load_rasterizer("pytorch3d")


def test_warp_keeps_its_kernels_in_our_cache_and_needs_no_home(tmp_path):
    (tmp_path / "home").write_text("A file, in which not even root can make a folder.")
    places = {name: str(tmp_path / "home") for name in ("HOME", "XDG_CACHE_HOME")}
    places["REMOVE_DIFFUSERS_CACHE"] = str(tmp_path / "cache")
    code = "import torch, remove_diffusers.rendering as r; r.drawing_device(torch.device('cpu'))"
    subprocess.run([sys.executable, "-c", code], env=os.environ | places, check=True)
    assert (tmp_path / "cache" / "warp").is_dir()
