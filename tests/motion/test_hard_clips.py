"""Recovery where the usual assumptions fail: an upright camera, feet on a floor, an adult."""

import math
from dataclasses import replace

import roma
import torch

from remove_diffusers import Camera, Motion, recover_motion
from remove_diffusers.body import AnnyBody
from remove_diffusers.body.skeleton import JOINT
from remove_diffusers.synthetic import builtin_motion, draw_clip
from remove_diffusers.tracking import track_people
from remove_diffusers.video import read_video

FPS, SIZE = 16, (512, 384)
PARTS = ("hip", "knee", "ankle", "shoulder", "elbow", "wrist")
LIMBS = [JOINT[f"{side}_{part}"] for part in PARTS for side in ("left", "right")]
MOTION = builtin_motion(20, FPS)
STANDING = MOTION[torch.zeros(20, dtype=torch.long)]
RIGHT, UP, AHEAD = torch.eye(3)


def filmed(motion, camera):
    return recover_motion(read_video(draw_clip(motion, camera, seed=1).frames, FPS)).motion


def front(frames, eye=(0, 1.2, 3.2)):
    return Camera.looking_at(torch.tensor(eye).expand(frames, 3), 0.9 * UP, 460, SIZE)


def test_a_rolled_camera_that_looks_down_is_calibrated_by_the_room():
    camera = Camera.looking_at(torch.tensor([2.0, 2.3, 2.6]).expand(4, 3), 0.9 * UP, 620, SIZE)
    roll = torch.block_diag(roma.rotvec_to_rotmat(0.4 * AHEAD), torch.ones(1))
    camera = replace(camera, world_to_camera=roll @ camera.world_to_camera)
    found = filmed(MOTION[:4], camera).camera
    ups = [c.world_to_camera[0, :3, 1] for c in (found, camera)]
    assert ups[0] @ ups[1] > math.cos(math.radians(2.5))
    assert abs(found.K[0, 0, 0] / 620 - 1) < 0.1  # the default is 26% short


def test_a_travelling_camera_goes_as_far_as_it_did():
    eye = torch.tensor([0, 1.2, 3.2]) + torch.linspace(-0.6, 0.6, 20)[:, None] * RIGHT
    motion = filmed(STANDING, Camera.looking_at(eye, 0.9 * UP, 460, SIZE))
    path = motion.camera.world_to_camera.inverse()[:, :3, 3]
    assert abs((path[-1] - path[0]).norm() / 1.2 - 1) < 0.1
    assert (motion.root[-1] - motion.root[0]).norm() < 0.1


def test_a_rider_filmed_from_alongside_stays_on_their_pixels():
    rotations = STANDING.rotations.clone()
    rotations[:, 0] = 1.2 * UP
    rotations[:, [JOINT["left_hip"], JOINT["right_hip"]]] = -1.1 * RIGHT
    rotations[:, [JOINT["left_knee"], JOINT["right_knee"]]] = 1.2 * RIGHT
    travel = torch.linspace(0, 3, 20)[:, None] * RIGHT
    rider = replace(STANDING, rotations=rotations, root=STANDING.root + travel + 0.5 * UP)
    camera = Camera.looking_at(travel + torch.tensor([0, 1.4, 3]), travel + 1.4 * UP, 460, SIZE)
    motion = filmed(rider, camera)
    miss = motion.camera.project(motion.joints[:, LIMBS]) - camera.project(rider.joints[:, LIMBS])
    assert miss.norm(dim=-1).mean(1).max() < 10  # 4% of their height


def test_a_large_head_is_drawn_large_and_saved(tmp_path):
    adult, child = (filmed(replace(MOTION[:3], head_scale=size), front(3)) for size in (1, 1.5))
    assert adult.head_scale < 1.05
    assert child.head_scale > 1.2
    child.save(tmp_path / "child.npz")
    loaded, body = Motion.load(tmp_path / "child.npz"), AnnyBody()
    taller = body.rest_vertices(loaded) - body.rest_vertices(replace(loaded, head_scale=1))
    assert taller[:, 1].max() > 0.02


def test_someone_who_faces_away_beside_the_subject_is_found():
    rotations = MOTION.rotations.clone()
    rotations[:, 0] = math.pi * UP
    away = replace(MOTION, rotations=rotations, root=MOTION.root + 0.9 * RIGHT - 1.5 * AHEAD)
    near, far = draw_clip(MOTION, front(20), 1), draw_clip(away, front(20), 2)
    frames = near.frames.where((near.mask | ~far.mask)[..., None], far.frames)
    people = track_people(read_video(frames, FPS)).people
    assert [bool(person.seen.all()) for person in people] == [True, True]
