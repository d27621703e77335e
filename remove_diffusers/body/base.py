"""What the renderer needs of a body."""

from typing import TYPE_CHECKING, Protocol

from torch import Tensor

if TYPE_CHECKING:
    from remove_diffusers.motion import Motion


class Body(Protocol):
    faces: Tensor  # (F, 3) vertex indices, anticlockwise from outside
    skin_weights: Tensor  # (V, 52)

    def vertices(self, motion: "Motion") -> Tensor:
        """World positions (T, V, 3)."""

    def rest_vertices(self, motion: "Motion") -> Tensor:
        """This motion's body in the T-pose, (V, 3)."""
