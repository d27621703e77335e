"""One small call that most pipeline tests vary."""

import torch
from PIL import Image
from safetensors.torch import load_file
from tiny_models import FUN_CONTROL

from remove_diffusers.backbones import WanBackbone

CASE = load_file(FUN_CONTROL / "case.safetensors")
IMAGE = Image.fromarray(CASE["image"].numpy())
GUIDES = {"depth_video": CASE["depth_video"], "mesh_video": CASE["depth_video"].flip(0, 2)}


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def settings(**changes):
    """Arguments that a stock pipeline takes too."""
    usual = {"image": IMAGE, "prompt": "a person walks", "width": 96, "height": 64, "num_frames": 9}
    usual |= {"num_inference_steps": 2, "generator": seeded(), "output_type": "latent"}
    return usual | changes


def guided(pipe, **changes):
    return pipe(**settings(**GUIDES | changes)).frames


def plain(stock, **changes):
    """The stock pipeline's frames, at the full-quality settings that ReMoVe defaults to."""
    makers = {"negative_prompt": WanBackbone.negative_prompt}
    if "CogVideoX" in type(stock).__name__:
        makers = {"use_dynamic_cfg": True}
    return stock(**settings(**makers | changes)).frames


def distance(first, second):
    return float((torch.as_tensor(first).cpu() - torch.as_tensor(second).cpu()).abs().max())
