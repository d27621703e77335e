from fractions import Fraction

import av
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from remove_diffusers import Camera, InputError
from remove_diffusers.motion import recover_motion
from remove_diffusers.synthetic import builtin_motion, draw_clip, front_camera
from remove_diffusers.video import read_image, read_video

STEP = 6  # grey levels between one frame and the next


def numbered(count, size=(64, 48)):
    return np.stack([np.full((*size[::-1], 3), STEP * i, np.uint8) for i in range(count)])


def numbers(video):
    return [round(frame.mean() / STEP) for frame in video]


def encode(path, frames, codec="libx264", millis=None, prepare=None, options=None):
    """Write a file as another program would, at 25 fps or at the given times."""
    with av.open(path, "w", options=options) as container:
        stream = container.add_stream(codec, 25, {"g": "8"})
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if millis:
            stream.codec_context.time_base = Fraction(1, 1000)
        if prepare:
            prepare(stream)
        for index, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            frame.pts = millis[index] if millis else index
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize(
    ("name", "size", "fps", "length"),
    [
        ("animated.gif", (64, 48), 10, 4),
        ("hevc_10bit.mp4", (200, 200), 30, 30),
        ("iphone_rotated_hdr.MOV", (720, 1280), 30, 4),
        ("late_start.mp4", (199, 112), 30, 12),
        ("odd_size_vp9.webm", (161, 121), 29.97, 30),
        ("phone_rotated_vfr_two_tracks.mp4", (768, 1024), 30, 63),
        ("rotated_90.mp4", (270, 480), 29.97, 17),
        ("trimmed_edit_list.mp4", (64, 64), 25, 25),
        ("vfr_gap.mp4", (1280, 720), 30, 16),
    ],
)
def test_real_files_have_the_size_and_duration_that_a_player_shows(
    shared_data, name, size, fps, length
):
    video = read_video(shared_data / "odd_videos" / name)
    assert (video.size, len(video)) == (size, length)
    assert video.fps == pytest.approx(fps, abs=0.02)
    assert [frame.shape for frame in video] == [(*size[::-1], 3)] * length


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [
        ("mp4", "libx264"),
        ("mkv", "libx264"),
        ("avi", "libx264"),
        ("ts", "libx264"),
        ("flv", "libx264"),
        ("avi", "mjpeg"),
        ("webm", "libvpx-vp9"),
        ("mpg", "mpeg2video"),
        ("wmv", "wmv2"),
        ("mxf", "mpeg2video"),
    ],
)
def test_every_container_gives_its_frames_in_order(tmp_path, suffix, codec):
    video = read_video(encode(tmp_path / f"танец 踊り %d: 1.{suffix}", numbered(30), codec))
    assert video.fps == pytest.approx(25)
    assert numbers(video) == list(range(30))
    assert numbers(video[13:27:3]) == [13, 16, 19, 22, 25]
    assert numbers([video[-1]]) == [29]


def test_seeking_finds_frames_that_lean_on_the_group_before(tmp_path):
    def open_groups(stream):
        stream.codec_context.options["x264-params"] = "open-gop=1:bframes=3:b-adapt=0:scenecut=0"

    video = read_video(encode(tmp_path / "open.mp4", numbered(40), prepare=open_groups))
    assert numbers(video[index] for index in range(40)) == list(range(40))


@pytest.mark.parametrize("suffix", ["gif", "webp", "png", "avif"])
def test_animations_keep_their_timing(tmp_path, suffix):
    first, *rest = map(Image.fromarray, numbered(4))
    path = tmp_path / f"animation.{suffix}"
    first.save(path, save_all=True, append_images=rest, duration=[100, 300, 100, 100], quality=100)
    video = read_video(path)
    assert (video.fps, numbers(video)) == (pytest.approx(10), [0, 1, 1, 1, 2, 3])


def test_a_variable_rate_holds_each_frame_until_the_next(tmp_path):
    millis = [5000, 5040, 5080, 5240, 5280, 5290, 5320]
    video = read_video(encode(tmp_path / "gaps.mkv", numbered(7), millis=millis))
    assert (video.fps, numbers(video)) == (pytest.approx(25), [0, 1, 2, 2, 2, 2, 3, 5, 6])


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("mirrored", [False, True])
def test_rotation_and_mirror_tags_are_applied(tmp_path, turns, mirrored):
    stored = np.zeros((48, 64, 3), np.uint8)
    stored[:16, :32] = 255
    path = encode(
        tmp_path / "tagged.mp4",
        [stored] * 2,
        prepare=lambda stream: stream.set_display_rotation(90 * turns, hflip=mirrored),
    )
    shown = np.rot90(stored, turns)[:, :: -1 if mirrored else 1]
    assert np.array_equal(read_video(path)[0] > 127, shown > 127)


@pytest.mark.parametrize(("transfer", "white"), [(16, 0.58), (18, 0.75)])
def test_both_hdr_curves_put_reference_white_at_one_level(tmp_path, transfer, white):
    def tag(stream):
        stream.codec_context.color_trc, stream.codec_context.color_primaries = transfer, 9

    greys = [np.full((48, 64, 3), round(255 * level), np.uint8) for level in (0, white, 1)]
    video = read_video(encode(tmp_path / "hdr.mp4", greys, prepare=tag))
    assert [frame.mean() for frame in video] == pytest.approx([0, 191, 255], abs=5)


def test_a_folder_is_read_in_numeric_order(tmp_path):
    for index, frame in enumerate(numbered(12)):
        Image.fromarray(frame).save(tmp_path / f"frame {index}.PNG")
    (tmp_path / "._frame 0.PNG").write_bytes(b"resource fork")
    (tmp_path / "notes.txt").write_text("not a frame")
    video = read_video(tmp_path, fps=12)
    assert (video.fps, numbers(video)) == (12, list(range(12)))

    Image.new("RGB", (8, 8)).save(tmp_path / "frame 5.PNG")
    with pytest.raises(InputError, match=r"frame 5\.PNG is 8x8"):
        read_video(tmp_path).tensor()


def test_frames_in_memory_may_take_any_usual_form():
    frames = torch.randint(256, (3, 6, 8, 3), dtype=torch.uint8)
    images = [Image.fromarray(frame.numpy()) for frame in frames]
    for source in (frames, frames.numpy() / 255, frames.permute(0, 3, 1, 2) / 255, images):
        assert torch.equal(read_video(source).tensor(), frames)
    assert [len(chunk) for chunk in read_video(frames).chunks(2)] == [2, 1]
    with pytest.raises(InputError, match="from 0 to 1"):
        read_video(frames.float())
    with pytest.raises(InputError, match="not a batch"):
        read_video(frames[None])


def test_resampling_goes_by_time():
    video = read_video(numbered(10), fps=30)
    assert numbers(video.resampled(fps=10)) == [0, 3, 6]
    assert numbers(video.resampled(fps=10, length=5)) == [0, 3, 6, 9, 9]
    assert numbers(video.resampled(length=2)) == [0, 1]
    assert video.resampled(fps=60).duration == video.duration


@given(st.integers(60, 400), st.integers(60, 400))
def test_resizing_moves_a_point_as_the_camera_says(width, height):
    y, x = np.mgrid[:120, :200] + 0.5
    blob = np.exp(-((x - 105) ** 2 + (y - 52) ** 2) / 18)
    resized = read_video(blob[None]).resampled((width, height))[0][..., 0]
    y, x = np.mgrid[:height, :width] + 0.5
    found = [np.average(axis, weights=resized) for axis in (x, y)]

    camera = Camera(torch.eye(3)[None], torch.eye(4)[None], (200, 120)).resized((width, height))
    expected = camera.project(torch.tensor([[[105.0, 52.0, 1.0]]]))[0, 0]
    assert found == pytest.approx(expected.tolist(), abs=0.3)


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
@pytest.mark.parametrize("kept", [0.0, 0.05, 0.5, 0.8])
def test_a_file_that_is_cut_short_is_refused(tmp_path, suffix, kept):
    noise = np.random.default_rng(0).integers(0, 256, (60, 48, 64, 3), np.uint8)
    options = {"movflags": "+faststart"} if suffix == "mp4" else {}
    path = encode(tmp_path / f"cut.{suffix}", noise, options=options)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match="cut short"):
        read_video(path)


def test_other_files_are_refused_by_name(tmp_path):
    clip = encode(tmp_path / "clip.mp4", numbered(2))
    (tmp_path / "playlist.mp4").write_text(f"ffconcat version 1.0\nfile {clip.name}\n")
    (tmp_path / "notes.txt").write_text("words\n" * 999)
    (tmp_path / "empty").mkdir()
    for name in ("playlist.mp4", "notes.txt", "empty", "missing.mp4"):
        with pytest.raises(InputError, match=name):
            read_video(tmp_path / name)


def test_sound_alone_is_refused(shared_data):
    with pytest.raises(InputError, match="no video track"):
        read_video(shared_data / "odd_videos" / "audio_only.mp4")


def test_limits_are_checked_before_decoding(tmp_path):
    with pytest.raises(InputError, match="60 minutes"):
        read_video(encode(tmp_path / "long.mkv", numbered(2), millis=[0, 4_000_000]))
    with pytest.raises(InputError, match="megapixels"):
        read_video(numbered(1)).resampled((20_000, 20_000))
    with pytest.raises(InputError, match="frame rate"):
        read_video(numbered(1), fps=float("nan"))
    Image.new("1", (9200, 9200)).save(tmp_path / "huge.png")
    with pytest.raises(InputError, match="megapixels"):
        read_image(tmp_path / "huge.png")


@pytest.mark.parametrize("orientation", [5, 6])
def test_photos_are_turned_upright(shared_data, orientation):
    upright, turned = (
        np.asarray(read_image(shared_data / "odd_videos" / f"exif_landscape_{n}.jpg"), float)
        for n in (1, orientation)
    )
    assert np.abs(upright - turned).mean() < 4


@pytest.mark.parametrize(
    ("mode", "stored", "shown"),
    [
        ("L", 90, (90, 90, 90)),
        ("I;16", 90 * 257, (90, 90, 90)),
        ("LA", (0, 0), (255, 255, 255)),
        ("RGBA", (255, 0, 0, 128), (255, 127, 127)),
    ],
)
def test_grey_and_clear_images_become_rgb(tmp_path, mode, stored, shown):
    Image.new(mode, (4, 4), stored).save(tmp_path / "image.png")
    assert read_image(tmp_path / "image.png").getpixel((0, 0)) == shown


@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv", "image.png", "image.jpg"])
@given(seed=st.integers(0, 2**32))
def test_damaged_files_are_read_or_refused(tmp_path_factory, name, seed):
    path = tmp_path_factory.getbasetemp() / name
    if name.startswith("clip"):
        encode(path, numbered(5))
    else:
        Image.fromarray(numbered(2)[1]).save(path)
    random = np.random.default_rng(seed)
    content = np.fromfile(path, np.uint8)
    content[random.integers(len(content), size=4)] = random.integers(256, size=4)
    content.tofile(path)
    try:
        video = read_video(path)[:10]
        assert video.tensor().shape == (len(video), *video.size[::-1], 3)
    except InputError as error:
        assert name in str(error)


def test_one_clip_saved_in_four_ways_gives_one_motion(tmp_path):
    motion = builtin_motion(frames=40, fps=25)
    frames = draw_clip(motion, front_camera(motion, (384, 512)), seed=1).frames.numpy()
    kept = [index for index in range(40) if index < 20 or index % 5 != 1]

    def fine(stream):
        stream.codec_context.options |= {"crf": "16", "b": "0"}

    def turned(stream):
        fine(stream)
        stream.set_display_rotation(90)

    upright, *others = (
        recover_motion(path).motion.joints[:, :22]
        for path in (
            encode(tmp_path / "upright.mp4", frames, prepare=fine),
            encode(tmp_path / "turned.mp4", np.rot90(frames, -1, (1, 2)).copy(), prepare=turned),
            encode(
                tmp_path / "gaps.mp4", frames[kept], millis=[40 * i for i in kept], prepare=fine
            ),
            encode(tmp_path / "web.webm", frames, "libvpx-vp9", prepare=fine),
        )
    )
    assert max((joints - upright).norm(dim=-1).mean() for joints in others) < 0.015
