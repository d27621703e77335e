"""Step 4: the scene without its people, its depth from any camera, and fusion with the body."""

from remove_diffusers.background.background import Background, fuse
from remove_diffusers.background.depth_model import DEFAULT_DEPTH_MODEL, DepthEstimator, DepthModel
from remove_diffusers.background.estimation import (
    PeopleMasks,
    estimate_background,
    known_background,
    make_plates,
)
from remove_diffusers.background.holes import fill_holes
from remove_diffusers.background.plate import Plate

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
    "make_plates",
]
