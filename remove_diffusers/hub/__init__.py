"""Adapter folders, pipeline repos and their model cards, on disk and on the Hub."""

from remove_diffusers.hub.adapters import ControlAdapter
from remove_diffusers.hub.cards import model_card

__all__ = ["ControlAdapter", "model_card"]
