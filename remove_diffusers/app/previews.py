"""What the page shows of a video: a copy that any browser plays, and its people by number."""

from dataclasses import dataclass
from pathlib import Path

import av
import torch
from PIL import Image

from remove_diffusers import progress
from remove_diffusers.background.surface import shrunk
from remove_diffusers.tracking import LANDMARK, Tracking
from remove_diffusers.video import Video, read_video, write_video

_SHOWN_ACROSS = 960  # pixels
_TORSO = [
    LANDMARK[f"{side}_{joint}"] for side in ("left", "right") for joint in ("shoulder", "hip")
]


@dataclass(frozen=True)
class People:
    """One frame of a video, with a place for each person's number."""

    picture: Path
    places: list[tuple[float, float]]  # x and y as shares of the picture, by number
    absent: list[int]  # those who show only in other frames


def playable(path: Path, copy: Path) -> Path:
    """`path` if it is an MP4 that every browser plays, or else `copy`, written as one."""
    if path.suffix == ".mp4":
        with av.open(f"file:{path}") as container:
            codec = container.streams.video[0].codec_context
            is_plain = (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
            if is_plain and "mp4" in container.format.name:
                return path
    video = read_video(path)
    width, height = shrunk(video.size, _SHOWN_ACROSS)
    small = video.resampled((width - width % 2, height - height % 2))  # H.264 has even sizes only
    return write_video(copy, progress.track(small, "Making a preview", len(small)), video.fps)


def numbered_people(video: Video, tracking: Tracking, picture: Path) -> People:
    """Write the first frame that shows the most people to `picture`."""
    frame = int(torch.stack([track.seen for track in tracking.people]).sum(0).argmax())
    Image.fromarray(video.resampled(shrunk(video.size, _SHOWN_ACROSS))[frame]).save(picture)
    places, absent = [], []
    for number, track in enumerate(tracking.people):
        own = frame if track.seen[frame] else int(track.seen.int().argmax())
        centre = track.points[own, _TORSO].mean(0) / track.points.new_tensor(video.size)
        x, y = centre.clamp(0.06, 0.94).tolist()
        places.append((x, y))
        absent += [number] * (own != frame)
    return People(picture, places, absent)
