"""What the pipeline needs from a way of steering."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar

from remove_diffusers.errors import InputError
from remove_diffusers.guides import Guide
from remove_diffusers.steering.stock_pass import Pass


class Steering(ABC):
    """States which guides a model takes and how they are encoded, and feeds them to it.

    Where a method takes `new_camera`, it says whether the camera differs from the source's.
    """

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

    @property
    def has_one_input(self) -> bool:
        """Whether it takes pose or depth, and not both."""
        return False

    def default_slots(self, new_camera: bool) -> list[str]:
        return list(self.guides)

    def guides_for(self, slots: Sequence[str], new_camera: bool) -> dict[str, Guide]:
        """All that has to be drawn for these slots, by name."""
        return {slot: self.guides[slot] for slot in slots}

    def missing_slot(self, name: str, slot: str) -> str:
        """Why the argument `name` is refused."""
        takes = (" or " if self.has_one_input else " and ").join(self.guides)
        return f"{name} needs the {slot} slot; these weights take only {takes}"

    def check_call(self, arguments: Mapping[str, Any], steps: int) -> None:
        """Raise for arguments of `ReMoVePipeline.__call__` that it cannot follow."""
        if arguments["strength"] is not None:
            raise InputError("strength is for a pass with no control weights; use a slot's own")

    @abstractmethod
    def steer(self, run: Pass) -> AbstractContextManager[None]:
        """Guide `run` inside the block, and leave the models as they were after it."""
