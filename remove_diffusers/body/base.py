"""What the renderer needs of a body."""

from typing import Protocol

from torch import Tensor


class Poses(Protocol):
    """The fields of a `Motion` that pose a body."""

    @property
    def rotations(self) -> Tensor: ...
    @property
    def root(self) -> Tensor: ...
    @property
    def offsets(self) -> Tensor: ...
    @property
    def shape(self) -> Tensor: ...
    @property
    def head_scale(self) -> float: ...
    @property
    def posed(self) -> tuple[Tensor, Tensor]: ...


class Body(Protocol):
    faces: Tensor  # (F, 3) vertex indices, anticlockwise from outside
    skin_weights: Tensor  # (V, 52)
    face_uvs: Tensor | None  # (F, 3, 2), v up, NaN off the head; with none the face is unwrapped

    def vertices(self, motion: Poses) -> Tensor:
        """World positions (T, V, 3)."""

    def rest_vertices(self, motion: Poses) -> Tensor:
        """This motion's body in the T-pose, (V, 3)."""

    def face_landmarks(self, vertices: Tensor) -> Tensor:
        """iBUG's inner 51 landmarks (51, 3) on vertices (V, 3)."""
