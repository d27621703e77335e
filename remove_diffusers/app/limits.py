"""What one visitor may ask of a server that others share."""

from remove_diffusers.errors import InputError
from remove_diffusers.video import Video, read_video
from remove_diffusers.video.limits import check_size

UPLOAD_MB = 200
VIDEO_SECONDS, VIDEO_FRAMES, VIDEO_PIXELS = 60, 3600, 9_000_000
PROMPT_CHARACTERS = 2000
WAITING_JOBS, JOBS_A_VISITOR = 12, 3
KEPT_RESULTS = 6  # for each visitor
REMEMBERED_VISITORS = 100
KEPT_HOURS = 3


def open_upload(path: str) -> Video:
    """An image, as one frame, or a video within the limits."""
    video = read_video(path)
    if len(video) > 1:
        check_size(video.size, video.name, VIDEO_PIXELS)
    if video.duration > VIDEO_SECONDS or len(video) > VIDEO_FRAMES:
        raise InputError(
            f"{video.name} is over the app's limit of {VIDEO_SECONDS} seconds or {VIDEO_FRAMES:,} "
            "frames; cut it, or use the command line."
        )
    return video
