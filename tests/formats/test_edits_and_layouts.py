import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import roma
import torch
from known_motion import NAMES, bvh_text, stroll

from remove_diffusers import Camera, InputError, Motion, load_motion
from remove_diffusers.body.skeleton import JOINT, SIDES
from remove_diffusers.motion.formats import read_motion_file

WALK = stroll()
CAMERA = Camera.looking_at(WALK.root + 3, WALK.root, 900.0, (1280, 720))
PARTS = ("hip", "knee", "ankle", "shoulder", "elbow", "wrist")
LIMBS = [JOINT[f"{side}_{part}"] for part in PARTS for side in SIDES]
ELBOW = JOINT["left_elbow"]


def edited(tmp_path, without=(), motion=WALK, **changes):
    path = tmp_path / "motion.npz"
    motion.save(path)
    np.savez(path, **{k: v for k, v in {**np.load(path), **changes}.items() if k not in without})
    return path


def bent():
    rotations = WALK.rotations.clone()
    rotations[:, ELBOW, 1] = -1.5
    return replace(WALK, rotations=rotations)


@pytest.mark.parametrize("without", [(), ("checksums",), ("joints",)])
def test_edited_rotations_are_applied(tmp_path, without):
    path = edited(tmp_path, without, rotations=bent().rotations.double())
    assert Motion.load(path).joints.equal(bent().joints)


def test_an_edited_root_is_applied(tmp_path):
    motion = Motion.load(edited(tmp_path, root=WALK.root + 0.5))
    assert motion.joints.allclose(WALK.joints + 0.5, atol=1e-5)


def test_edited_joints_are_fitted_and_keep_the_camera_and_fingers(tmp_path):
    path = edited(tmp_path, motion=replace(WALK, camera=CAMERA), joints=bent().joints)
    motion = Motion.load(path)
    seen = motion.camera.project(motion.joints[:, LIMBS])
    assert (seen - CAMERA.project(bent().joints[:, LIMBS])).norm(dim=-1).max() < 3
    assert motion.rotations[:, 22:].equal(WALK.rotations[:, 22:])


def test_two_edits_must_agree(tmp_path):
    agreeing = edited(tmp_path, rotations=bent().rotations, joints=bent().joints)
    assert Motion.load(agreeing).rotations.equal(bent().rotations)
    with pytest.raises(InputError, match="'joints' and its 'root' were both edited"):
        Motion.load(edited(tmp_path, root=WALK.root + 1, joints=bent().joints))


def test_without_checksums_only_a_clear_edit_is_applied(tmp_path):
    joints = WALK.joints.clone()
    joints[:, ELBOW, 2] += 0.1
    assert read_motion_file(edited(tmp_path, ["checksums"], joints=joints)).joints.equal(joints)
    with pytest.raises(InputError, match="either may be the edit"):
        Motion.load(edited(tmp_path, ["checksums"], root=WALK.root + 1))


def test_a_zoom_is_kept_and_resampled(tmp_path):
    K = CAMERA.K.clone()
    K[:, [0, 1], [0, 1]] += 10 * torch.arange(len(K))[:, None]
    replace(WALK, camera=replace(CAMERA, K=K)).save(tmp_path / "zoom.npz")
    motion = Motion.load(tmp_path / "zoom.npz")
    assert motion.camera.K.equal(K)
    assert motion.resampled(40).camera.K[:3, 0, 0].tolist() == [900, 905, 910]


def save_as(layout, folder, protocol=4):
    """The walk in a layout that stores no frame rate."""
    path, rotations = folder / layout, WALK.rotations.numpy()
    if layout == "joints.npy":
        np.save(path, WALK.joints[:, :22])
    elif layout == "aist.pkl":
        poses = np.asfortranarray(rotations[:, :24].reshape(-1, 72), ">f8")
        arrays = {"smpl_poses": poses, "smpl_trans": 90 * WALK.root.numpy()}
        arrays |= {"smpl_scaling": np.array([90.0]), "smpl_loss": np.float32(1.5)}
        path.write_bytes(pickle.dumps(arrays, protocol))
    else:
        body = rotations[:, 1:22].reshape(-1, 63)
        np.savez(path, global_orient=rotations[:, 0], body_pose=body, transl=WALK.root)
    return path


@pytest.mark.parametrize(
    ("name", "usual"), [("joints.npy", 20), ("aist.pkl", 60), ("comfy.npz", 30)]
)
def test_a_rate_that_is_not_stored_is_assumed_aloud_or_given(cli, tmp_path, name, usual):
    path, out = save_as(name, tmp_path), tmp_path / "out.npz"
    _, printed, _ = cli("motion", path, "--out", out, "--no-refine")
    assert f"{usual} fps was assumed" in printed and Motion.load(out).fps == usual
    _, printed, _ = cli("motion", path, "--out", out, "--no-refine", "--fps", 25)
    motion = Motion.load(out)
    assert "assumed" not in printed and motion.fps == 25
    error = (motion.joints - WALK.joints)[:, :13]  # the legs and spine
    assert (error - error.mean((0, 1))).norm(dim=-1).mean() < 0.01


def test_a_stored_rate_is_kept_and_a_missing_one_with_no_usual_value_is_asked_for(tmp_path):
    motion = Motion.load(edited(tmp_path), fps=50)
    assert (motion.fps, motion.notes) == (20, ("motion.npz states 20 fps, so --fps was not used.",))
    with pytest.raises(InputError, match="states no frame rate"):
        Motion.load(edited(tmp_path, ["fps"]))
    assert Motion.load(edited(tmp_path, ["fps"]), fps=50).fps == 50


@pytest.mark.parametrize("protocol", [2, 3, 5])
def test_every_pickle_protocol_gives_the_same_motion(tmp_path, protocol):
    usual = Motion.load(save_as("aist.pkl", tmp_path))
    assert Motion.load(save_as("aist.pkl", tmp_path, protocol)).joints.equal(usual.joints)


def test_pickled_code_is_not_run(tmp_path):
    class Toucher:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    (tmp_path / "a.pkl").write_bytes(pickle.dumps({"smpl_poses": Toucher()}))
    np.save(tmp_path / "a.npy", np.array([Toucher()]))
    for name in ("a.pkl", "a.npy"):
        with pytest.raises(InputError, match="never run"):
            read_motion_file(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_other_layouts_are_refused_as_what_they_are(cli, tmp_path):
    np.save(tmp_path / "features.npy", np.zeros((60, 263)))
    np.save(tmp_path / "coco.npy", np.zeros((60, 17, 3)))
    (tmp_path / "other.pkl").write_bytes(pickle.dumps({"keypoints3d": np.zeros(3)}))
    (tmp_path / "take.fbx").write_bytes(b"Kaydara FBX Binary")
    for name, cause in {
        "features.npy": "HumanML3D's 263 features",
        "coco.npy": "(60, 17, 3)",
        "other.pkl": "it holds 'keypoints3d'",
        "take.fbx": "FBX files",
    }.items():
        status, _, error = cli("motion", tmp_path / name, "--out", tmp_path / "out.npz")
        assert status == 1 and cause in error and "video" not in error


def test_a_motion_too_long_to_repair_is_refused_from_its_header(tmp_path):
    text = bvh_text(WALK[:1], NAMES["mixamo"]).replace("Frames: 1", f"Frames: {11 * 60 * 20}")
    (tmp_path / "long.bvh").write_text(text)  # Its one row would be refused next.
    with pytest.raises(InputError, match=r"long\.bvh.* 11\.0 minutes"):
        load_motion(tmp_path / "long.bvh")


@pytest.mark.parametrize(("name", "held"), [("a.bvh", "are made up"), ("a.npz", "not present")])
def test_the_command_says_when_nobody_was_seen(cli, tmp_path, name, held):
    present = torch.ones(40, dtype=torch.bool)
    present[:4] = present[20:] = False
    replace(WALK[:40], present=present, refined=True).save(tmp_path / "in.npz")
    _, printed, _ = cli("motion", tmp_path / "in.npz", "--out", tmp_path / name)
    assert "Nobody was seen for 1.2 of 2.0 seconds: 0.0 to 0.2 s, 1.0 to 2.0 s." in printed
    assert held in printed


@pytest.mark.parametrize(
    "name", ["walk_joints22.npy", "walk_dance_set.pkl", "walk_smpl_params.npz"]
)
def test_each_real_layout_gives_the_cmu_walk_at_its_speed(shared_data, name):
    motion, capture = (
        Motion.load(shared_data / "motion_files" / file) for file in (name, "cmu_12_01_walk.bvh")
    )
    if name != "walk_joints22.npy":  # Rotations say nothing of this walker's bone lengths.
        capture = replace(capture, offsets=motion.offsets)
    walk, true = (m.resampled(20, 59).joints[:, LIMBS] for m in (motion, capture))
    turn, shift, scale = roma.rigid_points_registration(walk, true, compute_scaling=True)
    aligned = scale[:, None, None] * walk @ turn.mT + shift[:, None]
    assert (aligned - true).norm(dim=-1).mean() < 0.025
    travel, true_travel = ((joints[-1] - joints[0]).mean(0) for joints in (walk, true))
    assert (travel - true_travel).norm() < 0.03 * true_travel.norm()


@pytest.mark.parametrize(("old", "new"), [(b" 'shape'", b"b'shape'"), (b" 3)", b"-3)")])
def test_a_damaged_array_header_is_refused(tmp_path, old, new):
    np.save(path := tmp_path / "joints.npy", np.zeros((4, 22, 3), np.float32))
    path.write_bytes(path.read_bytes().replace(old, new, 1))
    with pytest.raises(InputError, match=r"joints\.npy"):
        Motion.load(path)
