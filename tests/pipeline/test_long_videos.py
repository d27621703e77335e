from itertools import pairwise

import av
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pipeline_calls import CASE, IMAGE, seeded
from tiny_models import tiny_adapter, tiny_stock

from remove_diffusers import ReMoVePipeline
from remove_diffusers.backbones import backbone_of
from remove_diffusers.demo import miniature
from remove_diffusers.guides import DepthEncoding
from remove_diffusers.pipeline.windows import around, cover
from remove_diffusers.synthetic import builtin_motion, draw_clip
from remove_diffusers.video import read_video, write_video

GUIDE = CASE["depth_video"]
BACKBONES = [backbone_of(x.vae, x.transformer) for x in map(tiny_stock, ("wan", "cogvideox"))]


@given(st.sampled_from(BACKBONES), st.integers(1, 700), st.sampled_from([9, 17, 33, 81]))
def test_windows_cover_any_length_and_overlap_as_they_say(backbone, count, longest):
    windows = cover(slice(5, 5 + count), longest, backbone)
    assert [w.start + w.overlap for w in windows] == [5, *(w.stop for w in windows[:-1])]
    assert windows[-1].stop == 5 + count and all(w.overlap < len(w) <= longest for w in windows)


@given(st.sampled_from(BACKBONES), st.sets(st.integers(0, 199)), st.integers(1, 199))
def test_each_broken_frame_is_drawn_once_and_no_window_crosses_a_cut(backbone, numbers, cut):
    broken, drawn = np.isin(range(200), list(numbers)), np.zeros(200, int)
    for window in around(broken, [slice(0, cut), slice(cut, 200)], 24, 33, backbone):
        assert not window.start < cut < window.stop and len(window) <= 33
        drawn[window.start + window.overlap : window.stop] += 1
    assert (drawn[broken] == 1).all() and drawn.max() <= 1


@pytest.mark.parametrize("base", ["wan", "cogvideox", "vace"])
def test_a_long_guide_comes_back_whole(stock, base, monkeypatch):
    pipe = ReMoVePipeline.from_pipe(stock)
    if base != "vace":
        pipe.load_control_adapter(tiny_adapter(base))
    monkeypatch.setattr(pipe.backbone, "num_frames", 9)
    out = pipe(IMAGE, "walks", depth_video=GUIDE.repeat(3, 1, 1, 1)[:20], num_inference_steps=2)
    assert out.frames.shape == (1, 20, 64, 96, 3) and out.windows == [[(0, 9), (8, 17), (16, 20)]]


def test_on_the_miniature_joins_are_as_smooth_as_the_rest_and_colour_holds():
    pipe, length = miniature.load_miniature(), 5 * miniature.FRAMES
    clip = miniature.draw_example(builtin_motion(length, 10), seed=3)
    depth = DepthEncoding().encode(clip.depth)
    call = miniature.SETTINGS | {"num_frames": None, "generator": seeded()}
    out = pipe(clip.frames[0], miniature.PROMPT, depth_video=depth, **call)
    (frames,), (windows,) = out.frames, out.windows
    assert len(frames) == length and len(windows) > 5
    change = np.abs(np.diff(frames, axis=0)).mean(axis=(1, 2, 3))
    # Into, through and out of each overlap.
    joins = [at for (_, stop), (start, _) in pairwise(windows) for at in range(start - 1, stop)]
    assert change[joins].mean() <= np.delete(change, joins).mean()
    assert np.ptp(frames.mean(axis=(1, 2)), axis=0).max() < 0.02


def test_each_shot_starts_from_its_own_first_frame(person, tiny_depth_model):
    other = draw_clip(person.motion, person.motion.camera, seed=5).frames.flip(2)
    video = read_video(torch.cat([person.frames, other, other[-1:]]), 16)
    pipe = miniature.load_miniature()
    pipe.depth_model = str(tiny_depth_model)
    call = miniature.SETTINGS | {"num_frames": None, "fps": None, "output_type": "video"}
    out = pipe(coarse_video=video, prompt=miniature.PROMPT, **call)
    assert out.windows == [[(0, 9), (9, 18), (15, 19)]]
    source = video.resampled(miniature.SIZE).tensor().float()
    errors = (out.frames[0].tensor()[:, None] - source[[0, 9]]).abs().mean(dim=(2, 3, 4))
    assert errors.argmin(1).tolist() == [0] * 9 + [1] * 10


def add_sound(silent, path):
    with av.open(silent) as source, av.open(path, "w") as out:
        picture = out.add_stream_from_template(source.streams.video[0])
        sound = out.add_stream("aac", 8000, layout="mono")
        tone = av.AudioFrame.from_ndarray(np.sin(np.arange(16000, dtype="f"))[None], "flt", "mono")
        tone.rate = 8000
        out.mux([*sound.encode(tone), *sound.encode()])
        for packet in source.demux(video=0):
            if packet.dts is not None:
                packet.stream = picture
                out.mux(packet)


def test_generate_keeps_length_and_sound_and_resumes_at_its_window(
    cli, person, converted, tiny_depth_model, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("remove_diffusers.backbones.WanBackbone.num_frames", 9)
    write_video("silent.mp4", torch.cat([person.frames, person.frames.flip(0)]), 16)
    add_sound("silent.mp4", "long.mp4")
    line = ["generate", "--model", converted, "--depth-model", tiny_depth_model, "--steps", 1]
    line += ["--coarse-video", "long.mp4", "--size", "64x64", "--out"]
    passes, stop_at = [], None

    def report(name, done, _):
        if name.startswith("Guided") and not done:
            if len(passes) == stop_at:
                raise KeyboardInterrupt
            passes.append(name)

    monkeypatch.setattr("remove_diffusers.progress.report", report)
    assert cli(*line, "whole")[0] == 0 and len(passes) == 3
    stop_at = 5
    assert cli(*line, "stopped")[0] == 130
    stop_at = None
    assert cli(*line, "stopped")[0] == 0 and passes[3:] == passes[:3]
    whole, resumed = (read_video(f"{name}/guided.mp4").tensor() for name in ("whole", "stopped"))
    assert len(whole) == 18 and torch.equal(whole, resumed)
    with av.open("stopped/guided.mp4") as result:
        assert sum(frame.samples for frame in result.decode(audio=0)) >= 8000
