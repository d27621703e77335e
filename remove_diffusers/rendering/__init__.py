"""Step 3: draw the posed body as the mesh video, and its clothes and things as depth."""

from remove_diffusers.rendering.appearance import Appearance
from remove_diffusers.rendering.body_renderer import BodyRenderer, render_together
from remove_diffusers.rendering.clothes import ClothedBody, Outlines
from remove_diffusers.rendering.patches import depth_patch
from remove_diffusers.rendering.rasterizer import (
    DEFAULT_SKIN,
    Decal,
    Rasterizer,
    drawing_device,
    render_mesh,
)
from remove_diffusers.rendering.reference import load_rasterizer
from remove_diffusers.rendering.things import Things

__all__ = [
    "DEFAULT_SKIN",
    "Appearance",
    "BodyRenderer",
    "ClothedBody",
    "Decal",
    "Outlines",
    "Rasterizer",
    "Things",
    "depth_patch",
    "drawing_device",
    "load_rasterizer",
    "render_mesh",
    "render_together",
]
