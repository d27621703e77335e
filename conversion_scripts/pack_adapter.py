"""Pack a trained adapter with its base into one repo that ReMoVePipeline loads.

    python conversion_scripts/pack_adapter.py --base REPO --adapter runs/mesh --out remove-mesh

The base's files are copied, never loaded, so this needs little memory.
"""

from pathlib import Path
from typing import Annotated

import torch
import typer
from diffusers import FlowMatchEulerDiscreteScheduler as Euler

from remove_diffusers.backbones import load_backbone
from remove_diffusers.cli.console import reporting_errors, summarise
from remove_diffusers.hub import ControlAdapter
from remove_diffusers.hub.packing import packed_repo
from remove_diffusers.hub.repos import read_index


def main(
    base: Annotated[str, typer.Option(help="What it was trained on: a folder or Hub repo.")],
    adapter: Annotated[str, typer.Option(help="The adapter: a folder or Hub repo.")],
    out: Annotated[Path, typer.Option(help="The folder to write. It must be new or empty.")],
) -> None:
    """Write a full repo from a base model and an adapter."""
    backbone = load_backbone(base)
    control = ControlAdapter.from_pretrained(adapter)
    with torch.device("meta"):
        layers = backbone.transformer_class.from_config(backbone.transformer_config)
    if control.model.config.fun_control and "control_scheduler" in read_index(base):
        # The converted repo's second transformer has the same layers as its first.
        control.transformer = layers
        control.scheduler = Euler.from_pretrained(base, subfolder="control_scheduler")
    control.check(backbone, layers)
    with packed_repo(base, control, out):
        pass
    summarise([out])


if __name__ == "__main__":
    with reporting_errors():
        typer.run(main)
