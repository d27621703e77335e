"""The mask of the people as they are drawn, with clothes and hair."""

from collections.abc import Iterator
from dataclasses import dataclass

from torch import Tensor

from remove_diffusers.guides.guide import Guide
from remove_diffusers.guides.view import View


@dataclass(frozen=True)
class PeopleMaskGuide(Guide):
    """Furniture hides people only if the scene was recovered with its background."""

    needs_outlines = precise = True

    def draw(self, view: View) -> Iterator[Tensor]:
        return (view.people(frames).byte().mul_(255) for frames in view.chunks)
