"""Pinhole cameras. `camera.moves` reads named paths and camera files."""

from remove_diffusers.camera.pinhole import Camera, Size, intrinsics

__all__ = ["Camera", "Size", "intrinsics"]
