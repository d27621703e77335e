import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from tiny_models import tiny_stock

from remove_diffusers import InputError, build_conditions
from remove_diffusers.backbones import backbone_of
from remove_diffusers.synthetic import builtin_motion
from remove_diffusers.training import TrainingSet, prepare
from remove_diffusers.video import read_video, write_video


@pytest.fixture
def run(tmp_path, base_folder):
    def run(**options):
        options = {"size": (96, 64), "frames": 9, "fps": 8} | options
        return prepare(tmp_path / "videos", tmp_path / "data", base_folder("wan"), **options)

    return run


def test_a_later_clip_holds_its_own_frames_and_conditions(tmp_path, run, add_video):
    drawn = add_video(tmp_path / "videos" / "long", frames=40, fps=16)
    data = run()
    assert [(clip.start, clip.frames) for clip in data.clips] == [(0, 9), (9, 9)]

    video = read_video(tmp_path / "videos" / "long.mp4")[18:36:2]
    motion = replace(drawn.motion[18:36:2], fps=8)
    known = {"mask": drawn.mask[18:36:2], "background_depth": drawn.background_depth[0]}
    conditions = build_conditions(video, motion=motion, training=True, **known)
    stock = tiny_stock("wan")
    backbone = backbone_of(stock.vae, stock.transformer)
    cached = load_file(tmp_path / "data" / data.clips[1].latents)
    videos = {"video": video.tensor(), "mesh": conditions.mesh, "depth": conditions.depth_video()}
    for name, frames in videos.items():
        expected = backbone.encode_video(stock.vae, frames[None])[0]
        torch.testing.assert_close(cached[name].float(), expected, rtol=0.01, atol=0.02)
    prompt = backbone.encode_prompt(stock.tokenizer, stock.text_encoder, ["a person dances"])[0]
    assert load_file(tmp_path / "data" / data.clips[1].prompt)["prompt"].equal(prompt.bfloat16())


def test_videos_go_into_buckets_by_shape_and_length(tmp_path, run, add_video):
    add_video(tmp_path / "videos" / "short", frames=20)
    add_video(tmp_path / "videos" / "square", frames=21, size=(80, 80))
    add_video(tmp_path / "videos" / "sub" / "upright", frames=21, size=(60, 100))
    assert [(clip.video, clip.size, clip.frames) for clip in run(frames=21).clips] == [
        ("short.mp4", (96, 64), 17),
        ("square.mp4", (64, 64), 21),
        ("sub/upright.mp4", (64, 96), 21),
    ]


def test_a_rerun_makes_only_what_is_missing_or_changed(tmp_path, run, add_video):
    for seed, name in enumerate(("changed", "kept", "lost")):
        add_video(tmp_path / "videos" / name, seed)
    before = run().clips
    written = (tmp_path / "data" / before[1].latents).stat().st_mtime_ns
    np.save(tmp_path / "videos" / "changed.depth.npy", np.full((9, 64, 96), 20.0))
    (tmp_path / "videos" / "metadata.csv").write_text("file_name,text\nkept.mp4,a person walks")
    (tmp_path / "data" / before[2].latents).unlink()

    changed, kept, lost = run().clips
    assert changed.latents != before[0].latents
    assert (tmp_path / "data" / kept.latents).stat().st_mtime_ns == written
    assert (kept.caption, kept.prompt != before[1].prompt) == ("a person walks", True)
    assert (tmp_path / "data" / lost.latents).exists()


def test_unusable_videos_are_reported(tmp_path, cli, add_video, base_folder, tiny_depth_model):
    videos = tmp_path / "videos"
    drawn = add_video(videos / "good")
    for name in ("uncaptioned", "ansi", "blind", "flat"):
        for file in list(videos.glob("good.*")):
            shutil.copy(file, videos / file.name.replace("good", name))
    (videos / "uncaptioned.txt").unlink()
    (videos / "ansi.txt").write_bytes("café".encode("cp1252"))
    builtin_motion(9, 8).save(videos / "blind.motion.npz")
    np.save(videos / "flat.depth.npy", np.ones(3))
    (videos / "corrupt.mp4").write_bytes((videos / "good.mp4").read_bytes()[:300])
    write_video(videos / "nobody.mp4", drawn.background, 8)
    write_video(videos / "brief.mp4", drawn.frames[:3], 8)
    rows = "".join(f"{name}.mp4,a\n" for name in ("corrupt", "nobody", "brief", "absent"))
    (videos / "metadata.csv").write_text(f"file_name,text\n{rows}")

    status, printed, _ = cli(
        *("prepare", videos, "--out", tmp_path / "data", "--model", base_folder("wan")),
        *("--size", "96x64", "--frames", 9, "--fps", 8, "--depth-model", tiny_depth_model),
    )
    data = TrainingSet.load(tmp_path / "data")
    assert (status, [clip.video for clip in data.clips]) == (0, ["good.mp4"])
    causes = {
        "absent.mp4": "no such video",
        "ansi.mp4": "UTF-8",
        "blind.mp4": "no camera",
        "brief.mp4": "3 frames",
        "corrupt.mp4": "corrupt.mp4",
        "flat.mp4": "give metres",
        "nobody.mp4": "nobody",
        "uncaptioned.mp4": "no caption",
    }
    assert [each.video for each in data.skipped] == list(causes)
    for each in data.skipped:
        assert causes[each.video] in each.reason.replace("Nobody", "nobody")
        assert f"{each.video}: {each.reason}" in printed


def test_a_bare_video_is_tracked_and_a_strangers_motion_refused(
    tmp_path, run, add_video, tiny_depth_model
):
    videos = tmp_path / "videos"
    motion = add_video(videos / "a", size=(384, 256)).motion
    for extra in list(videos.glob("a.*.*")):
        extra.unlink()
    for suffix in (".mp4", ".txt"):
        shutil.copy(videos / f"a{suffix}", videos / f"b{suffix}")
    replace(motion, root=motion.root + torch.tensor([1.0, 0, 0])).save(videos / "b.motion.npz")
    data = run(depth_model=str(tiny_depth_model))
    assert [clip.video for clip in data.clips] == ["a.mp4"]
    assert "does not lie on" in data.skipped[0].reason


def test_a_folder_of_other_files_is_not_written_into(tmp_path, run, add_video):
    add_video(tmp_path / "videos" / "a")
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "report.json").write_text("mine")
    with pytest.raises(InputError, match="holds other files"):
        run()
