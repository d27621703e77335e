"""Steps 2 to 4 joined: from a video to its mesh and depth videos, for inference and training."""

from remove_diffusers.conditions.encoding import DepthEncoding
from remove_diffusers.conditions.result import Conditions

__all__ = ["Conditions", "DepthEncoding"]
