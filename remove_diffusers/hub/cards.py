"""Model cards for adapters and full repos, all from card_template.md."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from huggingface_hub import ModelCard, ModelCardData

from remove_diffusers.backbones import BACKBONES

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


def model_card(
    control: Mapping[str, Any],
    kind: Literal["adapter", "pipeline"],
    repo_id: str | None = None,
    training: str = "",
    source_repo: str | None = None,
) -> ModelCard:
    """The card for a control model's config.

    `training` is Markdown on how it was trained, and `source_repo` the public weights it came from.
    """
    backbone = BACKBONES[control["backbone"]]
    # A base that is a local folder has no place in the Hub's metadata, nor its path in a card.
    base = control["base_model"]
    on_hub = _HUB_ID.fullmatch(base) and not Path(base).exists()
    parents = [base] * bool(on_hub) + ([source_repo] if source_repo else [])
    custom_license = backbone.license == "other"
    metadata = ModelCardData(
        library_name="diffusers",
        pipeline_tag="image-to-video",
        base_model=parents or None,
        tags=[
            "remove-diffusers",
            "human-motion",
            *(f"{s}-control" for s in control["trained_slots"]),
        ],
        license=backbone.license,
        license_name=backbone.name if custom_license else None,
        license_link=backbone.license_link if custom_license else None,
    )
    return ModelCard.from_template(
        metadata,
        template_path=str(Path(__file__).with_name("card_template.md")),
        kind=kind,
        backbone=backbone,
        control=control,
        base=base if on_hub else "path/to/base",
        repo=repo_id or f"path/to/{kind}",
        source_repo=source_repo,
        training=training,
    )
