"""Still pictures, and frames held in memory, as sRGB."""

from __future__ import annotations

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError
from pillow_heif import register_heif_opener

from remove_diffusers.errors import InputError
from remove_diffusers.video.limits import MAX_IMAGE_PIXELS, check_size

if TYPE_CHECKING:
    import torch

type ImageSource = str | os.PathLike[str] | Image.Image | np.ndarray | torch.Tensor

IMAGE_SUFFIXES = frozenset(
    {".apng", ".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jpeg", ".jpg", ".png"}
    | {".tif", ".tiff", ".webp"}
)
# Pillow knows more, but some of those start other programs.
IMAGE_FORMATS = ("AVIF", "BMP", "GIF", "HEIF", "JPEG", "PNG", "TIFF", "WEBP")
ANIMATED_FORMATS = (
    "AVIF",
    "GIF",
    "PNG",
    "WEBP",
)  # A JPEG's or HEIC's further pictures are not frames.

register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)


def read_image(source: ImageSource) -> Image.Image:
    """A file, PIL image, array or tensor as a viewer shows it: upright sRGB, on white if clear."""
    if isinstance(source, Image.Image):
        return _as_shown(source)
    if not isinstance(source, str | os.PathLike):
        return Image.fromarray(as_rgb(source))
    with _opened(source) as image:
        return _as_shown(image)


def is_still_image(path: os.PathLike[str]) -> bool:
    """Whether the file holds one picture, and not an animation or a video."""
    if Path(path).suffix.lower() not in IMAGE_SUFFIXES - {".gif"}:  # Many ".gif" files are MP4s.
        return False
    with _opened(path) as image:
        return not (image.format in ANIMATED_FORMATS and getattr(image, "is_animated", False))


@contextmanager
def _opened(source: str | os.PathLike[str]) -> Iterator[Image.Image]:
    try:
        # Pillow warns of huge images, which we refuse, and of broken tags, which it skips.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"PIL\.")
            image = Image.open(source, formats=IMAGE_FORMATS)
        with image:
            check_size(image.size, str(source), MAX_IMAGE_PIXELS)
            yield image
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise InputError(
            f"{source} is over the limit of {MAX_IMAGE_PIXELS // 10**6} megapixels; scale it down."
        ) from None
    except UnidentifiedImageError:
        raise InputError(f"{source} is not an image; save it as PNG or JPEG.") from None
    except Exception as error:  # On damage, Pillow's decoders raise errors of every kind.
        cause = " ".join(str(getattr(error, "strerror", None) or error).split())
        raise InputError(f"Cannot read the image {source}: {cause}") from None


def _as_shown(image: Image.Image) -> Image.Image:
    image = ImageOps.exif_transpose(image)
    profile = image.info.get("icc_profile")
    if image.mode.startswith("I"):  # Pillow would clip 16-bit greys instead of scaling them.
        image = Image.fromarray(as_rgb(np.asarray(image).astype(np.uint16)))
    elif profile and image.mode in ("RGB", "RGBA", "CMYK"):
        converted = ImageCms.profileToProfile(
            image,
            io.BytesIO(profile),
            ImageCms.createProfile("sRGB"),
            outputMode="RGBA" if image.mode == "RGBA" else "RGB",
        )
        image = converted or image
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def as_rgb(frame: Image.Image | np.ndarray | torch.Tensor) -> np.ndarray:
    """One picture as uint8 (H, W, 3), from grey, RGB or RGBA with channels first or last.

    Floats run from 0 to 1, as diffusers returns them.
    """
    if isinstance(frame, Image.Image):
        return np.array(_as_shown(frame))
    pixels: Any = frame
    if hasattr(pixels, "is_floating_point"):  # A tensor; NumPy has no bfloat16.
        pixels = (pixels.float() if pixels.is_floating_point() else pixels).numpy(force=True)
    pixels = np.asarray(pixels)
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.ndim == 3 and pixels.shape[-1] not in (1, 3, 4):
        pixels = pixels.transpose(1, 2, 0)
    if pixels.ndim != 3 or pixels.shape[-1] not in (1, 3, 4) or pixels.size == 0:
        raise InputError(
            f"A frame must be (H, W), (H, W, 3) or (3, H, W), not {np.shape(frame)}; "
            "pass one video, not a batch."
        )
    pixels = _as_bytes(pixels)
    if pixels.shape[-1] == 4:
        return as_rgb(Image.fromarray(pixels))
    pixels = np.ascontiguousarray(pixels)
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.shape[-1] == 1 else pixels


def _as_bytes(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype == np.uint16:
        return (pixels >> 8).astype(np.uint8)
    low, high = pixels.min(), pixels.max()
    if not (low >= -0.01 and high <= 1.01):
        raise InputError(
            f"Frames must be uint8, or floats from 0 to 1, but these run from {low:g} to {high:g}."
        )
    floats = np.ascontiguousarray(pixels, np.float32)  # OpenCV rounds and clips in one pass.
    return cv2.addWeighted(floats, 255, floats, 0, 0, dtype=cv2.CV_8U).reshape(pixels.shape)
