"""The re-posed video: the footage's own pixels, on the repaired or given motion."""

from collections.abc import Iterator
from dataclasses import dataclass

from torch import Tensor

from remove_diffusers.guides.guide import Guide
from remove_diffusers.guides.view import View


@dataclass(frozen=True)
class ReposedGuide(Guide):
    """From the video's own camera and with its own motion, only the faults change."""

    needs_background_to_move = needs_outlines = True

    def draw(self, view: View) -> Iterator[Tensor]:
        return (view.reposed_chunk(frames).frames for frames in view.chunks)
