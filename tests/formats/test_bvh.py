from dataclasses import replace

import numpy as np
import pytest
import roma
import torch
from hypothesis import given
from hypothesis import strategies as st
from known_motion import NAMES, bvh_text, stroll

from remove_diffusers import InputError
from remove_diffusers.body import AnnyBody
from remove_diffusers.body.skeleton import JOINT
from remove_diffusers.motion.formats import read_motion_file, write_bvh

WALK = stroll()
TEXT = bvh_text(WALK[:3], NAMES["mixamo"])
JUNK = ["{", "}", "0", "-9e6", "1e99", "x", "ROOT"]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    def read(text):
        path = tmp_path_factory.getbasetemp() / "take 1.BVH"
        path.write_text(text, newline="")
        return read_motion_file(path)

    return read


@pytest.mark.parametrize("rest", ["T", "A", "folded"])
@given(
    rig=st.sampled_from(sorted(NAMES)),
    unit=st.sampled_from([1, 0.01, 0.001, 0.0254, 0.0564444, 0.037]),
    up=st.sampled_from("yz"),
    order=st.permutations("XYZ").map("".join),
)
def test_any_rig_unit_axis_and_order_gives_the_same_motion(read, rest, rig, unit, up, order):
    motion = read(bvh_text(WALK, NAMES[rig], unit, up, order, rest))
    assert motion.fps == 20
    assert (motion.joints - WALK.joints).norm(dim=-1).max() < 0.01
    kept = [JOINT[name] for name in ("head", "left_wrist", "right_index2", "left_ankle")]
    turned = roma.rotmat_geodesic_distance(motion.posed[0][:, kept], WALK.posed[0][:, kept])
    assert turned.max() < np.radians(2)


def test_limb_lengths_are_the_rigs(read):
    offsets = WALK.offsets.clone()
    offsets[JOINT["left_elbow"]] *= 1.2
    offsets[[JOINT["left_knee"], JOINT["right_knee"]]] *= 0.9
    motion = read(bvh_text(replace(WALK, offsets=offsets), NAMES["rokoko"]))
    for name in ("left_elbow", "right_elbow", "left_knee", "left_ankle"):
        assert motion.offsets[JOINT[name]].allclose(offsets[JOINT[name]], atol=1e-3)
    assert AnnyBody().vertices(motion[:1])[..., 1].min() == pytest.approx(0, abs=0.01)


def test_someone_lying_on_the_floor_is_not_stood_up(read):
    rotations = WALK.rotations[:1].repeat(5, 1, 1)
    rotations[:, 0, 0] = torch.pi / 2
    lying = replace(WALK[:5], rotations=rotations, root=torch.tensor([0, 0.15, 0]).repeat(5, 1))
    assert read(bvh_text(lying, NAMES["mixamo"])).joints[:, JOINT["head"], 1].max() < 0.3


@pytest.mark.parametrize(
    ("name", "frames", "fps"), [("cmu_12_01_walk.bvh", 524, 120), ("zup_mixed_order.bvh", 75, 30)]
)
def test_real_files_stand_on_the_floor_at_a_human_height(shared_data, name, frames, fps):
    motion = read_motion_file(shared_data / "motion_files" / name)
    assert (len(motion), motion.fps) == (frames, fps)
    heights = AnnyBody().vertices(motion[::25])[..., 1]
    assert heights.amin(1).abs().max() < 0.04
    assert heights.amax(1).min() > 1.4 and heights.max() < 1.9
    assert motion.joints[:2].diff(dim=0).norm(dim=-1).max() < 0.1, "a T-pose frame is left in"


def test_the_cmu_walker_faces_the_way_it_walks(shared_data):
    motion = read_motion_file(shared_data / "motion_files" / "cmu_12_01_walk.bvh")
    travel = motion.root[-1] - motion.root[0]
    assert travel.tolist() == pytest.approx([0, 0, 3.85], abs=0.05)
    assert motion.posed[0][:, 0, 2, 2].min() > 0.9


@given(st.integers(0, 2**32), st.booleans())
def test_an_export_reads_back_as_it_was(tmp_path_factory, seed, refined):
    random = torch.Generator().manual_seed(seed)
    motion = replace(
        WALK[:6],
        fps=29.97,
        refined=refined,
        rotations=2 * torch.randn(6, len(JOINT), 3, generator=random),
        root=5 * torch.randn(6, 3, generator=random),
        offsets=WALK.offsets * (0.7 + 0.6 * torch.rand(len(JOINT), 1, generator=random)),
    )
    motion.rotations[:2] = torch.pi / 2 * torch.eye(3)[:2, None]  # gimbal lock in either order
    path = tmp_path_factory.getbasetemp() / "export.bvh"
    write_bvh(motion, path)
    back = read_motion_file(path)
    assert (back.fps, back.refined) == (29.97, refined)
    assert (back.joints - motion.joints).norm(dim=-1).max() < 1e-3


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.replace(" ", "\t").replace("\n", " \n\n"),
        TEXT.replace("\n{", " {").rstrip(),
        TEXT.replace("mixamorig7:", "Character1_"),
        TEXT.replace("mixamorig7:", "Tänzerin 01 "),
        TEXT.replace("mixamorig7:", "").lower(),
    ],
    ids=["windows", "spacing", "braces", "prefix", "spaces in names", "lower case"],
)
def test_ways_of_saving_do_not_matter(read, text):
    assert read(text).joints.allclose(read(TEXT).joints)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TEXT.replace("ForeArm", "Flipper"), "could not be placed: left_elbow, right_elbow;"),
        (TEXT.replace("Frames: 3", "Frames: 9"), "3 of the 9 frames"),
        (TEXT.replace("Frames: 3", "Frames: 999999999"), "over the limit"),
        (TEXT.replace("Time: 0.05", "Time: 0"), "frame rate"),
        (TEXT.replace("}", "", 2), "brace"),
        (TEXT.rpartition(" ")[0] + " nan", "missing"),
        (TEXT[:-200], "number of columns"),
        ("", "no MOTION"),
    ],
    ids=lambda value: value[:30],
)
def test_a_file_that_cannot_be_used_says_why(read, text, cause):
    with pytest.raises(InputError, match=rf"take 1\.BVH.*{cause}"):
        read(text)


@given(st.lists(st.tuples(st.integers(0, 9999), st.sampled_from(JUNK))))
def test_a_scrambled_file_is_read_or_refused(read, edits):
    words = TEXT.split(" ")
    for place, word in edits:
        words[place % len(words)] = word
    try:
        assert read(" ".join(words)).joints.isfinite().all()
    except InputError as error:
        assert "\n" not in str(error)
