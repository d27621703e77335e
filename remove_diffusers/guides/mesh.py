"""The mesh video: bare bodies in one skin tone each, with faces, on black."""

from collections.abc import Iterator
from dataclasses import dataclass

from torch import Tensor

from remove_diffusers.guides.guide import Guide
from remove_diffusers.guides.view import View


@dataclass(frozen=True)
class MeshGuide(Guide):
    needs_background = True  # furniture hides the parts of a body that are behind it

    def draw(self, view: View) -> Iterator[Tensor]:
        return (view.layers(frames).mesh for frames in view.chunks)
