"""Still pictures, and frames held in memory, as sRGB."""

from __future__ import annotations

import io
import os
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from remove_diffusers.errors import InputError
from remove_diffusers.video.limits import MAX_IMAGE_PIXELS, check_size

if TYPE_CHECKING:
    import torch

ImageSource: TypeAlias = "str | os.PathLike[str] | Image.Image | np.ndarray | torch.Tensor"

IMAGE_SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
)
# Pillow knows more, but some of those start other programs.
IMAGE_FORMATS = ("AVIF", "BMP", "GIF", "JPEG", "PNG", "TIFF", "WEBP")


def read_image(source: ImageSource) -> Image.Image:
    """A file, PIL image, array or tensor as a viewer shows it: upright sRGB, on white if clear."""
    if isinstance(source, Image.Image):
        return _as_shown(source)
    if not isinstance(source, str | os.PathLike):
        return Image.fromarray(as_rgb(source))
    try:
        with Image.open(source, formats=IMAGE_FORMATS) as image:
            check_size(image.size, "it", MAX_IMAGE_PIXELS)
            return _as_shown(image)
    except UnidentifiedImageError:
        raise InputError(f"{source} is not an image; save it as PNG or JPEG.") from None
    except Exception as error:  # On damage, Pillow's decoders raise errors of every kind.
        cause = getattr(error, "strerror", None) or error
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
    return np.ascontiguousarray(pixels.repeat(3, -1) if pixels.shape[-1] == 1 else pixels)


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
    return (pixels * np.float32(255) + 0.5).clip(0, 255).astype(np.uint8)
