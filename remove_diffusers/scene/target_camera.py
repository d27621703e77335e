"""The camera that guides are drawn from."""

from remove_diffusers.camera import Camera
from remove_diffusers.camera.moves import CameraSource, parse_camera
from remove_diffusers.camera.trajectory import stretched
from remove_diffusers.errors import InputError
from remove_diffusers.motion import Motion


def resolve_camera(camera: CameraSource, motion: Motion) -> Camera:
    """A camera for each frame of `motion`. With no `camera` it is the source video's own.

    A `Camera` is taken as it stands, in the motion's world, and stretched to the motion's length.
    """
    move = parse_camera(camera)
    if isinstance(move, Camera):
        return move if len(move) == len(motion) else stretched(move, len(motion))
    if motion.camera is None:
        raise InputError("This motion has no camera of its own for a path to start from.")
    if move is None:
        return motion.camera
    # While the person is away, the camera aims at where they were last seen, or will first be.
    seen = motion.present.nonzero()[:, 0]
    latest = (motion.present.cumsum(dim=0) - 1).clamp(min=0)
    return move.camera(
        motion.camera, motion.root[seen[latest]] if len(seen) else motion.root, motion.fps
    )
