"""The largest footage that is accepted. Anything beyond is refused before it is decoded."""

from remove_diffusers.errors import InputError

MAX_VIDEO_PIXELS = 8192 * 4352
MAX_IMAGE_PIXELS = 80_000_000
MAX_SECONDS = 3600
MAX_FRAMES = 216_000
MAX_FPS = 1000


def check_size(size: tuple[int, int], name: str, max_pixels: int = MAX_VIDEO_PIXELS) -> None:
    """Refuse an empty picture, or one of more than `max_pixels`."""
    width, height = size
    if min(size) < 1:
        raise InputError(f"{name} is {width}x{height}; width and height must be positive.")
    if width * height > max_pixels:
        raise InputError(
            f"{name} is {width}x{height}, over the limit of {max_pixels // 10**6} megapixels; "
            "scale it down."
        )


def check_length(name: str, frames: int = 1, seconds: float = 0.0) -> None:
    """Refuse a video with no frames, or one that runs too long."""
    if frames < 1:
        raise InputError(f"{name} has no frames.")
    if frames > MAX_FRAMES or seconds > MAX_SECONDS:
        raise InputError(
            f"{name} is over the limit of {MAX_SECONDS // 60} minutes or {MAX_FRAMES:,} frames; "
            "cut out the part that you need."
        )


def check_fps(fps: float) -> None:
    """Refuse a frame rate that no video has, NaN included."""
    if not 0 < fps <= MAX_FPS:
        raise InputError(f"The frame rate must be above 0 and at most {MAX_FPS}, not {fps:g}.")
