"""What the mesh video shows of who the person is: a skin tone and a face."""

import os
from dataclasses import dataclass

import numpy as np
import torch

from remove_diffusers.body.skeleton import JOINT
from remove_diffusers.errors import InputError
from remove_diffusers.motion import Motion
from remove_diffusers.rendering.rasterizer import DEFAULT_SKIN
from remove_diffusers.tracking.crops import Crop
from remove_diffusers.tracking.face import Face, FaceFinder, could_be_skin
from remove_diffusers.tracking.models import LandmarkModels
from remove_diffusers.video import Video, read_image
from remove_diffusers.video.images import ImageSource

_HEAD_VIEW = 0.5  # metres across the square in which the face is looked for
_DARKEST = 64  # a person in deep shadow must still show against the mesh video's black
_BARE_JOINTS = [
    JOINT[name] for name in ("neck", "left_wrist", "right_wrist", "left_middle1", "right_middle1")
]


@dataclass(frozen=True, eq=False)
class Appearance:
    skin: tuple[int, int, int] = DEFAULT_SKIN
    face: Face | None = None

    @classmethod
    def from_portrait(
        cls, portrait: ImageSource, models: LandmarkModels | None = None
    ) -> "Appearance":
        """The face and skin in a picture of one person."""
        picture = np.asarray(read_image(portrait))
        faces = FaceFinder(models or LandmarkModels()).everywhere(picture)
        name = (
            f"The portrait {portrait}"
            if isinstance(portrait, str | os.PathLike)
            else "The portrait"
        )
        if not faces:
            raise InputError(
                f"{name} shows no face; use a closer picture, upright and from the front."
            )
        if len(faces) > 1:
            raise InputError(f"{name} shows {len(faces)} faces; crop it to the one that you want.")
        return cls(_tone(faces[0].skin), faces[0])

    @classmethod
    def from_video(
        cls, video: Video, motion: Motion, models: LandmarkModels | None = None
    ) -> "Appearance":
        """The face that the first frame shows, if any, of the person whose `motion` this is.

        Without one, the skin tone comes from the frame in which they best face the camera: from
        the face, or else the neck and hands. `motion.camera` must be the video's.
        """
        if motion.camera is None:
            raise ValueError("The motion needs the video's camera to show where the face is.")
        motion = motion[: len(video)]
        finder = FaceFinder(models or LandmarkModels())
        face = _face_in(video, motion, 0, finder)
        if face is not None:
            return cls(_tone(face.skin), face)
        frame = _best_frame(motion)
        face = _face_in(video, motion, frame, finder)
        return cls(_tone(face.skin) if face else _bare_skin(video, motion, frame))


def _tone(colour: np.ndarray) -> tuple[int, int, int]:
    lift = max(0, _DARKEST - colour.max())
    red, green, blue = (round(float(channel + lift)) for channel in colour)
    return red, green, blue


def _pixels(video: Video, motion: Motion, points: torch.Tensor) -> np.ndarray:
    """Where world points (N, 3) of a one-frame motion lie in the video."""
    assert motion.camera is not None
    return motion.camera.resized(video.size).project(points[None])[0].numpy()


def _face_in(video: Video, motion: Motion, frame: int, finder: FaceFinder) -> Face | None:
    motion = motion[frame : frame + 1]
    if not motion.present.item():
        return None
    axes, head = (part[0, JOINT["head"]] for part in motion.posed)
    centre, *ends = _pixels(video, motion, torch.cat([head[None], head + _HEAD_VIEW * axes.T]))
    # Of three perpendicular arrows, the squared lengths on screen add up to two whole ones.
    side = np.linalg.norm(np.array(ends) - centre) / np.sqrt(2)
    return finder.within(video[frame], Crop.along(centre, ends[1] - centre, side))


def _best_frame(motion: Motion) -> int:
    assert motion.camera is not None
    axes, head = (part[:, JOINT["head"]] for part in motion.posed)
    ends = motion.camera.to_camera(torch.stack([head, head + axes[..., 2]], dim=1))
    facing = torch.cosine_similarity(ends[:, 0], ends[:, 0] - ends[:, 1])
    pixel = motion.camera.project(head[:, None])[:, 0]
    in_view = ((pixel > 0) & (pixel < torch.tensor(motion.camera.size))).all(1)
    return int((facing + 2 * in_view + 4 * motion.present).argmax())


def _bare_skin(video: Video, motion: Motion, frame: int) -> tuple[int, int, int]:
    """The median of the joints that clothes mostly leave bare, of those with a colour of skin."""
    motion = motion[frame : frame + 1]
    pixels = _pixels(video, motion, motion.joints[0, _BARE_JOINTS])
    x, y = pixels[((pixels >= 0) & (pixels < video.size)).all(1)].astype(int).T
    colours = video[frame][y, x]
    colours = colours[could_be_skin(colours)]
    return _tone(np.median(colours, axis=0)) if len(colours) else DEFAULT_SKIN
