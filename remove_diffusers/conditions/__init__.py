"""Steps 2 to 4 joined: from a video to its mesh and depth videos, for inference and training."""

from remove_diffusers.conditions.builder import ConditionBuilder, build_conditions
from remove_diffusers.conditions.clip import RecoveredClip
from remove_diffusers.conditions.encoding import DepthEncoding
from remove_diffusers.conditions.preview import write_preview
from remove_diffusers.conditions.result import Conditions
from remove_diffusers.conditions.writing import OUTPUT_NAMES, write_conditions

__all__ = [
    "OUTPUT_NAMES",
    "ConditionBuilder",
    "Conditions",
    "DepthEncoding",
    "RecoveredClip",
    "build_conditions",
    "write_conditions",
    "write_preview",
]
