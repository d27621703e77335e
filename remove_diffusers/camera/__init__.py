"""Cameras: intrinsics, named paths and camera files."""

from remove_diffusers.camera.moves import CameraMove, CameraSource, parse_camera, resolve_camera
from remove_diffusers.camera.paths import PATH_NAMES
from remove_diffusers.camera.pinhole import Camera, Size, intrinsics

__all__ = [
    "PATH_NAMES",
    "Camera",
    "CameraMove",
    "CameraSource",
    "Size",
    "intrinsics",
    "parse_camera",
    "resolve_camera",
]
