import pytest
import torch

from remove_diffusers import recover_motion
from remove_diffusers.body.skeleton import JOINT
from remove_diffusers.faults import find_faults
from remove_diffusers.reposing import Reposer
from remove_diffusers.tracking import track_people
from remove_diffusers.video import read_video


def found_in(frames, fps):
    video = read_video(frames, fps)
    return [
        (fault.kind, fault.part) for fault in find_faults(video, track_people(video)) if fault.sure
    ]


def wrong(frames, truth):
    """Where a colour is far from all of the truth's around it, so a pixel's shift is no error."""
    frames, truth = (x.permute(0, 3, 1, 2).float() for x in (frames, truth))
    high, low = (sign * torch.max_pool2d(sign * truth, 3, 1, 1) for sign in (1, -1))
    return torch.maximum(frames - high, low - frames).amax(1) > 30


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("vanish", "the left leg vanishes, 1.4 to 1.7 s"),
        ("extra", "the left leg is doubled, 1.4 to 1.7 s"),
        ("flip", "the body flips round, 1.4 to 1.7 s"),
        ("stretch", "the left arm changes length"),
        ("skate", "the feet slide"),
    ],
)
def test_a_fault_is_listed_and_mended_in_the_motion_and_the_pixels(take, kind, words):
    frames, span = take.broken(kind)
    video = read_video(frames, take.fps)
    recovery = recover_motion(video)
    (repair,) = recovery.report["repairs"]
    assert (repair["fault"], repair["person"]) == (kind, 0)
    assert repair["sentence"].startswith(words)
    assert repair["start"] == pytest.approx(span.start / take.fps, abs=0.15)
    assert repair["end"] == pytest.approx(span.stop / take.fps, abs=0.15)

    ends = [JOINT["left_ankle"], JOINT["left_wrist"], JOINT["right_wrist"]]
    ours, truth = (
        m.camera.project(m.joints)[span, ends] for m in (recovery.motion, take.sound.motion)
    )
    assert (ours - truth).norm(dim=-1).amax(1).mean() < 14  # pixels; the person is 240 tall

    reposer = Reposer(video, recovery.faults, {0: recovery.motion})
    _, after, mask = (
        torch.stack(list(map(torch.as_tensor, x))) for x in zip(*reposer.frames(), strict=True)
    )
    near = slice(span.start - 3, span.stop + 3)
    was, is_now = (wrong(x[near], take.sound.frames[near]) for x in (frames, after))
    assert is_now.sum() < 0.4 * was.sum()
    assert torch.equal(after[~mask], frames[~mask])
    assert (was & ~mask[near]).sum() < 20
    assert mask[span].float().mean() < 0.4
    assert not mask[: span.start - 2].any()


def test_repeated_frames_a_flash_and_a_caption_are_no_faults(take):
    frames = take.sound.frames.clone()
    frames[6:9] = frames[6:9] // 2 + 127
    frames[23:27, 200:240, 60:260] = torch.tensor([255, 0, 255], dtype=torch.uint8)
    frames[14:17] = frames[14]
    assert found_in(frames, take.fps) == []


def test_a_fault_is_found_from_a_moving_camera(take):
    frames, _ = take.broken("skate")
    panned = torch.stack([frame[:, t : t + 280] for t, frame in enumerate(frames)])
    assert found_in(panned, take.fps) == [("skate", "feet")]


def test_a_break_that_is_never_undone_is_only_a_doubt(take):
    frames, span = take.broken("vanish")
    held = torch.cat([frames[12 : span.stop], frames[span.stop - 1].expand(4, -1, -1, -1)])
    report = recover_motion(read_video(held, take.fps)).report
    assert report["repairs"] == []
    assert "the left leg changes abruptly, 0.6 to 0.8 s" in [
        x["sentence"] for x in report["unsure"]
    ]


@pytest.mark.parametrize("name", ["dancer", "juggler"])
def test_fast_real_motion_at_a_low_rate_is_no_fault(shared_data, name):
    video = read_video(shared_data / "sound" / f"{name}.mp4")[::2]
    assert found_in(video, video.fps) == []


@pytest.mark.parametrize(
    ("name", "frames"),
    [
        ("gen_legs_only", slice(2, 18)),
        ("gen_jump_rope", slice(50, 72)),
        ("gen_jump_rope", slice(0, 40)),
    ],
)
def test_a_passing_foot_or_rope_is_no_fault_and_a_guessed_body_is_a_doubt(
    shared_data, name, frames
):
    video = read_video(shared_data / "clips" / f"{name}.mp4")[frames]
    faults = find_faults(video, track_people(video))
    assert not any(fault.sure for fault in faults)
    assert "unclear" in {fault.kind for fault in faults}
