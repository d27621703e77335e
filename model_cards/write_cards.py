"""Write this folder's cards from the template: python model_cards/write_cards.py

They show what conversion, training and `save_pretrained` put in a README.md.
"""

from pathlib import Path

import torch

from remove_diffusers.backbones import BACKBONES
from remove_diffusers.control import MeshDepthControlModel
from remove_diffusers.hub import model_card
from remove_diffusers.steering import FunControl


def cards() -> dict[str, str]:
    """Each card's text by its file's name."""
    with torch.device("meta"):
        converted = MeshDepthControlModel(trained_slots=["depth"], fun_control=True, clothed=True)
        card = model_card(converted.config, "pipeline", source_repo=FunControl.source_repo)
        texts = {"wan-fun-control-pipeline.md": str(card)}
        for name, backbone in BACKBONES.items():
            if not backbone.takes_adapters:
                continue
            config = MeshDepthControlModel(name, backbone.repo).config
            for kind in ("pipeline", "adapter"):
                texts[f"{name}-{kind}.md"] = str(model_card(config, kind))
    return texts


if __name__ == "__main__":
    for name, text in cards().items():
        Path(__file__).with_name(name).write_text(text, encoding="utf-8")
