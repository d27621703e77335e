"""Pinhole cameras. `camera.moves` reads named paths and camera files."""

from remove_diffusers.camera.pinhole import Box, Camera, Size, intrinsics

__all__ = ["Box", "Camera", "Size", "intrinsics"]
