import av
import numpy as np
import pytest
import torch

from remove_diffusers import InputError
from remove_diffusers.video import VideoWriter, read_video, write_video

EVEN, ODD = (96, 64), (97, 63)


@pytest.mark.parametrize(("size", "codec"), [(EVEN, "h264"), (ODD, "vp9")])
def test_size_rate_and_colours_come_back(tmp_path, size, codec):
    colours = torch.tensor([[200, 30, 30], [30, 200, 30], [222, 176, 148]], dtype=torch.uint8)
    frames = colours[:, None, None].expand(-1, *size[::-1], -1)
    path = write_video(tmp_path / "new folder" / "ü 1:2.mp4", frames, 30000 / 1001)

    video = read_video(path)
    assert (video.size, video.fps) == (size, 30000 / 1001)
    assert (video.tensor().int() - frames).abs().max() <= 4
    with av.open(path) as container:
        context = container.streams.video[0].codec_context
        assert (context.name, context.pix_fmt, context.colorspace) == (codec, "yuv420p", 1)
    content = path.read_bytes()
    assert content.index(b"moov") < content.index(b"mdat"), "browsers need the index first"


@pytest.mark.parametrize("size", [EVEN, ODD])
def test_precise_greys_survive_within_two_levels(tmp_path, size):
    greys = np.random.default_rng(0).integers(0, 256, (12, *size[::-1]), np.uint8)
    path = write_video(tmp_path / "depth.mp4", greys, 16, precise=True)
    assert np.abs(read_video(path).tensor().numpy() - greys[..., None].astype(int)).max() <= 2
    with av.open(path) as container:
        assert container.streams.video[0].profile in ("High", "Profile 0")


@pytest.mark.parametrize("generated", [False, True])
def test_only_generated_videos_say_so(tmp_path, generated):
    path = write_video(tmp_path / "clip.mp4", torch.zeros(2, 16, 16, 3), 8, generated=generated)
    with av.open(path) as container:
        assert ("AI-generated" in container.metadata.get("comment", "")) == generated


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "clip.mp4"
    path.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), VideoWriter(path, 8) as writer:
        writer.write(torch.zeros(40, 16, 16, 3))
        raise KeyboardInterrupt
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"old")


@pytest.mark.parametrize(
    ("frames", "cause"),
    [([], "no frames"), ([np.zeros((16, 16)), np.zeros((16, 32))], "one size")],
)
def test_unusable_frames_leave_no_file(tmp_path, frames, cause):
    with pytest.raises(InputError, match=cause):
        write_video(tmp_path / "clip.mp4", frames, 8)
    assert not list(tmp_path.iterdir())


def test_a_name_for_another_format_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"end its name in \.mp4"):
        write_video(tmp_path / "clip.gif", torch.zeros(2, 16, 16, 3), 8)
