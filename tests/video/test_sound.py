from fractions import Fraction
from itertools import islice

import av
import numpy as np
import pytest

from remove_diffusers.video import VideoWriter, read_video, write_video

FPS, SECONDS, BEEP_AT = 25, 3, 1.6


def clip_with_a_beep(path, codec, rate=48_000, video_codec="libx264", video_from=0, sound_from=0):
    """A beep starts at `BEEP_AT` seconds. Either track may start a whole number of frames late."""
    with av.open(path, "w") as container:
        video = container.add_stream(video_codec, FPS)
        video.codec_context.width, video.codec_context.height = 32, 32
        audio = container.add_stream(codec, rate, layout="stereo")
        for index in range(FPS * SECONDS):
            if index >= video_from:
                frame = av.VideoFrame.from_ndarray(np.full((32, 32, 3), index, np.uint8))
                frame.pts = index
                container.mux(video.encode(frame))
            if index >= sound_from:
                times = index / FPS + np.arange(rate // FPS) / rate
                wave = 0.8 * np.cos(2 * np.pi * 500 * times) * (times >= BEEP_AT)
                samples = np.stack([wave, wave]).astype(np.float32)
                sound = av.AudioFrame.from_ndarray(samples, "fltp", "stereo")
                sound.sample_rate, sound.time_base = rate, Fraction(1, rate)
                sound.pts = index * rate // FPS
                container.mux(audio.encode(sound))
        container.mux([*video.encode(), *audio.encode()])
    return path


def listen(path):
    """The codec, when the beep starts and when the sound ends, in seconds from the first frame."""
    with av.open(path) as container:
        video, audio = container.streams.video[0], container.streams.audio[0]
        zero = video.start_time * float(video.time_base)
        end = (audio.start_time + audio.duration) * float(audio.time_base) if audio.duration else 0
        resampler = av.AudioResampler("fltp", "mono")
        for decoded in container.decode(audio):
            for frame in resampler.resample(decoded):
                if len(loud := np.flatnonzero(np.abs(frame.to_ndarray()[0]) > 0.3)):
                    beep = frame.time + loud[0] / frame.sample_rate
                    return audio.codec_context.codec.canonical_name, beep - zero, end - zero
    raise AssertionError("no beep")


def sound_packets(path):
    with av.open(path) as container:
        return [bytes(packet) for packet in container.demux(audio=0) if packet.size]


@pytest.mark.parametrize(
    ("name", "source", "written"),
    [
        ("a.mp4", {"codec": "aac"}, "aac"),
        ("a.mp4", {"codec": "aac", "rate": 44_100, "video_from": 10}, "aac"),
        ("a.mkv", {"codec": "libmp3lame", "sound_from": 30}, "mp3"),
        ("a.ts", {"codec": "aac"}, "aac"),
        ("a.webm", {"codec": "libopus", "video_codec": "libvpx"}, "opus"),
        ("a.mov", {"codec": "pcm_s16le", "rate": 44_100, "video_from": 10}, "aac"),
        ("a.mkv", {"codec": "pcm_s16le", "sound_from": 30}, "aac"),
        ("a.mpg", {"codec": "mp2", "video_codec": "mpeg2video"}, "aac"),
    ],
)
@pytest.mark.parametrize("first", [0, 17])
def test_sound_stays_in_step_and_ends_with_the_frames(tmp_path, name, source, written, first):
    path = clip_with_a_beep(tmp_path / name, **source)
    video = read_video(path)[first:]
    copy = write_video(tmp_path / "copy.mp4", video[:47], FPS, sound=video)
    codec, beep, end = listen(copy)
    assert codec == written
    assert beep == pytest.approx(listen(path)[1] - first / FPS, abs=0.003)
    assert end == pytest.approx(47 / FPS, abs=0.003)
    assert len(read_video(copy)) == 47


def test_sound_that_mp4_can_hold_is_not_encoded_again(tmp_path):
    video = read_video(clip_with_a_beep(tmp_path / "a.mp4", "aac"))
    small = video.resampled((16, 16), fps=10)
    write_video(tmp_path / "copy.mp4", small, small.fps, sound=small)
    assert sound_packets(tmp_path / "copy.mp4") == sound_packets(tmp_path / "a.mp4")


def test_a_source_without_sound_adds_no_track(tmp_path):
    frames = read_video(np.zeros((3, 16, 16, 3)))
    silent = read_video(write_video(tmp_path / "silent.mp4", frames, FPS, sound=frames))
    with av.open(write_video(tmp_path / "copy.mp4", silent, FPS, sound=silent)) as container:
        assert [stream.type for stream in container.streams] == ["video"]


def test_an_edit_keeps_a_phone_clips_size_rate_and_sound(shared_data, tmp_path):
    source = read_video(shared_data / "odd_videos" / "iphone_rotated_hdr.MOV")
    with VideoWriter.like(source, tmp_path / "edit.mp4") as writer:
        writer.write(source)
    edit = read_video(writer.path)
    assert (edit.size, len(edit), edit.fps) == (source.size, len(source), pytest.approx(source.fps))
    assert set(sound_packets(writer.path)) & set(sound_packets(source.name))


@pytest.mark.parametrize("name", ["sound/juggler.mp4", "clips/gen_dress_dance.mp4"])
def test_an_edit_keeps_the_stored_pixels_and_their_tags(shared_data, tmp_path, name):
    def stored(path):
        with av.open(path) as container:
            frames = list(islice(container.decode(video=0), 10))
        tags = frames[0].colorspace, frames[0].color_primaries, frames[0].color_trc
        return tags, np.stack([frame.to_ndarray() for frame in frames]).astype(float)

    source = read_video(shared_data / name, exact=True)[:10]
    with VideoWriter.like(source, tmp_path / "edit.mp4") as writer:
        writer.write(source)
    (tags, before), (new_tags, after) = stored(source.name), stored(writer.path)
    assert new_tags == tags
    assert abs((after - before).mean()) < 0.2
    assert 10 * np.log10(255**2 / ((after - before) ** 2).mean()) > 45
