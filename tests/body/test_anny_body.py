from dataclasses import replace

import roma
import torch
from hypothesis import given
from hypothesis import strategies as st

from remove_diffusers.body import AnnyBody, rest_offsets
from remove_diffusers.body.skeleton import JOINT, forward_kinematics, local_rotations
from remove_diffusers.synthetic import builtin_motion

BODY = AnnyBody()
seeds = st.integers(0, 2**16).map(lambda seed: torch.Generator().manual_seed(seed))


@given(st.tuples(*[st.floats(-1, 1)] * 3))
def test_every_shape_is_an_adult_standing_on_the_floor(shape):
    shape = torch.tensor(shape)
    motion = replace(builtin_motion(1), shape=shape, offsets=rest_offsets(shape))
    low, high = BODY.rest_vertices(motion)[:, 1].aminmax()
    assert abs(low) < 0.01
    assert abs(high - 1.7) < 0.03


def test_the_rest_pose_faces_z_with_its_left_at_x():
    vertices = BODY.rest_vertices(builtin_motion(1))
    assert vertices[BODY.skin_weights[:, JOINT["left_wrist"]] > 0.5, 0].min() > 0.6
    assert BODY.face_landmarks(vertices)[:, 2].min() > 0.05
    a, b, c = vertices[BODY.faces].unbind(1)
    assert 0.04 < (a * b.cross(c, dim=-1)).sum() / 6 < 0.09  # cubic metres; negative inside out


@given(seeds)
def test_turning_the_pelvis_turns_the_mesh_rigidly(generator):
    motion = builtin_motion(2)
    turn = roma.rotvec_to_rotmat(torch.randn(3, generator=generator))
    rotations = motion.rotations.clone()
    rotations[:, 0] = roma.rotmat_to_rotvec(turn @ motion.posed[0][:, 0])
    turned = replace(motion, rotations=rotations, root=motion.root @ turn.T)
    assert torch.allclose(BODY.vertices(turned), BODY.vertices(motion) @ turn.T, atol=1e-4)


def test_the_mesh_follows_a_longer_bone():
    motion = builtin_motion(1)
    offsets = motion.offsets.clone()
    offsets[JOINT["left_wrist"], 0] += 0.05
    change = BODY.rest_vertices(replace(motion, offsets=offsets)) - BODY.rest_vertices(motion)
    hand = BODY.skin_weights[:, JOINT["left_middle2"]] > 0.5
    assert torch.allclose(change[hand], torch.tensor([0.05, 0, 0]), atol=1e-3)
    assert change[BODY.skin_weights[:, JOINT["head"]] > 0.5].abs().max() < 1e-5


@given(seeds)
def test_local_rotations_undo_forward_kinematics(generator):
    rotations = roma.rotvec_to_rotmat(torch.randn(2, 52, 3, generator=generator))
    orientations, _ = forward_kinematics(rotations, torch.zeros(2, 3), rest_offsets())
    assert torch.allclose(local_rotations(orientations), rotations, atol=1e-4)
