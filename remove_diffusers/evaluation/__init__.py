"""Measuring videos: their motion, their likeness to a reference, and the paper's table."""

from remove_diffusers.evaluation.distribution import FeatureStatistics, frechet_distance
from remove_diffusers.evaluation.frames import psnr, ssim
from remove_diffusers.evaluation.metrics import METRICS
from remove_diffusers.evaluation.results import Evaluation
from remove_diffusers.evaluation.run import OUTPUT_NAMES, Settings, evaluate

__all__ = [
    "METRICS",
    "OUTPUT_NAMES",
    "Evaluation",
    "FeatureStatistics",
    "Settings",
    "evaluate",
    "frechet_distance",
    "psnr",
    "ssim",
]
