import math
from dataclasses import replace

import pytest
import roma
import torch

from remove_diffusers import Camera, InputError, recover_motion
from remove_diffusers.body import AnnyBody
from remove_diffusers.body.skeleton import JOINT
from remove_diffusers.motion import recover_people
from remove_diffusers.rendering import BodyRenderer
from remove_diffusers.synthetic import builtin_motion, draw_clip, front_camera
from remove_diffusers.video import read_video, write_video

FPS, SIZE = 16, (640, 384)
PARTS = ("hip", "knee", "ankle", "shoulder", "elbow", "wrist")
LIMBS = [JOINT[f"{side}_{part}"] for part in PARTS for side in ("left", "right")]
MOTION = builtin_motion(56, FPS)


def world_error(motion, truth):
    ours, theirs = (m.joints[:, LIMBS].flatten(0, 1) for m in (motion, truth))
    rotation, shift, scale = roma.rigid_points_registration(ours, theirs, compute_scaling=True)
    return (scale * ours @ rotation.T + shift - theirs).norm(dim=-1).mean()


def still_camera(frames, eye, target, size=SIZE):
    eye = torch.tensor(eye).expand(frames, 3)
    return Camera.looking_at(eye, torch.tensor(target), 0.9 * max(size), size)


def walked(motion, start, end):
    along = torch.linspace(0, 1, len(motion))[:, None]
    return replace(motion, root=motion.root + torch.tensor(start).lerp(torch.tensor(end), along))


@pytest.fixture(scope="module")
def clip():
    return draw_clip(MOTION, front_camera(MOTION, SIZE), seed=1)


@pytest.fixture(scope="module")
def recovery(clip):
    return recover_motion(read_video(clip.frames, FPS))


def test_the_motion_is_the_one_that_was_drawn(recovery):
    assert (len(recovery.motion), recovery.motion.fps) == (len(MOTION), FPS)
    assert world_error(recovery.motion, MOTION) < 0.09
    assert recovery.motion.posed[0][0, 0, 2, 2] > 0.9  # facing the camera
    assert recovery.motion.posed[0][0, JOINT["head"], 2, 2] > 0.85


def test_the_mesh_lies_on_the_person_and_on_the_floor(clip, recovery):
    motion, body = recovery.motion, AnnyBody()
    drawn = BodyRenderer(body, motion, motion.camera).render()[1] > 0
    overlap = (drawn & clip.mask).sum((1, 2)) / (drawn | clip.mask).sum((1, 2))
    assert overlap.min() > 0.65
    assert body.vertices(motion)[..., 1].amin(1).abs().max() < 0.03


def test_the_mask_is_the_person_at_any_size(clip, recovery):
    mask, truth = recovery.tracking.mask(10, (192, 192)), clip.mask[10, ::2, 128:512:2]
    assert (mask & truth).sum() / (mask | truth).sum() > 0.75


def test_refinement_steadies_what_the_tracker_saw(clip, recovery):
    raw = recover_motion(clip.frames, refine=False, tracking=recovery.tracking)
    shake = [
        (m.joints - MOTION.joints)[:, LIMBS].diff(n=2, dim=0).norm(dim=-1).mean()
        for m in (raw.motion, recovery.motion)
    ]
    assert shake[1] < shake[0] / 3
    assert world_error(recovery.motion, MOTION) < 0.8 * world_error(raw.motion, MOTION)
    assert "repairs" not in raw.report


def test_frames_in_which_the_person_vanishes_are_bridged(clip, recovery):
    frames = clip.frames.clone()
    frames[20:23] = clip.background[20:23]
    bridged = recover_motion(read_video(frames, FPS))
    assert bridged.motion.present.all()
    assert world_error(bridged.motion[19:24], recovery.motion[19:24]) < 0.02  # held: 0.038
    (repair,) = bridged.report["repairs"]
    assert (repair["sentence"], repair["end"]) == ("the body vanishes, 1.2 to 1.4 s", 1.44)


def test_a_limb_marked_as_broken_is_filled_in_from_the_frames_around_it(clip, recovery):
    broken = torch.zeros(len(MOTION), 33, dtype=torch.bool)
    broken[20:24, 13:22:2] = True  # the left arm, from the elbow
    thrown = replace(recovery.track, points=recovery.track.points + 40 * broken[..., None])
    misses = []
    for track in (thrown, thrown.without(broken)):
        tracking = replace(recovery.tracking, people=[track])
        motion = recover_motion(read_video(clip.frames, FPS), tracking=tracking).motion
        miss = motion.joints - recovery.motion.joints
        misses.append(miss[20:24, JOINT["left_wrist"]].norm(dim=-1).mean())
    assert misses[1] < 0.06 < misses[0]


@pytest.mark.parametrize(("opening", "stands"), [(12, True), (3, False)])
def test_frame_0_keeps_its_sides_unless_the_tracker_soon_changed_its_mind(
    opening, stands, clip, recovery
):
    track = recovery.track
    order = torch.arange(33).repeat(len(MOTION), 1)
    order[:opening, 25:] = torch.tensor([26, 25, 28, 27, 30, 29, 32, 31])  # from the knees down
    exchanged = replace(
        track,
        points=track.points.take_along_dim(order[..., None], 1),
        points_3d=track.points_3d.take_along_dim(order[..., None], 1),
    )
    tracking = replace(recovery.tracking, people=[exchanged])
    motion = recover_motion(clip.frames, tracking=tracking).motion
    ankle = motion.camera.project(motion.joints)[0, JOINT["left_ankle"]]
    as_read, overruled = ((ankle - t.points[0, 27]).norm() for t in (exchanged, track))
    assert (as_read < overruled) == stands


def test_a_turn_that_starts_with_the_back_is_followed():
    standing = MOTION[torch.zeros(40, dtype=torch.long)]
    rotations = standing.rotations.clone()
    rotations[:, 0] = torch.linspace(math.pi, 2 * math.pi, 40)[:, None] * torch.tensor([0, 1, 0])
    turn = replace(standing, rotations=rotations)
    frames = draw_clip(turn, front_camera(turn, SIZE), seed=2).frames
    motion = recover_motion(read_video(frames, FPS)).motion
    assert motion.present.all()
    assert roma.rotmat_geodesic_distance(motion.posed[0][:, 0], turn.posed[0][:, 0]).max() < 0.7


def test_two_people_keep_their_numbers_through_a_crossing():
    camera = still_camera(40, [0, 1.2, 4.2], [0.0, 0.9, 0])
    standing = MOTION[torch.zeros(40, dtype=torch.long)]
    walks = [
        walked(standing, [-1.2, 0, 0.6], [1.2, 0, 0.6]),
        walked(standing, [1.3, 0, -0.4], [-1.3, 0, -0.4]),
    ]
    near, far = (draw_clip(walk, camera, seed) for seed, walk in enumerate(walks, 1))
    frames = near.frames.where((near.mask | ~far.mask)[..., None], far.frames)
    first, second = recover_people(read_video(frames, FPS))
    assert first.report["people"] == 2
    for found, truth in zip((first.motion, second.motion), walks, strict=True):
        offset = found.camera.project(found.root[:, None]) - camera.project(truth.root[:, None])
        assert offset.abs().max() < 30
    assert torch.equal(first.motion.camera.world_to_camera, second.motion.camera.world_to_camera)
    apart = (first.motion.root - second.motion.root).norm(dim=-1)
    assert (apart - (walks[0].root - walks[1].root).norm(dim=-1)).abs().mean() < 0.3
    own, other = (first.tracking.mask(0, person=person) for person in (0, 1))
    assert (own & near.mask[0]).sum() > 0.8 * near.mask[0].sum()
    assert not (other & near.mask[0]).any()
    with pytest.raises(InputError, match="no subject 2"):
        recover_motion(frames, subject=2, tracking=first.tracking)


def test_someone_who_walks_out_is_not_drawn_after():
    walk = walked(MOTION[:32], [0.0, 0, 0], [4.5, 0, 0])
    clip = draw_clip(walk, still_camera(32, [0, 1.2, 3.6], [0.0, 0.9, 0]), seed=1)
    present = recover_motion(read_video(clip.frames, FPS)).motion.present
    area = clip.mask.sum((1, 2))
    assert present[area > 0.8 * area[0]].all()
    assert not present[area == 0].any()


def test_someone_seen_from_the_waist_up_stands():
    standing = MOTION[torch.zeros(16, dtype=torch.long)]
    clip = draw_clip(standing, still_camera(16, [0, 1.4, 1.3], [0.0, 1.35, 0]), seed=1)
    motion = recover_motion(read_video(clip.frames, FPS)).motion
    assert motion.root[:, 1].min() > 0.92 * motion.offsets[0, 1]
    assert motion.joints[:, JOINT["left_ankle"]].diff(dim=0).norm(dim=-1).max() < 0.02


def test_an_open_hand_is_seen_when_large_and_rests_when_small(recovery):
    standing = MOTION[torch.zeros(4, dtype=torch.long)]
    rotations = standing.rotations.clone()
    rotations[:, JOINT["left_shoulder"]] = torch.tensor([-1.4, 0, 0])
    rotations[:, JOINT["left_elbow"]] = torch.tensor([0, -1.6, 0])
    rotations[:, JOINT["left_wrist"] :] = 0
    camera = still_camera(4, [-0.15, 1.4, 1.5], [-0.15, 1.3, 0], (900, 900))
    frames = draw_clip(replace(standing, rotations=rotations), camera, seed=1).frames
    fingers = slice(JOINT["left_index1"], JOINT["left_thumb1"])
    assert recover_motion(read_video(frames, 8)).motion.rotations[:, fingers, 2].mean() > -0.2
    assert recovery.motion.rotations[:, fingers, 2].mean() == pytest.approx(-0.3, abs=0.01)


def test_one_frame_gives_a_pose(clip):
    assert world_error(recover_motion(clip.frames[:1]).motion, MOTION[:1]) < 0.035


@pytest.mark.parametrize(
    ("name", "cause"), [("empty.mp4", "nobody"), ("none.mp4", "none.mp4"), ("text.mp4", "text.mp4")]
)
def test_the_command_names_what_is_wrong_in_one_line(name, cause, clip, cli, tmp_path):
    write_video(tmp_path / "empty.mp4", clip.background[:8], FPS)
    (tmp_path / "text.mp4").write_text("not a video")
    status, _, message = cli("motion", tmp_path / name, "--out", tmp_path / "m.npz")
    assert status == 1
    assert cause in message
    assert message.count("\n") == 1
    assert not (tmp_path / "m.npz").exists()
