"""The ways in which guides steer a model's second pass, one file each."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from diffusers.loaders.lora_base import LORA_WEIGHT_NAME_SAFE

from remove_diffusers.backbones import Backbone, VaceBackbone
from remove_diffusers.control import ControlLora, MeshDepthControlModel
from remove_diffusers.errors import InputError
from remove_diffusers.files import PathLike
from remove_diffusers.hub.repos import local_folder, read_index
from remove_diffusers.steering.adapter import ADAPTER_FILES, ControlAdapter
from remove_diffusers.steering.fun_control import FunControl
from remove_diffusers.steering.reposed import Reposed
from remove_diffusers.steering.steering import Steering
from remove_diffusers.steering.stock_pass import Pass, PassInputs
from remove_diffusers.steering.vace import Vace

__all__ = [
    "ControlAdapter",
    "FunControl",
    "Pass",
    "PassInputs",
    "Steering",
    "adapter_class",
    "load_adapter",
    "stock_steering",
]


def stock_steering(backbone: Backbone) -> Steering:
    """How a base is guided when no adapter is loaded."""
    return Vace() if isinstance(backbone, VaceBackbone) else Reposed()


def adapter_class(config: Mapping[str, Any]) -> type[ControlAdapter]:
    """The kind of adapter that a control model with this config belongs to."""
    return FunControl if config.get("fun_control") else ControlAdapter


def load_adapter(source: PathLike, dtype: Any = None, **hub_options: Any) -> ControlAdapter:
    """Load an adapter, the control parts of a ReMoVe repo, or Fun-Control's own repo.

    No code in the repo is run. A transformer gets `dtype`, or else keeps that of its files.
    """
    root = local_folder(source, allow_patterns=["config.json", "model_index.json"], **hub_options)
    # An upload leaves older parts in a repo, so only those in its index count.
    parts = read_index(str(root)) if (root / "model_index.json").exists() else {}
    if not parts and FunControl.is_checkpoint(root):
        return FunControl.from_checkpoint(source, dtype, **hub_options)
    root = local_folder(source, allow_patterns=[*ADAPTER_FILES, "control_*/*"], **hub_options)
    folder: Path = root / "control_model" if parts else root
    config = MeshDepthControlModel.load_config(folder) if (folder / "config.json").is_file() else {}
    if config.get("_class_name") != MeshDepthControlModel.__name__:
        raise InputError(f"{source} holds neither a ReMoVe adapter nor {FunControl.source_repo}")
    lora = None
    if "control_lora" in parts:
        lora = ControlLora.from_pretrained(root / "control_lora")
    elif not parts and (root / LORA_WEIGHT_NAME_SAFE).exists():
        lora = ControlLora.from_pretrained(root, LORA_WEIGHT_NAME_SAFE)
    own = FunControl.saved_models(root, dtype) if "control_transformer" in parts else ()
    return adapter_class(config)(MeshDepthControlModel.from_pretrained(folder), lora, *own)
