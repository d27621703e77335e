"""Step 3: draw the posed body as the mesh video."""

from remove_diffusers.rendering.rasterizer import DEFAULT_SKIN, Decal, render_mesh

__all__ = ["DEFAULT_SKIN", "Decal", "render_mesh"]
