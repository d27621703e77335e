import numpy as np
import pytest
import roma
import torch
from box_room import film
from stage import gliding, shoot, standing

from remove_diffusers.scene import resolve_camera
from remove_diffusers.tracking.egomotion import EgomotionTracker

SIZE = (384, 216)
NOBODY = np.empty((0, 4))


def solved(frames, focal_guess, boxes=None):
    tracker = EgomotionTracker((frames.shape[2], frames.shape[1]))
    for index, frame in enumerate(frames.numpy()):
        tracker.update(frame, NOBODY if boxes is None else boxes[index])
    return tracker.solve(focal_guess)


def filmed(path, count=25):
    camera = resolve_camera(path, standing(count, SIZE))
    frames, depth = film(camera)
    relative = camera.world_to_camera @ camera.world_to_camera[0].inverse()
    return frames, relative, float(camera.K[0, 0, 0]), float(depth[0].median())


def degrees_off(found, relative):
    return roma.rotmat_geodesic_distance(found.rotations, relative[:, :3, :3]).rad2deg().max()


@pytest.mark.parametrize("guess_error", [0.7, 1.4])
def test_a_pan_of_20_degrees_is_recovered_though_the_focal_length_is_unknown(guess_error):
    frames, relative, focal, _ = filmed("pan_right:20")
    found = solved(frames, guess_error * focal)
    assert degrees_off(found, relative) < 1
    assert found.focal == pytest.approx(focal, rel=0.04)
    assert not found.still and not found.translations.any()


@pytest.mark.parametrize("path", ["truck_left:1", "dolly_in:1.5", "orbit_right:25"])
def test_travel_is_recovered_in_background_depths(path):
    frames, relative, focal, background = filmed(path)
    found = solved(frames, focal)
    truth = relative[:, :3, 3] / background
    assert degrees_off(found, relative) < 1.5
    assert (found.translations - truth).norm(dim=1).max() < 0.15 * truth[-1].norm()


def test_a_passing_person_and_noise_leave_a_still_camera_still():
    motion = gliding(16, (-0.8, 2.4), (0.8, 2.4), SIZE)
    frames = shoot(motion)[0]
    noise = torch.randn(frames.shape, generator=torch.Generator().manual_seed(0))
    joints = motion.camera.project(motion.joints)
    boxes = torch.cat([joints.amin(dim=1) - 20, joints.amax(dim=1) + 20], dim=1)[:, None]
    found = solved((frames + 4 * noise).clamp(0, 255).byte(), 300.0, boxes)
    assert found.still and found.focal == 300
    assert torch.equal(found.rotations, torch.eye(3).expand(16, 3, 3))


@pytest.mark.parametrize("shape", [(5, 90, 160, 3), (1, 90, 160, 3), (3, 4, 4, 3)])
def test_blank_frames_are_taken_as_still(shape):
    assert solved(torch.zeros(shape, dtype=torch.uint8), 100.0).still


def test_a_change_of_exposure_is_not_motion():
    faint = 0.15 * filmed("still", 1)[0] + torch.linspace(40, 160, SIZE[0])[:, None]
    gains = torch.linspace(1, 1.25, 12)[:, None, None, None]
    assert solved((gains * faint).byte(), 300.0).still


def test_the_pose_holds_through_a_blackout():
    frames, relative, focal, _ = filmed("pan_left:10")
    found = solved(torch.cat([frames, torch.zeros_like(frames[:6]), frames[[-1] * 6]]), focal)
    assert degrees_off(found, torch.cat([relative, relative[[-1] * 12]])) < 1
