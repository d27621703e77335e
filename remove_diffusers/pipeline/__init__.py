"""The five steps as one diffusers pipeline."""

from remove_diffusers.pipeline.loading import load_pipeline
from remove_diffusers.pipeline.pipeline_remove import ReMoVeOutput, ReMoVePipeline

__all__ = ["ReMoVeOutput", "ReMoVePipeline", "load_pipeline"]
