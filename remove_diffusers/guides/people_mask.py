"""The mask of the people as they are drawn, with clothes and hair."""

from collections.abc import Iterator
from dataclasses import dataclass

from torch import Tensor

from remove_diffusers.guides.guide import Guide
from remove_diffusers.guides.view import View


@dataclass(frozen=True)
class PeopleMaskGuide(Guide):
    needs_background = precise = True  # furniture hides what is behind it

    def draw(self, view: View) -> Iterator[Tensor]:
        return (view.clothed(frames).mask.byte().mul_(255) for frames in view.chunks)
