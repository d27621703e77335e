"""Steps 2 to 4 joined: from a video to its guides, for inference and training."""

from remove_diffusers.conditions.builder import ConditionBuilder, build_conditions
from remove_diffusers.conditions.clip import RecoveredClip, write_conditions
from remove_diffusers.conditions.conditions import Conditions, file_names, usual_guides
from remove_diffusers.conditions.outputs import Outputs
from remove_diffusers.guides import DepthEncoding

__all__ = [
    "ConditionBuilder",
    "Conditions",
    "DepthEncoding",
    "Outputs",
    "RecoveredClip",
    "build_conditions",
    "file_names",
    "usual_guides",
    "write_conditions",
]
