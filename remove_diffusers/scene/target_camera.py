"""The camera that guides are drawn from."""

import torch

from remove_diffusers.body.skeleton import BODY_JOINTS
from remove_diffusers.camera import Box, Camera, Size
from remove_diffusers.camera.gltf import GltfCamera
from remove_diffusers.camera.moves import CameraMove, CameraSource, parse_camera
from remove_diffusers.camera.trajectory import stretched
from remove_diffusers.errors import InputError
from remove_diffusers.motion import Motion
from remove_diffusers.scene.framing import centre_window, choose_window
from remove_diffusers.scene.scene import Scene

_NEAREST = 0.25  # metres from the camera to a joint
_LEAST_SHOWN = 0.5  # of the frames in which the source's camera has somebody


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


def frame_scene(scene: Scene, move: CameraMove, size: Size) -> tuple[Camera, list[Box]]:
    """The camera at `size` for the whole scene, and the part of the video that each shot keeps.

    A path is made anew in each shot. A `Camera` or a glTF one spans them all, and is cropped about
    its centre.
    """
    if isinstance(move, Camera | GltfCamera):
        camera = resolve_camera(move, scene.motion).resized(size)
        return camera, [centre_window(scene.size, size)] * len(scene.shots)
    cameras, windows = [], []
    for shot in scene.shots:
        camera = resolve_camera(move, shot.in_video(shot.people[0].motion, scene.size))
        windows.append(choose_window(camera, [each.motion for each in shot.people], size))
        cameras.append(camera.cropped(windows[-1], size))
    return Camera.joined(cameras), windows


def check_view(scene: Scene, camera: Camera, move: CameraMove) -> None:
    """Refuse a given motion or camera that goes through a body or leaves the guide empty."""
    placed = scene.report.get("placed_motion", False)
    if move is None and not placed:
        return
    culprit = "the motion" if move is None else "the camera"
    remedy = "use the camera `follow`, or a shorter part of the motion"
    if move is not None:
        remedy = "give the camera a smaller amount, or add +follow to a named path"
    for shot in scene.shots:
        view, source = camera[shot.frames], resolve_camera(None, shot.people[0].motion)
        shown, expected = torch.zeros(2, len(view), dtype=torch.bool)
        for index, motion in enumerate(each.motion for each in shot.people):
            distances, in_view = _sighted(motion, view)
            filmed_distances, filmed = _sighted(motion, source)
            is_new = placed and index == 0
            # What the source's own camera did is no fault of the new one.
            through = (distances < _NEAREST) & (is_new | (filmed_distances >= _NEAREST))
            if through.any():
                seconds = (shot.start + int(through.int().argmax())) / motion.fps
                raise InputError(
                    f"The camera would pass through a body at {seconds:.1f} s; {remedy}."
                )
            if index == 0 or not placed:
                shown |= in_view
                expected |= motion.present if is_new else filmed
        if shown.sum() < _LEAST_SHOWN * expected.sum():
            raise InputError(
                f"With {culprit} given, the person would be in only {int(shown.sum())} of "
                f"{len(view)} frames of the guide; {remedy}."
            )


def _sighted(motion: Motion, camera: Camera) -> tuple[torch.Tensor, torch.Tensor]:
    """(T,) each: metres from the camera to the nearest joint, and whether any is in the picture."""
    ahead, inside = joints_in_view(motion, camera)
    return ahead.norm(dim=-1).amin(dim=1).where(motion.present, torch.inf), inside.any(dim=1)


def joints_in_view(motion: Motion, camera: Camera) -> tuple[torch.Tensor, torch.Tensor]:
    """The body's joints (T, 22, 3) in the camera's axes, and (T, 22) which are in its picture."""
    joints = motion.joints[:, :BODY_JOINTS]
    ahead, pixels = camera.to_camera(joints), camera.project(joints)
    inside = ((pixels >= 0) & (pixels <= torch.tensor(camera.size))).all(dim=-1)
    return ahead, inside & (ahead[..., 2] > 0) & motion.present[:, None]
