"""Videos and images in and out: upright, sRGB, at a constant rate, one frame at a time."""

from remove_diffusers.video.images import read_image
from remove_diffusers.video.reading import VIDEO_SUFFIXES, VideoSource, read_video
from remove_diffusers.video.video import Video
from remove_diffusers.video.writing import VideoWriter, write_video

__all__ = [
    "VIDEO_SUFFIXES",
    "Video",
    "VideoSource",
    "VideoWriter",
    "read_image",
    "read_video",
    "write_video",
]
