import math
from dataclasses import replace

import numpy as np
import pytest
import roma
import torch

from remove_diffusers import InputError, Motion, fit_joints, load_motion, refine_motion
from remove_diffusers.body import AnnyBody
from remove_diffusers.body.skeleton import JOINT, JOINT_NAMES, other_side
from remove_diffusers.synthetic import builtin_motion

FPS = 30
CLEAN = builtin_motion(120, FPS)
PARTS = ("hip", "knee", "ankle", "shoulder", "elbow", "wrist")
LIMBS = [JOINT[f"{side}_{part}"] for part in PARTS for side in ("left", "right")]
OTHER = [JOINT[other_side(name)] for name in JOINT_NAMES]
LEFT_ARM = [j for name, j in JOINT.items() if name.startswith("left") and j >= JOINT["left_elbow"]]


def error(motion, truth=CLEAN):
    """Metres from the truth (T, 12), but for one shift of the whole clip."""
    difference = (motion.joints - truth.joints)[:, LIMBS]
    return (difference - difference.mean((0, 1))).norm(dim=-1)


@pytest.fixture
def repair(tmp_path):
    def run(joints):
        np.savez(tmp_path / "in.npz", joints=joints, joint_names=JOINT_NAMES, fps=FPS)
        return load_motion(tmp_path / "in.npz")

    return run


def swap(joints):
    legs = [JOINT[f"{side}_{p}"] for side in ("left", "right") for p in ("knee", "ankle", "foot")]
    joints[40:47, legs] = joints[40:47, [OTHER[j] for j in legs]]


def flip(joints):
    joints[40:47] = joints[40:47, OTHER]
    joints[40:47, :, 2] = 2 * joints[40:47, :1, 2] - joints[40:47, :, 2]


def stretch(joints):
    shoulder = joints[32:56, JOINT["left_shoulder"], None]
    growth = 1 + 0.35 * torch.hann_window(24)[:, None, None]
    joints[32:56, LEFT_ARM] = shoulder + growth * (joints[32:56, LEFT_ARM] - shoulder)


def outlier(joints):
    joints[44, JOINT["right_elbow"], 2] += 0.25
    joints[44, JOINT["right_wrist"], 2] += 0.25


def gap(joints):
    joints[41:47] = torch.nan


def jitter(joints):
    joints += 0.015 * torch.randn(joints.shape, generator=torch.Generator().manual_seed(0))


def skate(joints):
    joints[32:56, :, 0] += 0.08 * torch.hann_window(24)[:, None]


@pytest.mark.parametrize("fault", [swap, flip, stretch, outlier, gap, jitter, skate])
def test_each_fault_is_repaired_and_reported_when_it_happened(fault, repair):
    joints = CLEAN.joints.clone()
    fault(joints)
    motion, report = repair(joints)
    # Unrepaired, the mildest fault is 39 mm off at worst. A gap is only interpolated.
    assert error(motion)[40:47].mean() < 0.012
    assert error(motion)[40:47].max() < (0.045 if fault is gap else 0.025)
    named = [entry for entry in report["repairs"] if entry["fault"] == fault.__name__]
    assert any(entry["start"] < 48 / FPS and entry["end"] > 39 / FPS for entry in named)


def test_good_motion_comes_back_unchanged(repair):
    motion, report = repair(CLEAN.joints)
    assert error(motion).mean() < 0.01
    assert report["repairs"] == []
    assert torch.equal(refine_motion(CLEAN)[0].rotations, CLEAN.rotations)


def test_a_spinning_jump_keeps_its_height_and_its_turn():
    standing = builtin_motion(1, FPS)[torch.zeros(60, dtype=torch.long)]
    flight = ((torch.arange(60) - 20) / 17).clamp(0, 1)
    rotations, root = standing.rotations.clone(), standing.root.clone()
    rotations[:, 0] = 2 * math.pi * flight[:, None] * torch.tensor([0, 1, 0])
    root[:, 1] += 4 * 0.4 * flight * (1 - flight)
    jump = replace(standing, rotations=rotations, root=root)
    motion = fit_joints(jump.joints, JOINT_NAMES, FPS, refine=True)
    assert motion.root[:, 1].max() - motion.root[0, 1] == pytest.approx(0.4, abs=0.04)
    pelvis = motion.posed[0][:, 0]
    turns = roma.rotmat_to_rotvec(pelvis[1:] @ pelvis[:-1].mT)
    assert turns[:, 1].sum() == pytest.approx(2 * math.pi, abs=0.2)


def test_an_arm_is_taken_out_of_the_torso():
    rotations = CLEAN.rotations.clone()
    rotations[:, JOINT["left_shoulder"]] = torch.tensor([0, 0, -2.05])
    rotations[:, JOINT["left_elbow"]] = 0
    broken = replace(CLEAN, rotations=rotations)[:20]
    motion, report = refine_motion(broken)

    def clearance(m):
        return (m.joints[:, JOINT["left_elbow"]] - m.joints[:, JOINT["spine2"]]).norm(dim=-1).min()

    assert clearance(broken) < 0.08 < clearance(motion)
    assert "self-intersection" in {entry["fault"] for entry in report["repairs"]}
    assert torch.equal(motion.rotations[:, 22:], broken.rotations[:, 22:])


@pytest.mark.parametrize(("frames", "fps"), [(1, 30), (2, 30), (3, 120), (24, 8), (181, 60)])
def test_any_length_and_rate_keeps_both(frames, fps):
    truth = builtin_motion(frames, fps)
    motion = fit_joints(truth.joints, JOINT_NAMES, fps, refine=True)
    assert (len(motion), motion.fps) == (frames, fps)
    assert error(motion, truth).mean() < 0.015


def test_twelve_joints_of_a_tall_person_are_enough():
    joints = 1.15 * CLEAN.joints[:, LIMBS]
    motion = fit_joints(joints, [JOINT_NAMES[j] for j in LIMBS], FPS, refine=True)
    assert (motion.joints[:, LIMBS] - joints).norm(dim=-1).mean() < 0.02
    low, high = AnnyBody().vertices(motion[:1])[0, :, 1].aminmax()
    assert abs(low) < 0.02
    assert high == pytest.approx(1.15 * 1.7, abs=0.07)


def test_someone_who_leaves_is_absent(repair):
    joints = CLEAN.joints.clone()
    joints[20:26] = joints[90:] = torch.nan
    assert repair(joints)[0].present.tolist() == [True] * 90 + [False] * 30


@pytest.mark.parametrize(
    ("joints", "names", "cause"),
    [
        (CLEAN.joints[:, :18], JOINT_NAMES[:18], "left_elbow, right_elbow, left_wrist"),
        (CLEAN.joints[:1].expand(601 * FPS, -1, -1), JOINT_NAMES, "limit of 10"),
        (1000 * CLEAN.joints, JOINT_NAMES, "metres"),
        (CLEAN.joints[..., [0, 2, 1]] * torch.tensor([1, -1, 1]), JOINT_NAMES, "Y up"),
    ],
)
def test_unusable_joints_are_refused_with_the_cause(joints, names, cause):
    with pytest.raises(InputError, match=cause):
        fit_joints(joints, names, FPS)


def test_the_command_repairs_a_file_unless_told_not_to(cli, tmp_path):
    joints = CLEAN.joints.clone()
    jitter(joints)
    source, out = tmp_path / "in.npz", tmp_path / "out.npz"
    np.savez(source, joints=joints, joint_names=JOINT_NAMES, fps=FPS)
    status, printed, _ = cli("motion", source, "--out", out)
    assert status == 0
    assert "the body shakes" in printed
    repaired = error(Motion.load(out)).mean()
    assert cli("motion", source, "--out", out, "--no-refine")[0] == 0
    assert repaired < 0.7 * error(Motion.load(out)).mean()
    status, _, message = cli("motion", source, "--out", source)
    assert status == 1
    assert "overwritten" in message
