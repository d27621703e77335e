"""Parsing what a user gives as `camera`: a named path, a camera file or a `Camera`."""

import os
from dataclasses import replace
from pathlib import Path

from remove_diffusers.camera.formats import read_camera_file
from remove_diffusers.camera.gltf import GLTF_SUFFIXES, GltfCamera, read_gltf_camera
from remove_diffusers.camera.paths import FOLLOW, PATH_NAMES, NamedPath
from remove_diffusers.camera.pinhole import Camera
from remove_diffusers.camera.trajectory import Trajectory
from remove_diffusers.errors import InputError

CameraMove = NamedPath | Trajectory | GltfCamera | Camera | None
CameraSource = str | os.PathLike[str] | CameraMove

MAX_AMOUNT = 1000


def parse_camera(camera: CameraSource) -> CameraMove:
    """Check and read `NAME[:AMOUNT][+follow]` or `FILE[:CAMERA][:AMOUNT]`. Others pass as is."""
    if isinstance(camera, CameraMove):
        return camera
    if not isinstance(camera, str | os.PathLike):
        kind = type(camera).__name__
        raise InputError(f"camera must be a path's name, a file or a Camera, not {kind}.")
    text = os.fspath(camera)
    name, colon, amount = text.replace(FOLLOW, "", 1).partition(":")
    if name in PATH_NAMES:
        if colon and name == "still":
            raise InputError("The camera path still takes no amount.")
        return NamedPath(name, _amount(amount) if colon else None, FOLLOW in text)

    if (file := camera_file(text)) is None:
        names = ", ".join(PATH_NAMES)
        raise InputError(f"The camera {text!r} is neither a file nor one of: {names}.")
    options = text.removeprefix(file).split(":")[1:]
    if Path(file).suffix.lower() in GLTF_SUFFIXES:
        return read_gltf_camera(Path(file), ":".join(options) or None)
    choice = options.pop(0) if options and options[0][:1].isalpha() else None
    trajectory = read_camera_file(Path(file), choice)
    return replace(trajectory, amount=_amount(":".join(options))) if options else trajectory


def camera_file(text: str | None) -> str | None:
    """The FILE of `FILE[:CAMERA][:AMOUNT]`, whose name may hold colons too; None for a NAME."""
    if text is None or text.replace(FOLLOW, "", 1).partition(":")[0] in PATH_NAMES:
        return None
    names = (text.rsplit(":", cuts)[0] for cuts in range(3))
    return next((name for name in names if Path(name).is_file()), None)


def _amount(text: str) -> float:
    try:
        if 1 / MAX_AMOUNT <= float(text) <= MAX_AMOUNT:
            return float(text)
    except ValueError:
        pass
    raise InputError(
        f"A camera's amount must be a number from {1 / MAX_AMOUNT} to {MAX_AMOUNT}, not {text!r}."
    )
