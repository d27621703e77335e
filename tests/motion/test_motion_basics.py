from dataclasses import replace

import numpy as np
import pytest
import roma
import torch
from hypothesis import given
from hypothesis import strategies as st

from remove_diffusers import InputError, Motion
from remove_diffusers.motion.fitting import rig
from remove_diffusers.motion.fitting.state import OWN, SHARED, State
from remove_diffusers.series import fill_gaps
from remove_diffusers.synthetic import builtin_motion, front_camera


def test_a_saved_motion_opens_without_pickle_and_comes_back_whole(tmp_path):
    motion = builtin_motion(9)
    motion = replace(motion, camera=front_camera(motion, (320, 200)), refined=True)
    motion.save(tmp_path / "m.npz")
    with np.load(tmp_path / "m.npz", allow_pickle=False) as data:
        assert data["format_version"] == 1
        assert data["joints"].shape == (9, len(data["joint_names"]), 3)
        assert data["K"].shape == (3, 3)
        assert data["image_size"].tolist() == [320, 200]
    again = Motion.load(tmp_path / "m.npz")
    assert again.refined
    assert again.fps == motion.fps
    assert torch.equal(again.camera.project(again.joints), motion.camera.project(motion.joints))


@pytest.mark.parametrize("frames", [9, 81])
def test_a_file_with_only_joints_loads_with_its_feet_flat_on_the_floor(frames, tmp_path):
    motion = builtin_motion(frames)
    np.savez(tmp_path / "m.npz", joints=motion.joints, joint_names=motion.joint_names, fps=16)
    error = (Motion.load(tmp_path / "m.npz").joints - motion.joints)[:, :22].norm(dim=-1)
    assert error.mean(0).max() < 0.01


def test_a_motion_is_not_saved_under_another_format_s_name(tmp_path):
    with pytest.raises(InputError, match="write_bvh"):
        builtin_motion(2).save(tmp_path / "take.bvh")


@given(st.sampled_from([8, 12, 23.976, 30, 60]))
def test_resampling_keeps_each_instant(fps):
    resampled = builtin_motion(96, 48).resampled(fps)
    assert len(resampled) == round(2 * fps)
    expected = builtin_motion(len(resampled), fps)
    assert (resampled.joints - expected.joints)[:-1].abs().max() < 0.004


@given(st.lists(st.booleans(), min_size=1, max_size=20).filter(any))
def test_gaps_fill_as_numpy_interpolates(known):
    known = torch.tensor(known)
    values = torch.arange(len(known)).double().sin().where(known, torch.nan)
    expected = np.interp(range(len(known)), known.nonzero()[:, 0], values[known])
    assert fill_gaps(values, known).numpy() == pytest.approx(expected, abs=1e-6)


@given(st.integers(0, 2**16))
def test_the_fit_knows_its_own_derivatives(seed):
    generator = torch.Generator().manual_seed(seed)

    def draw(*shape):
        return torch.randn(shape, generator=generator, dtype=torch.float64)

    orientation = roma.rotvec_to_rotmat(draw(2, 3))
    lengths = draw(len(rig.LENGTH_SPREAD)) / 10
    state = State(draw(2, 3), orientation, draw(2, len(rig.RESTING)), lengths, draw(3))
    points, derivatives = state.linearise()
    step = 1e-6 * draw(OWN + SHARED)
    moved = state.stepped(step[:OWN].expand(2, -1), step[OWN:]).pose()[1]
    assert torch.allclose(moved - points, derivatives @ step, atol=1e-9)
