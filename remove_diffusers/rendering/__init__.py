"""Step 3: draw the posed body as the mesh video."""

from remove_diffusers.rendering.appearance import Appearance
from remove_diffusers.rendering.body_renderer import BodyRenderer
from remove_diffusers.rendering.rasterizer import (
    DEFAULT_SKIN,
    Decal,
    Rasterizer,
    drawing_device,
    render_mesh,
)
from remove_diffusers.rendering.reference import load_rasterizer

__all__ = [
    "DEFAULT_SKIN",
    "Appearance",
    "BodyRenderer",
    "Decal",
    "Rasterizer",
    "drawing_device",
    "load_rasterizer",
    "render_mesh",
]
