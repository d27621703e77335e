"""What every guide does."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import chain
from typing import Any, ClassVar

from torch import Tensor

from remove_diffusers.guides.view import View


class Guide(ABC):
    """One kind of guide video, in one encoding."""

    needs_background: ClassVar[bool] = False  # if no guide does, no depth model is loaded
    needs_outlines: ClassVar[bool] = False  # it draws clothes, also with no background
    needs_background_to_move: ClassVar[bool] = False  # only from another camera
    precise: ClassVar[bool] = False  # its levels are data, so its file is almost lossless

    @abstractmethod
    def draw(self, view: View) -> Iterator[Tensor]:
        """uint8 frames (t, H, W, 3), or grey (t, H, W), for each of one shot's `view.chunks`."""

    def describe(self, view: View) -> dict[str, Any]:
        """Entries for report.json, on one shot."""
        return {}

    def chunks(self, view: View) -> Iterator[Tensor]:
        """What `draw` yields, for a view of any number of shots."""
        return view.assembled(self.draw)

    def frames(self, view: View) -> Tensor:
        """The whole video, uint8 (T, H, W, 3)."""
        chunks = (
            x if x.ndim == 4 else x[..., None].expand(-1, -1, -1, 3) for x in self.chunks(view)
        )
        return gathered(chunks, len(view))


def gathered(chunks: Iterator[Tensor], length: int) -> Tensor:
    """`torch.cat` of chunks with `length` frames in all, which never holds them twice."""
    first = next(chunks)
    whole, start = first.new_empty(length, *first.shape[1:]), 0
    for chunk in chain([first], chunks):
        whole[start : start + len(chunk)] = chunk
        start += len(chunk)
    return whole
