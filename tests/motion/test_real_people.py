"""Recovery on phone videos, against motion capture of the same moments."""

import numpy as np
import pytest
import roma
import torch

from remove_diffusers import recover_motion
from remove_diffusers.body import AnnyBody
from remove_diffusers.body.skeleton import JOINT
from remove_diffusers.series import retime
from remove_diffusers.video import read_video


def errors_mm(motion, reference):
    """The mean joint error after aligning each frame, and after aligning the whole clip."""
    with np.load(reference) as data:
        truth = retime(torch.tensor(data["joints"]).float(), float(data["fps"]), motion.fps)
        ours = motion.joints[:, [motion.joint_names.index(name) for name in data["joint_names"]]]
    ours, truth = ours[: len(truth)], truth[: len(ours)]

    def aligned_error(a, b):
        rotation, shift, scale = roma.rigid_points_registration(a, b, compute_scaling=True)
        moved = scale[:, None, None] * a @ rotation.mT + shift[:, None]
        return 1000 * (moved - b).norm(dim=-1).mean()

    return aligned_error(ours, truth), aligned_error(ours.view(1, -1, 3), truth.reshape(1, -1, 3))


# The tracker's own joints are 57 and 141 mm off.
@pytest.mark.parametrize(("trial", "pose", "world"), [("walk", 42, 53), ("squat", 39, 44)])
def test_lab_motion_is_recovered_within_centimetres(trial, pose, world, shared_data):
    folder = shared_data / "lab" / trial
    video = read_video(folder / "video.mp4").resampled(fps=30)
    frames = [frame for frame, _ in zip(video, range(90), strict=False)]
    motion = recover_motion(read_video(np.stack(frames), 30)).motion
    pose_error, world_error = errors_mm(motion, folder / "reference.npz")
    assert pose_error < pose
    assert world_error < world


def test_a_man_is_followed_behind_someone_else_and_up_is_the_rooms(shared_data):
    folder = shared_data / "gym" / "crossing"
    recovery = recover_motion(read_video(folder / "video.mp4").resampled(fps=20))
    assert recovery.report["people"] == 2
    assert recovery.motion.present.all()
    assert errors_mm(recovery.motion, folder / "reference.npz")[1] < 130  # 244 if he is lost
    up = recovery.motion.camera.world_to_camera[0, :3, 1].numpy()
    assert up @ np.load(folder / "reference.npz")["up"] > np.cos(np.radians(3))


@pytest.mark.parametrize("name", ["real_two_people", "real_walk_sit"])
def test_the_person_in_a_first_frame_alone_is_found(name, shared_data):
    frame = next(iter(read_video(shared_data / "clips" / f"{name}.mp4")))
    assert recover_motion(frame[None]).report["people"] == 1


def test_a_portrait_gets_a_head_of_its_own_size(shared_data):
    portrait = next(iter(read_video(shared_data / "portraits" / "face_light_woman.jpg")))
    motion, body = recover_motion(portrait[None]).motion, AnnyBody()
    face = motion.camera.project(body.face_landmarks(body.vertices(motion)[0])[None])[0]
    eyes = face[19:31].view(2, 6, 2).mean(1)
    assert (eyes - torch.tensor([[192, 242], [320, 242]])).norm(dim=-1).max() < 30


def test_someone_who_sits_down_facing_the_camera_does_not_cross_their_legs(shared_data):
    video = read_video(shared_data / "clips" / "real_walk_sit.mp4").resampled(fps=6)
    motion = recover_motion(video, faults=[]).motion
    left, right = motion.camera.project(motion.joints)[
        -1, [JOINT["left_knee"], JOINT["right_knee"]]
    ]
    assert left[0] - right[0] > 30
