from pathlib import Path

import numpy as np
import pytest
import roma
import torch
from hypothesis import given
from hypothesis import strategies as st
from known_motion import stroll

from remove_diffusers import Camera, InputError, Motion
from remove_diffusers.body.skeleton import JOINT, JOINT_NAMES
from remove_diffusers.motion import JointPositions
from remove_diffusers.motion.formats import read_motion_file

WALK = stroll()
LEGS = [JOINT[name] for name in ("left_hip", "right_knee", "left_ankle", "right_foot")]
Y_TO_Z = roma.rotvec_to_rotmat(torch.tensor([torch.pi / 2, 0, 0]))


def placed(turn):
    """The walk's root rotations and translations in a turned world."""
    return roma.rotmat_to_rotvec(turn @ WALK.posed[0][:, 0]), WALK.root @ turn.T


def assert_is_the_walk(motion, parts=("head", "left_wrist", "right_elbow")):
    ours, true = motion.joints[:, LEGS], WALK.joints[:, LEGS]
    assert (ours - true)[..., 1].abs().max() < 0.005, "not on the floor"
    assert (ours - true - (ours - true)[0, 0]).abs().max() < 0.005
    kept = [JOINT[name] for name in parts]
    assert motion.posed[0][:, kept].allclose(WALK.posed[0][:, kept], atol=1e-4)


@pytest.mark.parametrize("turn", [Y_TO_Z, torch.eye(3)], ids=["z up", "y up"])
@pytest.mark.parametrize(
    ("extra_joints", "hands", "rate"),
    [(2, False, "mocap_framerate"), (0, True, "mocap_framerate"), (3, True, "mocap_frame_rate")],
    ids=["SMPL", "SMPL-H", "SMPL-X"],
)
def test_amass(tmp_path, turn, extra_joints, hands, rate):
    heading, trans = placed(turn)
    parts = [heading[:, None], WALK.rotations[:, 1:22], torch.ones(len(WALK), extra_joints, 3)]
    poses = torch.cat([*parts, WALK.rotations[:, 22:]] if hands else parts, 1).flatten(1).double()
    pickled = np.array([{"marker": 1}])
    np.savez(tmp_path / "take.npz", poses=poses, trans=trans, labels=pickled, **{rate: 120.0})
    motion = read_motion_file(tmp_path / "take.npz")
    assert motion.fps == 120
    assert_is_the_walk(motion)
    assert motion.rotations[:, 22:].allclose(WALK.rotations[:, 22:]) == hands


def test_a_camera_in_an_amass_file_is_turned_with_its_world(tmp_path):
    heading, pelvis = placed(Y_TO_Z)
    camera = Camera.looking_at(torch.tensor([[3.0, 1, 1]]), WALK.root[20], 900.0, (1280, 720))
    world_to_camera = camera.world_to_camera[0].clone()
    world_to_camera[:3, :3] @= Y_TO_Z.T
    np.savez(
        tmp_path / "take.npz",
        poses=torch.cat([heading[:, None], WALK.rotations[:, 1:]], dim=1),
        trans=pelvis + torch.tensor([0, 0.22, -0.03]),  # from SMPL's pelvis
        mocap_framerate=20,
        K=camera.K[0],
        world_to_camera=world_to_camera,
        image_size=camera.size,
    )
    motion = read_motion_file(tmp_path / "take.npz")
    true = camera[torch.zeros(len(WALK), dtype=int)].project(WALK.joints[:, LEGS])
    assert (motion.camera.project(motion.joints[:, LEGS]) - true).abs().max() < 4


def test_smpl_codec(tmp_path):
    body, left, right = WALK.rotations.split([22, 15, 15], dim=1)
    with (tmp_path / "take.smpl").open("wb") as file:
        arrays = {"bodyPose": body, "leftHandPose": left, "rightHandPose": right}
        np.savez(file, **arrays, bodyTranslation=WALK.root, frameRate=20.0, smplVersion=2)
    assert_is_the_walk(read_motion_file(tmp_path / "take.smpl"), ("head", "right_index2"))


@pytest.mark.parametrize(("name", "frames"), [("avatar.smpl", 601), ("pose_avatar.smpl", 1)])
def test_the_real_avatar_sits_with_its_feet_on_the_floor(shared_data, name, frames):
    motion = read_motion_file(shared_data / "motion_files" / name)
    heights = dict(zip(JOINT_NAMES, motion.joints[0, :, 1].tolist(), strict=True))
    assert len(motion) == frames
    assert heights["left_foot"] < 0.08 and 0.5 < heights["pelvis"] < 0.8 < heights["head"]


def test_gvhmr_keeps_its_camera(tmp_path):
    eye = WALK.root * torch.tensor([1, 1, 0.5]) + torch.tensor([3.0, 0.4, 2.0])
    camera = Camera.looking_at(eye, WALK.root, 900.0, (1280, 720))
    rotation = camera.world_to_camera[:, :3, :3]
    to_origin = torch.tensor([0, 0.35, -0.01])  # from SMPL-X's pelvis
    results = {
        "smpl_params_global": {
            "body_pose": WALK.rotations[:, 1:22].flatten(1),
            "global_orient": WALK.rotations[:, 0],
            "transl": WALK.root + to_origin + 0.7,  # GVHMR's floor is anywhere
        },
        "smpl_params_incam": {
            "global_orient": roma.rotmat_to_rotvec(rotation @ WALK.posed[0][:, 0]),
            "transl": camera.to_camera(WALK.root[:, None])[:, 0] + to_origin,
        },
        "K_fullimg": camera.K,
    }
    torch.save(results, tmp_path / "hmr4d_results.pt")
    motion = read_motion_file(tmp_path / "hmr4d_results.pt")
    assert_is_the_walk(motion)
    assert (motion.fps, motion.camera.size) == (30, (1280, 720))
    seen = motion.camera.project(motion.joints[:, LEGS])
    assert (seen - camera.project(WALK.joints[:, LEGS])).abs().max() < 4


def test_pickled_code_is_not_run(tmp_path):
    class Toucher:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save({"smpl_params_global": Toucher()}, tmp_path / "results.pt")
    np.savez(tmp_path / "take.npz", poses=np.array([Toucher()]))
    for name in ("results.pt", "take.npz"):
        with pytest.raises(InputError, match="pickle"):
            read_motion_file(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_our_file_is_a_motion_until_its_joints_are_edited(tmp_path):
    path = tmp_path / "motion.npz"
    WALK.save(path)
    assert read_motion_file(path).rotations.equal(WALK.rotations)

    arrays = dict(np.load(path))
    arrays["joints"][3, 5] = np.nan
    np.savez(path, **arrays)
    positions = read_motion_file(path)
    assert isinstance(positions, JointPositions)
    assert (positions.joint_names, positions.fps) == (JOINT_NAMES, 20)
    assert positions.joints.isnan().sum() == 3


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format_version": 99}, "newer"),
        ({"fps": 0}, "frame rate"),
        ({"joint_names": ["pelvis"]}, "'joints' has the shape"),
        ({"root": np.full((len(WALK), 3), np.inf)}, "'root' holds"),
        ({"K": np.eye(3)}, "no 'world_to_camera'"),
        ({"poses": np.zeros((4, 70))}, "70 numbers a frame"),
        ({"poses": np.zeros((4, 72))}, "no 'trans'"),
    ],
)
def test_a_wrong_array_is_named(tmp_path, changes, cause):
    path = tmp_path / "motion.npz"
    WALK.save(path)
    np.savez(path, **{**np.load(path), **changes})
    with pytest.raises(InputError, match=rf"motion\.npz.*{cause}"):
        read_motion_file(path)


@pytest.mark.parametrize("name", ["damaged.npz", "damaged.pt"])
@given(seed=st.integers(0, 2**32))
def test_a_damaged_archive_is_read_or_refused(tmp_path_factory, name, seed):
    path = tmp_path_factory.getbasetemp() / name
    if name.endswith("npz"):
        WALK[:1].save(path)
    else:
        sizes = {"body_pose": 63, "global_orient": 3, "transl": 3}
        torch.save({"smpl_params_global": {k: torch.zeros(1, n) for k, n in sizes.items()}}, path)
    random = np.random.default_rng(seed)
    content = np.fromfile(path, np.uint8)
    content[random.integers(len(content), size=2)] = random.integers(256, size=2)
    content.tofile(path)
    try:
        motion = read_motion_file(path)
    except InputError as error:
        assert name in str(error)
    else:
        assert isinstance(motion, Motion | JointPositions) and motion.joints.isfinite().all()
