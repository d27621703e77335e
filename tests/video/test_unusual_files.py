import av
import numpy as np
import pytest
from PIL import Image
from test_video_reading import encode, numbered, numbers

from remove_diffusers import InputError
from remove_diffusers.video import read_image, read_video

NOISE = np.random.default_rng(0).integers(0, 256, (30, 48, 64, 3), np.uint8)


def test_a_tiled_heic_is_one_whole_upright_photo(tmp_path):
    stored = np.zeros((128, 256, 3), np.uint8)
    stored[:64, 192:] = 255
    exif = Image.Exif()
    exif[274] = 6  # turn clockwise
    path = tmp_path / "IMG_0001.HEIC"
    Image.fromarray(stored).save(path, "HEIF", tile_size=64, exif=exif.tobytes())
    assert b"grid" in path.read_bytes()
    (frame,) = read_video(path)
    assert np.array_equal(frame > 127, np.rot90(stored, -1) > 127)
    assert read_image(path).size == (128, 256)


def test_an_animations_clear_pixels_are_white(tmp_path):
    first, second = (Image.new("RGBA", (8, 8), (0, 0, 0, alpha)) for alpha in (0, 255))
    first.save(tmp_path / "a.png", save_all=True, append_images=[second], duration=100)
    assert [frame.mean() for frame in read_video(tmp_path / "a.png")] == [255, 0]


@pytest.mark.parametrize("kept", [0.31, 0.53, 0.9])
@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.ts", "libx264", None),
        ("a.m2ts", "libx264", None),
        ("a.webm", "libvpx", None),
        ("live.webm", "libvpx", {"live": "1"}),
        ("a.wmv", "wmv2", None),
        ("a.mpg", "mpeg2video", None),
        ("a.mxf", "mpeg2video", None),
        ("a.gif", None, None),
        ("a.png", None, None),
    ],
)
def test_a_cut_is_noticed_in_any_container(tmp_path, name, codec, options, kept):
    path = tmp_path / name
    if codec:
        encode(path, NOISE, codec, options=options)
    else:
        first, *rest = map(Image.fromarray, NOISE[:9])
        first.save(path, save_all=True, append_images=rest, duration=40)
    assert len(read_video(path)) == (30 if codec else 9)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size) | 1])
    with pytest.raises(InputError, match="cut short"):
        read_video(path)


def test_a_transport_stream_cut_between_packets_inside_a_frame_is_refused(tmp_path):
    path = encode(tmp_path / "a.ts", NOISE, "mpeg2video")
    with av.open(path) as container:
        start = [packet.pos for packet in container.demux() if packet.is_keyframe][2]
    path.write_bytes(path.read_bytes()[: start + 3 * 188])
    with pytest.raises(InputError, match="cut short"):
        read_video(path)


def test_interlaced_frames_lose_their_combing_and_keep_their_order(tmp_path):
    def bar(left):
        picture = np.zeros((64, 256, 3), np.uint8)
        picture[:, left : left + 16] = 255
        return picture

    woven = [bar(8 * n) for n in range(24)]
    for n, frame in enumerate(woven):
        frame[::2] = bar(8 * n + 4)[::2]  # The top field is half a frame later.

    def interlaced(stream):
        stream.codec_context.options |= {"x264-params": "bff=1", "crf": "5"}

    path = encode(tmp_path / "a.mp4", woven, prepare=interlaced)
    video = read_video(path)
    assert np.array_equal(video.tensor() > 127, [bar(8 * n) > 127 for n in range(24)])
    assert np.array_equal(video[20], video.tensor()[20])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("side", [10_000, 14_000])
def test_a_huge_image_gets_our_refusal_alone(tmp_path, side):
    Image.new("1", (side, side)).save(tmp_path / "huge.png")
    with pytest.raises(InputError, match="over the limit of 80 megapixels; scale it down"):
        read_video(tmp_path / "huge.png")


def test_frames_in_memory_have_a_name_that_fits_in_a_sentence():
    video = read_video(numbered(2))
    assert (f"nobody in {video.name}", numbers(video)) == ("nobody in the video", [0, 1])
