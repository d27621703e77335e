import json

import pytest
import roma
import torch
from hypothesis import given
from hypothesis import strategies as st
from stage import standing

from remove_diffusers import InputError
from remove_diffusers.camera.moves import parse_camera
from remove_diffusers.scene import resolve_camera

MOTION = standing(33)


def moved(camera, frame=-1):
    """A frame's eye (3,) and turn (3,) in degrees, in the first frame's axes."""
    camera = resolve_camera(camera, MOTION)
    assert torch.equal(camera.world_to_camera[0], MOTION.camera.world_to_camera[0])
    pose = camera.world_to_camera[0] @ camera.world_to_camera[frame].inverse()
    return pose[:3, 3], roma.rotmat_to_rotvec(pose[:3, :3]).rad2deg()


def pose_line(time, x, focal=0.5):
    """A camera at (x, 0, 0) in a world where it starts turned a quarter round."""
    return f"{time} {focal} 0.9 0.5 0.5 0 0 0 0 1 {-x} 0 1 0 0 -1 0 0 3"


TEXT = "\n".join(["https://example.com/clip", pose_line(0, 0), pose_line(1, 1), pose_line(4, 2)])
RECAMMASTER = json.dumps(
    {
        f"frame{n}": {
            "cam01": f"[1 0 0 0] [0 1 0 0] [0 0 1 0] [{500 + 100 * n} 20 30 1] ",
            "cam02": f"[1 0 0 0] [0 1 0 0] [0 0 1 0] [500 {20 + 10 * n} {30 + 5 * n} 1] ",
        }
        for n in range(11)
    },
    sort_keys=True,
)
NERFSTUDIO = json.dumps(
    {
        "camera_path": [
            {"camera_to_world": [1, 0, 0, 0, 0, 0, -1, y, 0, 1, 0, z, 0, 0, 0, 1], "fov": fov}
            for y, z, fov in [(0, 0, 90), (2, 1, 53.1301)]
        ]
    }
)


@pytest.fixture
def write(tmp_path):
    def written(name, text, encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return written


def test_poses_are_resampled_by_their_timestamps(write):
    path = write("poses.txt", TEXT)
    assert moved(path, 8)[0].tolist() == pytest.approx([1, 0, 0], abs=1e-4)
    assert moved(path)[0].tolist() == pytest.approx([2, 0, 0], abs=1e-4)
    assert moved(f"{path}:0.25")[0].tolist() == pytest.approx([0.5, 0, 0], abs=1e-4)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TEXT.partition("\n")[2],
        TEXT.replace("\n", "\r\n\r\n"),
        TEXT.replace(" ", "\t"),
        TEXT.replace(" ", ", "),
        "Take 2, 14 March\n" + TEXT + "\n# the end",
    ],
)
def test_text_as_people_save_it(write, text):
    assert moved(write("a:b.txt", text), 8)[0].tolist() == pytest.approx([1, 0, 0], abs=1e-4)


def test_poses_without_timestamps_are_evenly_spaced(write):
    path = write("poses.txt", "\n".join(pose_line(0, x) for x in (0, 1, 5)))
    assert moved(path, 16)[0][0] == pytest.approx(1, abs=1e-4)


def test_recammaster_axes_units_and_frame_order(write):
    path = write("cameras.json", RECAMMASTER, "utf-16")
    assert moved(path, 16)[0].tolist() == pytest.approx([0, 0, 5], abs=1e-4)
    assert moved(f"{path}:cam02:2")[0].tolist() == pytest.approx([2, -1, 0], abs=1e-4)


def test_nerfstudio_axes_and_zoom(write):
    path = write("path.json", NERFSTUDIO)
    assert moved(path)[0].tolist() == pytest.approx([0, -1, 2], abs=1e-4)
    focals = resolve_camera(path, MOTION).K[:, 0, 0]
    assert focals[-1] / focals[0] == pytest.approx(2, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.txt", "", "no poses"),
        ("a.txt", TEXT.replace("0.9", "0,9"), "line 2 has 20 values"),
        ("a.txt", TEXT.replace("4 0.5", "4 O.5"), "line 4"),
        ("a.txt", TEXT + "\n" + pose_line(2, 0), "timestamps"),
        ("a.txt", TEXT.replace("-1 0 0 3", "1 0 0 3"), "pose 1 is not a rotation"),
        ("a.txt", TEXT.replace("-2", "nan"), "pose 3 is not a rotation"),
        ("a.json", "{}", "neither"),
        ("a.json", "null", "neither"),
        ("a.json", RECAMMASTER[:-9], "line 1"),
        ("a.json", RECAMMASTER.replace("frame4", "frame40"), "'frame4' is missing"),
        ("a.json", NERFSTUDIO.replace("90", "0"), "fields of view"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(write, name, text, cause):
    with pytest.raises(InputError, match=cause):
        parse_camera(write(name, text))


def test_an_unknown_camera_in_a_file_lists_the_known_ones(write):
    with pytest.raises(InputError, match="only cam01, cam02"):
        parse_camera(f"{write('a.json', RECAMMASTER)}:cam07")


@given(
    sample=st.sampled_from([("a.txt", TEXT), ("a.json", RECAMMASTER), ("a.json", NERFSTUDIO)]),
    place=st.floats(0, 1),
    cut=st.integers(0, 12),
    patch=st.sampled_from(["", "1e400", "-", "null", "[]", '"', "\n", "\0", "9" * 400]),
)
def test_a_damaged_file_is_read_or_refused(tmp_path_factory, sample, place, cut, patch):
    name, text = sample
    start = int(place * len(text))
    path = tmp_path_factory.mktemp("damaged") / name
    path.write_text(text[:start] + patch + text[start + cut :])
    try:
        camera = resolve_camera(path, MOTION)
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert camera.world_to_camera.isfinite().all() and camera.K.isfinite().all()


@pytest.mark.parametrize(
    ("name", "forward", "right_turn"),
    [("0f47577ab3441480", -1.43, 8), ("0f68374b76390082", 2.21, -52)],
)
def test_published_cameractrl_files(shared_data, name, forward, right_turn):
    eye, turn = moved(shared_data / "cameras" / f"cameractrl_{name}.txt")
    assert eye[2] == pytest.approx(forward, abs=0.01)
    assert turn[1] == pytest.approx(right_turn, abs=0.6)


@pytest.mark.parametrize(
    ("number", "eye", "turn"),
    [
        (1, [0, 0, 0], [0, 20, 0]),
        (2, [0, 0, 0], [0, -20, 0]),
        (3, [0, 0, 0], [10, 0, 0]),
        (4, [0, 0, 0], [-10, 0, 0]),
        (5, [0, 0, 2], [0, 0, 0]),
        (6, [0, 0, -2], [0, 0, 0]),
        (7, [0, -1, 0], [-14, 0, 0]),
        (8, [0, 1, 0], [14, 0, 0]),
        (9, [-2, 0, 0.54], [0, 30, 0]),
        (10, [2, 0, 0.54], [0, -30, 0]),
    ],
)
def test_published_recammaster_file(shared_data, number, eye, turn):
    found = moved(f"{shared_data}/cameras/recammaster_camera_extrinsics.json:cam{number:02}")
    assert found[0].tolist() == pytest.approx(eye, abs=0.03)
    assert found[1].tolist() == pytest.approx(turn, abs=0.3)


def test_published_nerfstudio_orbit_goes_round_the_person(shared_data):
    camera = resolve_camera(shared_data / "cameras" / "nerfstudio_camera_path.json", MOTION)
    eyes = camera.world_to_camera.inverse()[:, :3, 3] - MOTION.root
    bearings = eyes[:, 0].atan2(eyes[:, 2]).rad2deg()
    assert ((bearings.diff() + 180) % 360 - 180).sum().abs() == pytest.approx(360, abs=8)
    assert (eyes.norm(dim=1) / eyes[0].norm() - 1).abs().max() < 0.1
    pelvis = camera.project(MOTION.root[:, None]) / torch.tensor(camera.size)
    assert (pelvis - 0.5).abs().max() < 0.1
