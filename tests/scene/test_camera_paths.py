from dataclasses import replace

import pytest
import roma
import torch
from stage import SIZE, standing

from remove_diffusers import InputError
from remove_diffusers.camera.moves import parse_camera
from remove_diffusers.camera.paths import PATH_NAMES
from remove_diffusers.scene import resolve_camera

MOTION = standing(25)


def change(camera):
    """The last pose in the first one's axes: its eye (3,), and its turn (3,) in degrees."""
    pose = camera.world_to_camera[0] @ camera.world_to_camera[-1].inverse()
    return pose[:3, 3], roma.rotmat_to_rotvec(pose[:3, :3]).rad2deg()


def eyes(camera):
    return camera.world_to_camera.inverse()[:, :3, 3]


@pytest.mark.parametrize("name", PATH_NAMES)
def test_a_path_starts_at_the_source_view_and_keeps_the_person_in_it(name):
    camera = resolve_camera(name, MOTION)
    assert len(camera) == len(MOTION)
    assert torch.equal(camera.K[0], MOTION.camera.K[0])
    assert torch.allclose(camera.world_to_camera[0], MOTION.camera.world_to_camera[0], atol=1e-6)
    pelvis = camera.project(MOTION.root[:, None])
    assert ((pelvis > 0) & (pelvis < torch.tensor(SIZE))).all()
    assert (eyes(camera)[:, 1] > 0).all()


@pytest.mark.parametrize("name", PATH_NAMES)
def test_a_path_of_one_frame_is_the_source_view(name):
    camera = resolve_camera(name, MOTION[:1])
    assert torch.allclose(camera.world_to_camera, MOTION.camera.world_to_camera[:1], atol=1e-6)


@pytest.mark.parametrize(
    ("path", "travel"),
    [
        ("still", [0, 0, 0]),
        ("dolly_in:1.5", [0, 0, -1.5]),
        ("dolly_out:2", [0, 0, 2]),
        ("truck_left:1", [-1, 0, 0]),
        ("truck_right:0.5", [0.5, 0, 0]),
        ("crane_up:1", [0, 1, 0]),
        ("crane_down:0.5", [0, -0.5, 0]),
        ("orbit_left:90", [-4, 0, -4]),
        ("orbit_right:180", [0, 0, -8]),
        ("pan_left", [0, 0, 0]),
    ],
)
def test_travel(path, travel):
    eye = eyes(resolve_camera(path, MOTION))
    assert torch.allclose(eye[-1] - eye[0], torch.tensor(travel).float(), atol=1e-4)


@pytest.mark.parametrize(
    ("path", "axis", "sign"),
    [("pan_right:20", 1, 1), ("pan_left:20", 1, -1), ("tilt_up:20", 0, 1), ("tilt_down:20", 0, -1)],
)
def test_turns(path, axis, sign):
    turn = change(resolve_camera(path, MOTION))[1]
    assert turn.norm() == pytest.approx(20, abs=1e-3)
    assert sign * turn[axis] > 19.5


@pytest.mark.parametrize("path", ["orbit_left:70", "crane_up:2"])
def test_the_person_holds_their_place_in_the_picture(path):
    pelvis = resolve_camera(path, MOTION).project(MOTION.root[:, None])
    assert torch.allclose(pelvis, pelvis[:1], atol=0.01)


def test_zoom_changes_only_the_focal_length():
    closer, wider = resolve_camera("zoom_in:2", MOTION), resolve_camera("zoom_out:2", MOTION)
    start = MOTION.camera.K[0]
    assert torch.allclose(closer.K[-1], start * torch.tensor([[2, 1, 1], [1, 2, 1], [1, 1, 1]]))
    assert wider.K[-1, 0, 0] == pytest.approx(start[0, 0] / 2)


def test_moves_ease_in_and_out():
    steps = eyes(resolve_camera("truck_right", MOTION)).diff(dim=0).norm(dim=1)
    assert max(steps[0], steps[-1]) < 0.1 * steps.max()


def test_follow_keeps_a_walker_in_the_picture():
    walk = standing(96)
    walk = replace(walk, root=walk.root + torch.linspace(0, 6, 96)[:, None] * torch.eye(3)[0])
    columns = resolve_camera("follow", walk).project(walk.root[:, None])[:, 0, 0]
    assert (columns - SIZE[0] / 2).abs().max() < 0.3 * SIZE[0]
    assert walk.camera.project(walk.root[:, None])[-1, 0, 0] > SIZE[0]


def test_a_camera_of_another_length_is_stretched():
    short = resolve_camera("truck_right:1", MOTION[:2])
    assert torch.allclose(eyes(resolve_camera(short, MOTION))[:, 0], torch.linspace(0, 1, 25))


@pytest.mark.parametrize(
    ("camera", "cause"),
    [
        ("orbit", "orbit_left"),
        ("missing.json", "neither a file"),
        ("orbit_left:far", "amount"),
        ("zoom_in:0", "amount"),
        ("pan_left:nan", "amount"),
        ("still:2", "no amount"),
        (30, "not int"),
    ],
)
def test_a_bad_camera_is_refused(camera, cause):
    with pytest.raises(InputError, match=cause):
        parse_camera(camera)
