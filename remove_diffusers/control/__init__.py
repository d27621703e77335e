"""The weights that steer a base model: projections of the guide videos, and a LoRA."""

from remove_diffusers.control.lora import ControlLora
from remove_diffusers.control.model import SLOTS, MeshDepthControlModel

__all__ = ["SLOTS", "ControlLora", "MeshDepthControlModel"]
