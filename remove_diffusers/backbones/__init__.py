"""All that differs between base models, one file each."""

from collections.abc import Mapping
from typing import Any

from remove_diffusers.backbones.base import Backbone, as_frames, as_pixels, stretched
from remove_diffusers.backbones.cogvideox import CogVideoXBackbone
from remove_diffusers.backbones.vace import VaceBackbone
from remove_diffusers.backbones.wan import WanBackbone
from remove_diffusers.backbones.wan_i2v import WanI2VBackbone
from remove_diffusers.errors import InputError
from remove_diffusers.files import PathLike

__all__ = [
    "BACKBONES",
    "Backbone",
    "CogVideoXBackbone",
    "VaceBackbone",
    "WanBackbone",
    "WanI2VBackbone",
    "as_frames",
    "as_pixels",
    "backbone_of",
    "load_backbone",
    "stretched",
]

BACKBONES: dict[str, type[Backbone]] = {
    kind.name: kind for kind in (WanBackbone, WanI2VBackbone, VaceBackbone, CogVideoXBackbone)
}


def backbone_of(vae: Any, transformer: Any) -> Backbone:
    """The backbone of loaded models."""
    model = getattr(transformer, "_orig_mod", transformer)
    return _backbone(type(model).__name__, vae.config, transformer.config)


def load_backbone(repo: PathLike) -> Backbone:
    """The backbone of a folder or Hub repo, from its configs alone."""
    config = _read_config(repo, "transformer")
    return _backbone(config["_class_name"], _read_config(repo, "vae"), config)


def _read_config(repo: PathLike, component: str) -> Mapping[str, Any]:
    try:
        return WanBackbone.transformer_class.load_config(repo, subfolder=component)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{repo} is not a folder or a reachable Hub repo with a diffusers {component}"
        ) from error


def _backbone(class_name: str, vae: Mapping[str, Any], transformer: Mapping[str, Any]) -> Backbone:
    for kind in BACKBONES.values():
        if kind.transformer_class.__name__ == class_name and kind.describes(vae, transformer):
            return kind(vae, transformer)
    titles = ", ".join(kind.title for kind in BACKBONES.values())
    raise InputError(f"ReMoVe runs on {titles}, and not on this {class_name}")
