"""Each person's face over time, carried on their repaired head."""

from collections.abc import Sequence

import numpy as np
import roma
import torch
from torch import Tensor

from remove_diffusers import progress
from remove_diffusers.body import AnnyBody
from remove_diffusers.body.skeleton import JOINT, rest_joints
from remove_diffusers.motion import Motion
from remove_diffusers.series import bridged, fill_gaps, running_median, smooth
from remove_diffusers.tracking import LandmarkModels
from remove_diffusers.tracking.crops import Crop
from remove_diffusers.tracking.face import IBUG_LANDMARKS, FaceFinder
from remove_diffusers.video import Video

# Places among iBUG's 68 landmarks. Pairs give the person's left first.
NOSE_TIP, EYES, JAW_ENDS = 30, (slice(42, 48), slice(36, 42)), [16, 0]
_EYE_CORNERS = [45, 36]
_RIGID = [0, 1, 15, 16, 27, 28, 29, 30, 36, 39, 42, 45]  # no expression moves these

_WINDOW = 0.4  # metres across the square in which a face is looked for
_MIN_WINDOW = 50  # pixels; a smaller one holds a face of under 20, whose landmarks are guesses
_MIN_FACING = 0.0  # cosine between where the head points and the way to the camera
# A face that is further than this from its place on the head is a fault, or someone else's.
_MAX_TURN, _MAX_SHIFT, _MAX_SCALE = 1.0, 0.12, 1.7  # radians, metres, a factor
_LONGEST_GAP, _FADE = 0.4, 0.1  # seconds: bridged between sightings; to fade to the usual face
_PLACE_SMOOTHING = 0.08  # seconds
# Seconds for a face in a window of `_MIN_WINDOW` pixels, and less in proportion for a larger one.
_EXPRESSION_SMOOTHING = 0.06


def neutral_face(motion: Motion) -> Tensor:
    """iBUG's 68 landmarks (68, 3) on this motion's body, in metres from its head joint."""
    body = AnnyBody()
    inner = body.face_landmarks(body.rest_vertices(motion))
    inner = inner - rest_joints(motion.offsets)[JOINT["head"]]
    left, right = inner[[corner - 17 for corner in _EYE_CORNERS]]
    # The jaw is half an ellipse from ear to ear, in widths across the eyes.
    angle = torch.linspace(-torch.pi / 2, torch.pi / 2, 17)
    across, down = angle.sin(), angle.cos()
    jaw = torch.stack([0.84 * across, -0.1 - 1.18 * down, 0.83 * down**2 - 0.75], dim=1)
    return torch.cat([(left + right) / 2 + torch.dist(left, right) * jaw, inner])


def track_faces(
    video: Video, motions: Sequence[Motion], models: LandmarkModels
) -> list[Tensor | None]:
    """For each motion, which has `video`'s camera: landmarks (T, 68, 3) in metres and in the head
    joint's axes, or None if the face was never seen. Away from view it keeps its usual look."""
    heads = [_Head(motion) for motion in motions]
    finder = FaceFinder(models)
    found = np.full((len(heads), len(video), len(IBUG_LANDMARKS), 3), np.nan, np.float32)
    latest: list[np.ndarray | None] = [None] * len(heads)
    if any(head.in_view.any() for head in heads):
        for frame, picture in enumerate(progress.track(video, "Tracking faces", len(video))):
            for index, head in enumerate(heads):
                window = head.window(frame)
                face = latest[index] = window and finder.follow(picture, window, latest[index])
                if face is not None:
                    found[index, frame] = face[IBUG_LANDMARKS]
    return [head.carrying(torch.from_numpy(f)) for head, f in zip(heads, found, strict=True)]


class _Head:
    """A motion's head, as its own camera sees it."""

    def __init__(self, motion: Motion) -> None:
        assert motion.camera is not None
        self.fps, self.K, self.neutral = motion.fps, motion.camera.K, neutral_face(motion)
        axes, joint = (part[:, JOINT["head"]] for part in motion.posed)
        self.axes = motion.camera.world_to_camera[:, :3, :3] @ axes  # (T, 3, 3)
        self.joint = motion.camera.to_camera(joint[:, None])  # (T, 1, 3)
        centre = self.joint[:, 0] + self.axes @ self.neutral.mean(0)
        self.depth = centre[:, 2]
        self.pixel = (self.K @ centre[..., None])[:, :2, 0] / self.depth[:, None]
        self.side = _WINDOW * self.K[:, 0, 0] / self.depth
        facing = torch.cosine_similarity(self.axes[..., 2], -centre) > _MIN_FACING
        inside = ((self.pixel > 0) & (self.pixel < torch.tensor(motion.camera.size))).all(1)
        self.in_view = motion.present & facing & inside & (self.side > _MIN_WINDOW)

    def window(self, frame: int) -> Crop | None:
        if not self.in_view[frame]:
            return None
        up = self.axes[frame, :2, 1].numpy()
        return Crop.along(self.pixel[frame].numpy(), up, float(self.side[frame]))

    def carrying(self, landmarks: Tensor) -> Tensor | None:
        """The steady face, from landmarks (T, 68, 3) in pixels that are NaN where not found.

        Its place on the head is smoothed apart from its expression, which changes much faster.
        """
        seen = landmarks.isfinite().flatten(1).all(1)
        face = self._lifted(landmarks).where(seen[:, None, None], self.neutral)
        centre = self.neutral[_RIGID].mean(0)
        turn, shift, scale = roma.rigid_points_registration(
            (self.neutral[_RIGID] - centre).expand(len(face), -1, -1),
            face[:, _RIGID] - centre,
            compute_scaling=True,
        )
        expression = (face - centre - shift[:, None]) @ turn / scale[:, None, None]
        place = torch.cat([roma.rotmat_to_rotvec(turn), shift, scale[:, None]], dim=1)
        seen &= (place[:, :3].norm(dim=1) < _MAX_TURN) & (shift.norm(dim=1) < _MAX_SHIFT)
        seen &= (scale > 1 / _MAX_SCALE) & (scale < _MAX_SCALE)
        if not seen.any():
            return None

        smoothing = self.fps * _EXPRESSION_SMOOTHING * _MIN_WINDOW / float(self.side[seen].median())
        expression = smooth(self._filled(expression, seen), smoothing)
        reach = _PLACE_SMOOTHING * self.fps
        place = smooth(running_median(self._filled(place, seen), round(reach)), reach)
        turned = expression @ roma.rotvec_to_rotmat(place[:, :3]).mT
        return centre + place[:, None, 3:6] + place[:, None, 6:] * turned

    def _lifted(self, landmarks: Tensor) -> Tensor:
        """In the head's axes: the points at the head's distance that show at these pixels."""
        rays = torch.nn.functional.pad(landmarks[..., :2], (0, 1), value=1) @ self.K.inverse().mT
        relief = landmarks[..., 2] - landmarks[..., 2].mean(1, keepdim=True)
        depth = self.depth[:, None] * (1 + relief / self.K[:, :1, 0])
        return (rays * depth[..., None] - self.joint) @ self.axes

    def _filled(self, values: Tensor, seen: Tensor) -> Tensor:
        """Short gaps are interpolated, and long ones fade to the clip's median."""
        gap = _LONGEST_GAP * self.fps
        known = smooth(bridged(seen, gap, gap, gap).float(), _FADE * self.fps)
        trust = (2 * known).clamp(max=1).where(~seen, 1).view(-1, *[1] * (values.ndim - 1))
        return values[seen].median(0).values.lerp(fill_gaps(values, seen), trust)
