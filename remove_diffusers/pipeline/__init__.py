"""The five steps as one diffusers pipeline."""

from remove_diffusers.pipeline.loading import load_pipeline
from remove_diffusers.pipeline.output import ReMoVeOutput
from remove_diffusers.pipeline.pipeline_remove import ReMoVePipeline

__all__ = ["ReMoVeOutput", "ReMoVePipeline", "load_pipeline"]
