import pytest
import torch

from remove_diffusers import fix_video
from remove_diffusers.video import read_video, write_video


def wrong_pixels(frames, truth):
    return int(((frames.int() - truth.int()).abs().amax(-1) > 40).sum())


@pytest.fixture(scope="module")
def broken(take, tmp_path_factory):
    frames = take.broken("jump")[0][16:]
    return write_video(tmp_path_factory.mktemp("fix") / "broken.mp4", frames, take.fps)


def test_the_command_mends_the_clip_and_says_what_it_did(cli, take, broken, tmp_path):
    out, both = tmp_path / "fixed.mp4", tmp_path / "both.mp4"
    status, printed, _ = cli("fix", broken, "--out", out, "--compare", both)
    assert status == 0
    assert "the left leg jumps out of place, 0.4 to 0.7 s" in printed
    assert "a video model would finish" in printed
    before, after = read_video(broken), read_video(out)
    assert (after.size, len(after), after.fps) == (before.size, len(before), before.fps)
    errors = [
        wrong_pixels(video.tensor()[7:11], take.sound.frames[23:27]) for video in (before, after)
    ]
    assert errors[1] < 0.3 * errors[0]
    assert read_video(both).size == (640, 320)


def test_a_kept_span_is_left_alone_and_a_marked_one_is_mended(take, tmp_path):
    frames = take.broken("jump")[0][16:].clone()
    frames[16:18, 190:220, 162:186] = torch.tensor([255, 0, 255], dtype=torch.uint8)
    out = tmp_path / "fixed.mp4"
    report = fix_video(read_video(frames, take.fps), out, ["1-1.12:left-leg"], [(0.5, 0.6)])
    (repair,) = report["repairs"]
    assert (repair["fault"], repair["part"], repair["mended"]) == ("marked", "left leg", True)
    fixed, truth = read_video(out).tensor(), take.sound.frames[16:]
    assert wrong_pixels(fixed[7:11], truth[7:11]) > 0.9 * wrong_pixels(frames[7:11], truth[7:11])
    assert wrong_pixels(fixed[16:18], truth[16:18]) < 0.3 * wrong_pixels(
        frames[16:18], truth[16:18]
    )


def test_only_the_broken_one_of_two_people_is_touched(take, tmp_path):
    small = take.broken("jump")[0][16:, ::4, ::4].repeat_interleave(3, 1).repeat_interleave(3, 2)
    sound = take.sound.frames[16:]
    frames = torch.cat([sound, torch.nn.functional.pad(small, (0, 0, 0, 0, 80, 0))], dim=2)
    report = fix_video(read_video(frames, take.fps), tmp_path / "fixed.mp4")
    assert [(x["person"], x["fault"]) for x in report["repairs"]] == [(1, "jump")]
    changed = (read_video(tmp_path / "fixed.mp4").tensor().int() - frames).abs().amax(-1) > 60
    assert changed[7:11, :, 320:].sum() > 20 * changed[7:11, :, :300].sum()


def test_a_clip_that_is_marked_whole_cannot_be_reposed(take, tmp_path):
    video = read_video(take.sound.frames[:4], take.fps)
    (repair,) = fix_video(video, tmp_path / "fixed.mp4", mark=[(0, 9)])["repairs"]
    assert not repair["mended"]


def test_a_clip_with_nobody_is_written_as_it_is(cli, take, tmp_path):
    empty = write_video(tmp_path / "empty.mp4", take.sound.background[:3], take.fps)
    status, printed, _ = cli("fix", empty, "--out", tmp_path / "out.mp4")
    assert (status, len(read_video(tmp_path / "out.mp4"))) == (0, 3)
    assert "nobody" in printed


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--mark", "soon"], "as in 1.2-1.5"),
        (["--mark", "0.2-0.5:tail"], "choose among left leg"),
        (["--keep", "0.9-0.2"], "must run forwards"),
        (["--mark", "7-8"], "within the video's 1.25 s"),
        (["--mark", "0.2-0.5", "--keep", "0.4-0.6"], "marked and kept"),
        (["--mark", "0.2-0.5@3"], "Person 3 is not in view"),
        (["--compare", "both.gif"], "end its name in .mp4"),
    ],
)
def test_bad_options_get_one_line_and_write_nothing(cli, broken, tmp_path, options, words):
    status, _, errors = cli("fix", broken, "--out", tmp_path / "fixed.mp4", *options)
    assert (status, errors.count("\n"), list(tmp_path.iterdir())) == (1, 1, [])
    assert words in errors


def test_the_source_is_never_overwritten(cli, broken):
    status, _, errors = cli("fix", broken, "--out", broken)
    assert status == 1
    assert "overwritten" in errors
