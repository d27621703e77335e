"""The app as a Hugging Face Space, on ZeroGPU, a GPU or a CPU. README.md lists its variables."""

import os
from pathlib import Path

import spaces  # before torch, which it patches on ZeroGPU
from huggingface_hub import snapshot_download

from remove_diffusers.app import Studio, serve
from remove_diffusers.background import DepthModel
from remove_diffusers.pipeline import load_pipeline

# ZeroGPU's daily quota is 120 s without an account, and it refuses a job that asks for more.
ZERO_GPU_SECONDS = 60
ZERO_GPU_SETTINGS = {"width": 640, "height": 352, "num_frames": 49, "num_inference_steps": 30}

pipe, settings = None, {}
if model := os.environ.get("MODEL"):
    # ZeroGPU lends a card only during jobs, and moves the models to it itself.
    zero_gpu = os.environ.get("SPACES_ZERO_GPU")
    placement = {"device": "cuda", "memory": 48 * 2**30} if zero_gpu else {}
    pipe = load_pipeline(model, os.environ.get("ADAPTER"), **placement)
    settings |= ZERO_GPU_SETTINGS if zero_gpu else {}
if steps := os.environ.get("STEPS"):
    settings["num_inference_steps"] = int(steps)

studio = Studio(
    pipe,
    depth_model=os.environ.get("DEPTH_MODEL"),
    settings=settings,
    on_gpu=spaces.GPU(duration=int(os.environ.get("GPU_SECONDS", ZERO_GPU_SECONDS))),
)
if not Path(depth_model := DepthModel(studio.pipe.depth_model).name).is_dir():
    snapshot_download(depth_model)  # now, so that no visitor's GPU time goes on it
serve(studio, host=os.environ.get("GRADIO_SERVER_NAME", "127.0.0.1"))
