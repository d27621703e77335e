import pytest
import torch

from remove_diffusers import Camera
from remove_diffusers.body import AnnyBody
from remove_diffusers.body.skeleton import JOINT
from remove_diffusers.rendering import BodyRenderer
from remove_diffusers.synthetic import builtin_motion, draw_clip, front_camera
from remove_diffusers.tracking import LANDMARK, LandmarkModels, track_people
from remove_diffusers.video import read_video


def world_points(depth, camera):
    x, y = torch.meshgrid([torch.arange(n) + 0.5 for n in camera.size], indexing="xy")
    points = (
        depth[..., None] * torch.stack([x, y, torch.ones_like(x)], -1) @ camera.K[0].inverse().T
    )
    to_world = camera.world_to_camera[0].inverse()
    return points @ to_world[:3, :3].T + to_world[:3, 3]


def test_the_builtin_motion_plants_its_feet_and_loops_smoothly():
    motion = builtin_motion(400, fps=50)
    feet = motion.joints[:, [JOINT["left_foot"], JOINT["right_foot"]]]
    planted = feet[..., 1] < feet[..., 1].min() + 1e-4
    slide = feet.diff(dim=0).norm(dim=-1)[planted[1:] & planted[:-1]]
    assert planted.any(1).all() and 0.6 < planted.float().mean() < 0.9
    assert slide.max() < 5e-4
    assert (motion.joints.diff(n=2, dim=0).norm(dim=-1) * 50**2).max() < 60  # metres a second²
    assert AnnyBody().vertices(motion[::20])[..., 1].amin(1).abs().max() < 0.01


@pytest.mark.parametrize("size", [(64, 48), (200, 320)])
def test_the_truth_is_true(size):
    motion = builtin_motion(3, fps=1)
    camera = front_camera(motion, size)
    clip = draw_clip(motion, camera, seed=3)
    _, body = BodyRenderer(AnnyBody(), motion, camera).render()
    assert (clip.mask != (body > 0)).sum() <= 2
    assert (clip.depth - body)[clip.mask].abs().quantile(0.99) < 1e-4
    assert clip.background_depth.min() > 0
    assert world_points(clip.background_depth[0], camera)[-5:, :, 1].abs().max() < 1e-3
    near_body = torch.nn.functional.max_pool2d(clip.mask.float(), 7, 1, 3) > 0
    assert torch.equal(clip.frames[~near_body], clip.background[~near_body])


def test_a_seed_fixes_the_scene_from_every_camera():
    motion = builtin_motion(2)
    eyes = torch.tensor([[0, 1.3, 3], [2.0, 1.6, -2]])
    moving = Camera.looking_at(eyes, torch.tensor([0, 1.0, 0]), 60, (64, 64))
    clip, still = draw_clip(motion, moving, 5), draw_clip(motion, moving[torch.tensor([1, 1])], 5)
    assert torch.equal(clip.frames[1], still.frames[1])
    assert not torch.equal(clip.frames, draw_clip(motion, moving, 6).frames)


def test_the_room_grows_to_hold_a_far_camera():
    camera = Camera.looking_at(torch.tensor([[14.0, 7, -9]]), torch.zeros(3), 30, (64, 64))
    assert draw_clip(builtin_motion(1), camera).background_depth.min() > 0


@pytest.mark.parametrize("seed", range(3))
def test_the_tracker_finds_the_person(seed):
    motion = builtin_motion(4, fps=8)
    camera = front_camera(motion, (320, 256))
    video = read_video(draw_clip(motion, camera, seed).frames, fps=8)
    (track,) = track_people(video, LandmarkModels()).people
    truth = camera.project(motion.joints)
    for joint in ("left_wrist", "right_knee"):
        assert (track.points[:, LANDMARK[joint]] - truth[:, JOINT[joint]]).norm(dim=-1).max() < 12
