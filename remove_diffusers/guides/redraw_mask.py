"""The redraw mask: the re-posed video's faults and repairs, and the holes of a new view."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from remove_diffusers.guides.guide import Guide
from remove_diffusers.guides.view import View


@dataclass(frozen=True)
class RedrawMaskGuide(Guide):
    needs_background_to_move = needs_outlines = precise = True

    def draw(self, view: View) -> Iterator[Tensor]:
        faults = [fault for fault in view.scene.shot.faults if fault.sure]
        for frames in view.chunks:
            if view.is_as_filmed and not any(f.overlaps(frames.start, frames.stop) for f in faults):
                length = frames.stop - frames.start
                yield torch.zeros(length, *view.camera.size[::-1], dtype=torch.uint8)
            else:
                yield view.reposed_chunk(frames).mask.byte().mul_(255)
