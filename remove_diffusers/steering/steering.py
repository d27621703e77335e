"""What the pipeline needs from a way of steering."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, ClassVar

from torch import Tensor

from remove_diffusers.backbones import Backbone
from remove_diffusers.guides import Guide


@dataclass(eq=False)
class Pass:
    """One run of a stock pipeline that is about to start. A `Steering` may change it."""

    backbone: Backbone
    stock: Any
    arguments: dict[str, Any]  # for `stock`
    images: Tensor  # (B, H, W, 3) uint8, the first frames
    guides: dict[str, Tensor]  # (B, T, H, W, 3) uint8, by slot
    strengths: list[dict[str, float]]  # for each step, by slot
    # Each is given a step's number and the latents after it, and returns the latents.
    after_step: list[Callable[[int, Tensor], Tensor]] = field(default_factory=list)


class Steering(ABC):
    """States which guides a model takes and how they are encoded, and feeds them to it."""

    defaults: ClassVar[Mapping[str, Any]] = {}  # sampling settings that differ from the base's
    extra_frames: ClassVar[int] = 0  # latent frames that it adds to the transformer's input
    # Weights of its own, which stand in for the base's in the guided pass.
    transformer: Any = None
    scheduler: Any = None
    lora: Any = None

    @property
    @abstractmethod
    def guides(self) -> dict[str, Guide]:
        """By slot, each in the encoding that the weights were trained on."""

    @property
    def trained_frames(self) -> int | None:
        return None

    @abstractmethod
    def steer(self, run: Pass) -> AbstractContextManager[None]:
        """Guide `run` inside the block, and leave the models as they were after it."""
