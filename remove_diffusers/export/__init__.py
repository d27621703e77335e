"""Scenes as files for 3D programs."""

from remove_diffusers.export.glb import Figure, write_glb

__all__ = ["Figure", "write_glb"]
