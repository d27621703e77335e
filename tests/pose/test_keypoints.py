"""The keypoints of a scene: where they lie, and which are left out."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scene.box_room import CRATE, film

from remove_diffusers import Camera, build_conditions, draw_pose
from remove_diffusers.body import AnnyBody
from remove_diffusers.body.skeleton import BODY_JOINTS, JOINT, resting_fingers
from remove_diffusers.conditions import ConditionBuilder
from remove_diffusers.guides import GUIDES, DepthGuide, PoseGuide
from remove_diffusers.guides.keypoints import FACE, HANDS, KEYPOINT
from remove_diffusers.rendering import Appearance
from remove_diffusers.synthetic import builtin_motion
from remove_diffusers.synthetic.talking import talking_clip
from remove_diffusers.video import read_video

SIZE = (256, 192)
POSE_ONLY = {"pose": PoseGuide()}


def standing(count=3, at=(0.0, 0.0), degrees=0.0):
    """At floor position (x, z), seen from 3.5 m away and `degrees` towards their left."""
    motion = builtin_motion(1)[torch.zeros(count).long()]
    angle = torch.tensor(degrees).deg2rad()
    eye = torch.tensor([3.5 * angle.sin(), 1.4, 3.5 * angle.cos()]).expand(count, 3)
    root = torch.tensor([at[0], motion.root[0, 1], at[1]]).repeat(count, 1)
    camera = Camera.looking_at(eye, torch.tensor([0, 1.0, 0]), 230, SIZE)
    return replace(motion, root=root, camera=camera)


def conditions(motion, crate=CRATE):
    pictures, depth = (x.expand(len(motion), *x.shape[1:]) for x in film(motion.camera[:1], crate))
    video = read_video(pictures.contiguous(), motion.fps)
    return build_conditions(video, None, Appearance(), motion, background_depth=depth[0])


def seen(points, names):
    return [bool(points[KEYPOINT[name]].isfinite().all()) for name in names.split()]


def with_moving_left_hand(motion, frames=slice(None)):
    rotations = motion.rotations.clone()
    rotations[:, BODY_JOINTS:] = resting_fingers()
    fingers = rotations[frames, BODY_JOINTS : BODY_JOINTS + 12, 2]
    fingers -= torch.linspace(0.3, 0.6, len(fingers))[:, None]
    return replace(motion, rotations=rotations)


def test_every_point_lies_on_the_body_and_on_its_own_side():
    motion = with_moving_left_hand(standing())
    points = conditions(motion).keypoints[0, 0]
    assert points[: HANDS[1].start].isfinite().all()
    skin = motion.camera.project(AnnyBody().vertices(motion))[0]
    assert torch.cdist(points[: HANDS[1].start], skin).amin(1).max() < 2.5
    for name in (name for name in KEYPOINT if "left" in name):
        assert points[KEYPOINT[name], 0] > points[KEYPOINT[name.replace("left", "right")], 0]
    wrist = motion.camera.project(motion.joints)[0, JOINT["left_wrist"]]
    assert torch.allclose(points[[KEYPOINT["left_wrist"], HANDS[0].start]], wrist)
    jaw = points[FACE][:17]
    assert (jaw[:, 0].diff() > 0).all() and jaw[:, 1].argmax() == 8


@pytest.mark.parametrize(
    ("degrees", "expected"),
    [(0, [1, 1, 1, 1, 1]), (90, [1, 1, 0, 1, 0]), (-90, [1, 0, 1, 0, 1]), (180, [0, 0, 0, 1, 1])],
)
def test_the_far_side_of_the_head_is_left_out(degrees, expected):
    points = conditions(standing(degrees=degrees)).keypoints[0, 0]
    assert seen(points, "nose left_eye right_eye left_ear right_ear") == expected
    assert (points[FACE].isfinite() == expected[0]).all()
    assert all(seen(points, "left_shoulder right_shoulder left_ankle right_ankle"))


def test_legs_behind_a_crate_are_left_out():
    crate = torch.tensor([[-1, 0, 0.8], [1, 0.8, 1.2]])
    points = conditions(standing(), crate).keypoints[0, 0]
    assert all(seen(points, "nose left_shoulder right_elbow"))
    assert not any(seen(points, "left_knee right_knee left_ankle right_big_toe"))


def test_nothing_is_drawn_outside_the_picture_behind_the_camera_or_while_away():
    motion = replace(standing(), present=torch.tensor([True, True, False]))
    motion.root[1, 2] = 6
    points = conditions(motion).keypoints
    assert points[0].isfinite().any() and points[1:].isnan().all()
    low = standing()
    low = replace(low, camera=replace(low.camera, size=(256, 110)))
    assert seen(conditions(low).keypoints[0, 0], "nose left_ankle") == [True, False]


def test_only_hands_that_were_measured_are_drawn():
    motion = with_moving_left_hand(standing(24), slice(4, 12))
    left, right = (conditions(motion).keypoints[:, 0, hand].isfinite() for hand in HANDS)
    assert left[4:12].all() and not left[14:].any() and not right.any()
    stiff = motion[torch.full((3,), 8)]
    assert conditions(stiff).keypoints[:, 0, HANDS[0]].isnan().all()


def test_the_video_draws_the_keypoints_on_black_or_over_another_guide():
    made = conditions(standing(20))
    for style in GUIDES:
        assert torch.equal(made.pose_video(style), draw_pose(made.keypoints, SIZE, style))
    over = PoseGuide("vace", over=DepthGuide())
    assert over.needs_background
    assert torch.equal(
        over.frames(made), draw_pose(made.keypoints, SIZE, "vace", made.depth_video())
    )


@pytest.fixture(scope="module")
def talking():
    frames, openings = talking_clip(24, side=384)
    return ConditionBuilder(guides=POSE_ONLY).recover(read_video(frames, 24)), openings


@pytest.mark.parametrize(("camera", "step"), [(None, 1), ("orbit_left:30", 1), (None, 2)])
def test_the_drawn_mouth_opens_with_the_sources(talking, camera, step):
    clip, openings = talking
    face = clip.resampled(24 / step, 24 // step).conditions(camera).keypoints[:, 0, FACE]
    assert np.corrcoef((face[:, 62] - face[:, 66]).norm(dim=-1), openings[::step])[0, 1] > 0.9


def test_the_rest_of_a_talking_face_holds_still(talking):
    eyes = talking[0].conditions().keypoints[:, 0, FACE][:, [36, 45]]
    assert eyes.std(0).max() < 0.03 * torch.dist(*eyes[0])


def test_points_follow_a_real_persons_landmarks_with_less_jitter(shared_data):
    marks = np.load(shared_data / "sound/squatter.npz")
    video = read_video(shared_data / "sound/squatter.mp4")[:30]
    ours = build_conditions(video, guides=POSE_ONLY).keypoints[
        :, 0, [*range(11, 17), *range(5, 11)]
    ]
    theirs = torch.from_numpy(marks["points"][:30])
    assert (ours - theirs).norm(dim=-1).mean() < 0.02 * np.ptp(marks["masks"][0].any(1).nonzero())
    jitter = [each.diff(n=2, dim=0).norm(dim=-1).mean() for each in (ours, theirs)]
    assert jitter[0] < 0.5 * jitter[1]
