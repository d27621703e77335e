"""The five steps as one diffusers pipeline."""

from remove_diffusers.pipeline.arguments import Arguments
from remove_diffusers.pipeline.loading import load_pipeline
from remove_diffusers.pipeline.steps import ReMoVeOutput, ReMoVePipeline

__all__ = ["Arguments", "ReMoVeOutput", "ReMoVePipeline", "load_pipeline"]
