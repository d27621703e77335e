"""Where the face lies on a body's mesh."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from remove_diffusers.body import Body
from remove_diffusers.body.skeleton import JOINT
from remove_diffusers.motion import Motion
from remove_diffusers.tracking.face import (
    FEATURES,
    INNER_LANDMARKS,
    LEFT_EYE_CORNER,
    RIGHT_EYE_CORNER,
)

_EYE_CORNERS = [INNER_LANDMARKS.index(corner) for corner in (RIGHT_EYE_CORNER, LEFT_EYE_CORNER)]
_SKULL_CENTRE = (0.0, -0.2, -0.8)  # from between the outer eye corners, in their distance
# Seen from that centre, the face reaches this far to each side, and up and down.
_FACE_ANGLES = (math.radians(80), math.radians(66))
_MOUTH_CAVITY = (0.35, 0.25, 1.1)  # its reach from the lips: sideways, up and down, and back
_SOFT_BOUNDARY = 0.3  # the share of that reach over which the face fades into the skin


def smoothstep(x: Tensor) -> Tensor:
    """Rises smoothly from 0 to 1 as `x` does, and is flat outside."""
    x = x.clamp(0, 1)
    return x * x * (3 - 2 * x)


@dataclass(frozen=True, eq=False)
class Head:
    """The body at rest, facing +Z, from the centre of its skull and in widths across its eyes."""

    vertices: Tensor  # (V, 3)
    landmarks: Tensor  # (51, 3) in the order of `tracking.face.FEATURES`
    weights: Tensor  # (V,) how closely each vertex follows the head
    unit: float  # that width, in metres

    @classmethod
    def of(cls, body: Body, motion: Motion) -> "Head":
        vertices = body.rest_vertices(motion)
        landmarks = body.face_landmarks(vertices)
        right, left = landmarks[_EYE_CORNERS]
        unit = torch.dist(right, left)
        centre = (right + left) / 2 + unit * torch.tensor(_SKULL_CENTRE)
        weights = body.skin_weights[:, JOINT["head"]]
        return cls((vertices - centre) / unit, (landmarks - centre) / unit, weights, unit.item())

    @property
    def unwrapped(self) -> Tensor:
        """(V, 2): the angle from straight ahead, right and up, with the face on the unit disc."""
        sideways, forward = self.vertices[:, :2], self.vertices[:, 2:]
        angle = torch.atan2(sideways.norm(dim=1, keepdim=True), forward)
        return angle * torch.nn.functional.normalize(sideways, dim=1) / torch.tensor(_FACE_ANGLES)

    @property
    def face_opacity(self) -> Tensor:
        """(V,): 1 on the face, fading to 0 at its boundary and before the neck."""
        inside = smoothstep((1 - self.unwrapped.norm(dim=1)) / _SOFT_BOUNDARY)
        # What shows between the lips lies deep in the head, yet belongs to the face.
        from_lips = self.vertices - self.landmarks[-len(FEATURES["mouth"]) :].mean(0)
        in_mouth = (from_lips.abs() < torch.tensor(_MOUTH_CAVITY)).all(1)
        return torch.where(in_mouth, 1, inside * smoothstep((self.weights - 0.5) / 0.3))
