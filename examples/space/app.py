"""The app as a Hugging Face Space, on ZeroGPU, a GPU or a CPU. README.md lists its variables."""

import os
from pathlib import Path

import spaces  # before torch, which it patches on ZeroGPU
from huggingface_hub import snapshot_download

from remove_diffusers.app import Studio, serve
from remove_diffusers.background import DepthModel
from remove_diffusers.pipeline import load_pipeline

pipe = None
if model := os.environ.get("MODEL"):
    pipe = load_pipeline(model, os.environ.get("ADAPTER"))
    if os.environ.get(
        "SPACES_ZERO_GPU"
    ):  # it lends a GPU only during jobs, and moves models itself
        pipe.to("cuda").vae.enable_tiling()
    else:
        pipe.fit_to_device()

studio = Studio(
    pipe,
    depth_model=os.environ.get("DEPTH_MODEL"),
    settings={"num_inference_steps": int(steps)} if (steps := os.environ.get("STEPS")) else None,
    on_gpu=spaces.GPU(duration=int(os.environ.get("GPU_SECONDS", 600 if pipe else 90))),
)
if not Path(depth_model := DepthModel(studio.pipe.depth_model).name).is_dir():
    snapshot_download(depth_model)  # now, so that no visitor's GPU time goes on it
serve(studio, host=os.environ.get("GRADIO_SERVER_NAME", "127.0.0.1"))
