"""`build_conditions` and the command, on a clip that the project draws."""

import json
from dataclasses import replace

import pytest
import roma
import torch
from rendering.made_up_smplx import write_smplx
from stage import gliding, shoot, standing

from remove_diffusers import InputError, Motion, build_conditions
from remove_diffusers.body import load_body
from remove_diffusers.conditions import ConditionBuilder
from remove_diffusers.rendering import Appearance, BodyRenderer
from remove_diffusers.scene import resolve_camera
from remove_diffusers.synthetic import builtin_motion, draw_clip, front_camera
from remove_diffusers.video import read_video, write_video

SIZE = (384, 288)
OUTPUT_NAMES = ("motion.npz", "mesh.mp4", "depth.mp4", "preview.mp4", "report.json")


@pytest.fixture(scope="module")
def drawn():
    motion = builtin_motion(frames=20, fps=12)
    return draw_clip(motion, front_camera(motion, SIZE), seed=0)


@pytest.fixture(scope="module")
def video(drawn, tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("clip") / "clip.mp4", drawn.frames, 12)


@pytest.fixture(scope="module")
def builder(drawn):
    def making(**options):
        return ConditionBuilder(depth_model=lambda _: 0.6 * drawn.background_depth[0], **options)

    return making


@pytest.fixture(scope="module")
def clip(builder, video):
    return builder().recover(video)


def iou(one, other):
    return float((one & other).sum() / (one | other).sum())


def known(drawn, **options):
    """Conditions as `prepare` asks for them, with no model to be had."""
    options = {"mask": drawn.mask, "background_depth": drawn.background_depth} | options
    return build_conditions(
        drawn.frames,
        portrait=Appearance(drawn.skin),
        motion=drawn.motion,
        depth_model="/nowhere/depth",
        landmark_models="/nowhere/landmarks",
        **options,
    )


def test_the_mesh_covers_the_person_and_agrees_with_the_bare_depth(builder, clip, drawn, tmp_path):
    clip.save(tmp_path / "scene")
    clip = builder(scene=tmp_path / "scene", clothed=False).recover(clip.video)
    conditions = clip.conditions()
    assert (conditions.mesh.shape, conditions.mesh.dtype) == (drawn.frames.shape, torch.uint8)
    assert (conditions.depth.shape, conditions.depth.dtype) == (drawn.mask.shape, torch.float32)
    assert conditions.fps == 12
    assert iou(conditions.mask, drawn.mask) > 0.6
    orbit = clip.conditions("orbit_left")
    in_depth = orbit.depth != torch.cat(
        [clip.scene.background.draw(orbit.camera[t : t + 1])[0] for t in range(20)]
    )
    assert iou(orbit.mesh.any(dim=-1), in_depth) > 0.99
    assert torch.equal(orbit.mask[0], conditions.mask[0])
    assert torch.allclose(orbit.depth[0], conditions.depth[0], rtol=1e-3)


def test_chunks_add_up_to_the_whole_clip_at_any_size(clip):
    whole, chunks = clip.conditions("dolly_in", (97, 161)), list(clip.chunks("dolly_in", (97, 161)))
    assert len(chunks) > 1 and whole.mesh.shape == (20, 161, 97, 3)
    assert torch.equal(torch.cat([chunk.depth for chunk in chunks]), whole.depth)


def test_known_depth_is_used_as_it_is_and_needs_no_model(drawn):
    conditions = known(drawn)
    empty = ~conditions.people_mask
    assert torch.equal(conditions.depth[empty], drawn.background_depth[empty])
    assert torch.allclose(conditions.motion.joints, drawn.motion.joints, atol=1e-5)
    assert torch.equal(
        known(drawn, background_depth=drawn.background_depth[0]).depth, conditions.depth
    )


def test_training_differs_from_inference_only_in_the_face(drawn):
    training, inference = known(drawn, training=True), known(drawn)
    assert torch.equal(training.depth, inference.depth)
    changed = (training.mesh != inference.mesh).any(dim=-1)
    neck = drawn.motion.camera.project(drawn.motion.joints[:, 12:13])[:, 0, 1]
    frames, rows, _ = changed.nonzero().T
    assert (rows < neck[frames]).all()
    assert (training.mesh == drawn.frames).all(dim=-1)[changed].float().mean() > 0.2
    with pytest.raises(InputError, match="their camera"):
        known(drawn, training=True, camera="orbit_left")


def test_nothing_is_drawn_while_the_person_is_away():
    motion = gliding(6, (0, 0), (1, 0))
    frames, _, room = shoot(motion)
    motion = replace(motion, present=torch.arange(6) < 4)
    conditions = build_conditions(frames, "follow", Appearance(), motion, background_depth=room)
    assert conditions.mask.flatten(1).any(dim=1).tolist() == motion.present.tolist()
    assert not conditions.mesh[4:].any()


def test_a_motion_without_a_camera_takes_the_persons_place_and_build(builder, clip, video):
    driver = builtin_motion(frames=60, fps=60)
    turn = roma.rotvec_to_rotmat(torch.tensor([0, 2.0, 0]))
    rotations = driver.rotations.clone()
    rotations[:, 0] = roma.rotmat_to_rotvec(turn @ roma.rotvec_to_rotmat(rotations[:, 0]))
    root = 1.3 * driver.root @ turn.T + torch.tensor([7.0, 0, -5])
    giant = replace(
        driver, rotations=rotations, root=root, offsets=1.3 * driver.offsets, camera=None
    )

    conditions = builder(motion=giant)(video)
    placed, person = conditions.motion, clip.motion
    assert (len(placed), placed.fps) == (20, 12)
    assert torch.equal(placed.offsets, person.offsets)
    assert torch.allclose(placed.rotations[:12, 1:], driver.rotations[::5, 1:], atol=1e-4)
    assert (placed.joints[:12, :22] - person.joints[:12, :22]).norm(dim=-1).mean() < 0.12
    assert placed.joints[..., 1].amin(dim=1).abs().max() < 0.06
    assert "last pose holds" in conditions.report["notes"][0]


def test_a_motion_from_another_video_is_placed_and_the_videos_own_is_kept(builder, drawn, video):
    own = builder(motion=drawn.motion)(video)
    assert torch.allclose(own.motion.joints, drawn.motion.joints, atol=1e-5)
    elsewhere = replace(drawn.motion, root=drawn.motion.root + torch.tensor([1.2, 0, 0]))
    assert iou(builder(motion=elsewhere)(video).mask, drawn.mask) > 0.5


def test_a_panning_source_keeps_its_camera_and_the_person_their_place():
    motion = standing(24, SIZE)
    motion = replace(motion, camera=resolve_camera("pan_right:20", motion))
    drawn = draw_clip(motion, motion.camera, seed=0)
    conditions = build_conditions(
        drawn.frames, depth_model=lambda picture: torch.full(picture.shape[:2], 9.0)
    )
    first, last = conditions.camera.world_to_camera[[0, -1], :3, :3]
    assert roma.rotmat_geodesic_distance(first, last).rad2deg() == pytest.approx(20, abs=1)
    assert (conditions.motion.root - conditions.motion.root[0]).norm(dim=1).max() < 0.2
    assert conditions.report["background"]["plates"] == 1


def test_one_picture_is_held_for_the_whole_motion(builder, drawn):
    conditions = builder(motion=replace(drawn.motion, camera=None))(drawn.frames[:1])
    assert (len(conditions), conditions.fps) == (20, 12)
    assert iou(conditions.mask, drawn.mask) > 0.5


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"mask": torch.zeros(3, 4, 4, dtype=torch.bool)}, "mask must be"),
        ({"background_depth": torch.ones(SIZE[::-1], dtype=torch.uint8)}, "metres"),
        ({"background_depth": torch.zeros(SIZE[::-1])}, "above 0"),
        ({"background_depth": torch.full(SIZE[::-1], torch.nan)}, "finite"),
        ({"size": (0, 64)}, "positive"),
    ],
)
def test_bad_arguments_are_refused(drawn, options, cause):
    with pytest.raises(InputError, match=cause):
        known(drawn, **options)


def test_save_writes_the_motion_and_both_guides(clip, tmp_path):
    conditions = clip.conditions(size=(96, 64))
    assert {path.name for path in conditions.save(tmp_path)} == set(OUTPUT_NAMES[:3])
    depth = read_video(tmp_path / "depth.mp4").tensor().float()
    assert (depth - conditions.depth_video()).abs().max() <= 2


def test_the_command_writes_what_the_function_returns(cli, video, tiny_depth_model, tmp_path):
    options = ["--camera", "orbit_right:20", "--size", "320x192", "--depth-model", tiny_depth_model]
    status, printed, _ = cli("conditions", video, "--out", tmp_path, *options)
    assert status == 0 and all(name in printed for name in OUTPUT_NAMES)
    expected = build_conditions(
        video,
        "orbit_right:20",
        None,
        tmp_path / "motion.npz",
        size=(320, 192),
        depth_model=tiny_depth_model,
    )
    mesh, depth = (read_video(tmp_path / name) for name in ("mesh.mp4", "depth.mp4"))
    assert (mesh.fps, mesh.size, len(mesh)) == (12, (320, 192), 20)
    assert (mesh.tensor().float() - expected.mesh).abs().mean() < 1
    assert (depth.tensor().float() - expected.depth_video()).abs().mean() < 2
    assert Motion.load(tmp_path / "motion.npz").camera.size == SIZE

    source, overlay, _, _ = read_video(tmp_path / "preview.mp4").tensor().float().chunk(4, dim=2)
    assert 0.01 < ((source - overlay).abs().amax(dim=-1) > 25).float().mean() < 0.2
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["camera"] == "orbit_right:20" and "repairs" in report["motion"]
    assert {"tracking", "motion", "depth_network", "draw_mesh", "write"} <= set(report["seconds"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--camera", "spin"], "orbit_left"),
        (["--size", "99999x99999"], "limit"),
        (["--motion", "missing.bvh"], "missing.bvh"),
        (["--portrait", "missing.jpg"], "missing.jpg"),
        (["--body", "smplx", "--smplx-model", "missing"], "smpl-x.is.tue.mpg.de"),
        (["--rasterizer", "crayon"], "crayon"),
        (["--subject", "3"], "subject"),
    ],
)
def test_the_command_names_the_cause_in_one_line(
    cli, video, tiny_depth_model, tmp_path, options, cause
):
    status, _, errors = cli(
        "conditions", video, "--out", tmp_path, "--depth-model", tiny_depth_model, *options
    )
    assert status == 1 and cause in errors and errors.count("\n") == 1
    assert not list(tmp_path.glob("[!.]*"))


def test_the_command_draws_smplx(cli, video, tiny_depth_model, tmp_path):
    write_smplx(tmp_path)
    options = ["--body", "smplx", "--smplx-model", tmp_path, "--depth-model", tiny_depth_model]
    assert cli("conditions", video, "--out", tmp_path, *options)[0] == 0
    camera = (motion := Motion.load(tmp_path / "motion.npz")).camera
    expected = BodyRenderer(load_body("smplx", tmp_path), motion, camera).render()[1] > 0
    assert iou(read_video(tmp_path / "mesh.mp4").tensor().amax(dim=-1) > 20, expected) > 0.9


def test_the_command_explains_an_empty_clip(cli, drawn, tiny_depth_model, tmp_path):
    empty = write_video(tmp_path / "empty.mp4", drawn.background[:4], 12)
    status, _, errors = cli(
        "conditions", empty, "--out", tmp_path, "--depth-model", tiny_depth_model
    )
    assert status == 1 and "empty.mp4" in errors and errors.count("\n") == 1


def test_the_command_never_overwrites_its_input(cli, video, tmp_path):
    source = tmp_path / "preview.mp4"
    source.write_bytes(video.read_bytes())
    status, _, errors = cli("conditions", source, "--out", tmp_path)
    assert status == 1 and "overwritten" in errors
    assert source.read_bytes() == video.read_bytes()
