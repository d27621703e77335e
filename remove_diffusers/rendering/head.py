"""Where the face lies on a body's mesh."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from remove_diffusers.body import Body
from remove_diffusers.body.skeleton import JOINT
from remove_diffusers.motion import Motion
from remove_diffusers.tracking.face import INNER_LANDMARKS, LEFT_EYE_CORNER, RIGHT_EYE_CORNER

# fmt: off
_ANNY_LANDMARKS = [
    212, 207, 206, 205, 209, 6968, 6964, 6965, 6966, 6971, 132, 131, 201, 294, 344, 313, 312, 7060,
    7089, 6764, 13674, 1073, 4854, 1071, 1094, 11456, 7749, 13602, 13344, 7770, 7747, 407, 5338,
    456, 455, 7199, 11924, 7151, 7223, 7229, 492, 490, 484, 413, 462, 468, 7205, 7157, 7248, 493,
    517,
]
# fmt: on
_EYE_CORNERS = [INNER_LANDMARKS.index(corner) for corner in (RIGHT_EYE_CORNER, LEFT_EYE_CORNER)]
_SKULL_CENTRE = (0.0, -0.2, -0.8)  # from between the outer eye corners, in their distance
# Seen from that centre, the face reaches this far to each side, and up and down.
_FACE_ANGLES = (math.radians(80), math.radians(66))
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

    @classmethod
    def of(cls, body: Body, motion: Motion) -> "Head":
        vertices = body.rest_vertices(motion)
        landmarks = getattr(body, "face_landmarks", lambda v: v[_ANNY_LANDMARKS])(vertices)
        right, left = landmarks[_EYE_CORNERS]
        unit = torch.dist(right, left)
        centre = (right + left) / 2 + unit * torch.tensor(_SKULL_CENTRE)
        weights = body.skin_weights[:, JOINT["head"]]
        return cls((vertices - centre) / unit, (landmarks - centre) / unit, weights)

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
        return inside * smoothstep((self.weights - 0.5) / 0.3)
