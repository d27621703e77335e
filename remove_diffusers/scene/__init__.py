"""Step 4: the scene without its people, its depth from any camera, and fusion with the body."""

from remove_diffusers.scene.background import Background, fuse
from remove_diffusers.scene.depth_model import DEFAULT_DEPTH_MODEL, DepthEstimator, DepthModel
from remove_diffusers.scene.holes import fill_holes
from remove_diffusers.scene.median import masked_median
from remove_diffusers.scene.plate import Plate
from remove_diffusers.scene.recovery import PeopleMasks, estimate_background, known_background

__all__ = [
    "DEFAULT_DEPTH_MODEL",
    "Background",
    "DepthEstimator",
    "DepthModel",
    "PeopleMasks",
    "Plate",
    "estimate_background",
    "fill_holes",
    "fuse",
    "known_background",
    "masked_median",
]
