"""Model repos and their cards, on disk and on the Hub."""

from remove_diffusers.hub.cards import model_card

__all__ = ["model_card"]
