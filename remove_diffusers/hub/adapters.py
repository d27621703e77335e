"""`ControlAdapter`: everything that turns a stock pipeline into a guided one."""

from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Self

from diffusers import FlowMatchEulerDiscreteScheduler, WanTransformer3DModel
from diffusers.loaders.lora_base import LORA_WEIGHT_NAME_SAFE
from diffusers.utils import SAFETENSORS_WEIGHTS_NAME

from remove_diffusers.backbones import BACKBONES, Backbone
from remove_diffusers.control import ControlLora, MeshDepthControlModel
from remove_diffusers.errors import InputError
from remove_diffusers.files import PathLike
from remove_diffusers.hub.cards import model_card
from remove_diffusers.hub.repos import local_folder, read_index, staged

_FILES = ["config.json", SAFETENSORS_WEIGHTS_NAME, LORA_WEIGHT_NAME_SAFE]


@dataclass(eq=False)
class ControlAdapter:
    """A control model, its LoRA and, for Fun-Control, that checkpoint's transformer and scheduler.

    An adapter folder holds the first two. A pipeline repo may hold all four, as `control_*`.
    """

    model: MeshDepthControlModel
    lora: ControlLora | None = None
    transformer: Any = None
    scheduler: Any = None

    def __post_init__(self) -> None:
        # Tools that rewrite safetensors drop their metadata, and with it the LoRA's alpha.
        if self.lora and not self.lora.settings:
            self.lora = replace(self.lora, settings=dict(self.model.config.lora_config or {}))

    @classmethod
    def from_pretrained(cls, source: PathLike, dtype: Any = None, **hub_options: Any) -> Self:
        """Load an adapter folder, or only the control parts of a pipeline repo. Runs no repo code.

        `dtype` is for a transformer. `hub_options` are `revision`, `token`, `cache_dir` and so on.
        """
        patterns = [*_FILES, "model_index.json", "control_*/*"]
        root = local_folder(source, allow_patterns=patterns, **hub_options)
        # A repo's index says which parts belong to it; an upload leaves older ones lying there.
        parts = read_index(str(root)) if (root / "model_index.json").exists() else {}
        model = root / "control_model" if parts else root
        found = (model / "config.json").is_file()
        config = MeshDepthControlModel.load_config(model) if found else {}
        if config.get("_class_name") != MeshDepthControlModel.__name__:
            raise InputError(
                f"{source} holds no ReMoVe control adapter; a Wan2.2-Fun checkpoint needs "
                "conversion_scripts/convert_wan_fun_control.py first"
            )
        adapter = cls(MeshDepthControlModel.from_pretrained(model))
        if "control_lora" in parts:
            adapter = cls(adapter.model, ControlLora.from_pretrained(root / "control_lora"))
        elif not parts and (root / LORA_WEIGHT_NAME_SAFE).exists():
            adapter = cls(adapter.model, ControlLora.from_pretrained(root, LORA_WEIGHT_NAME_SAFE))
        if "control_transformer" in parts:
            adapter.transformer = WanTransformer3DModel.from_pretrained(
                root / "control_transformer", dtype=dtype, use_safetensors=True
            )
            adapter.scheduler = FlowMatchEulerDiscreteScheduler.from_pretrained(
                root / "control_scheduler"
            )
        return adapter

    def save_pretrained(self, folder: PathLike, training: str = "") -> None:
        """Write an adapter folder with its card. `training` is Markdown on how it was trained."""
        model = copy(self.model)
        model.register_to_config(lora_config=self.lora.settings if self.lora else None)
        with staged(folder, last="config.json", owned=[LORA_WEIGHT_NAME_SAFE]) as scratch:
            model.save_pretrained(scratch)
            if self.lora:
                self.lora.save_pretrained(scratch, LORA_WEIGHT_NAME_SAFE)
            model_card(model.config, "adapter", training=training).save(scratch / "README.md")

    def check(self, backbone: Backbone, transformer: Any) -> None:
        """Raise unless the adapter is whole and made for this base."""
        config = self.model.config
        for key, ours in backbone.control_shape.items():
            theirs = list(config[key]) if key == "patch_size" else config[key]
            if theirs != ours:
                family = getattr(BACKBONES.get(config.backbone), "title", config.backbone)
                raise InputError(
                    f"this adapter is for {config.base_model} ({family}, {key} {theirs}), "
                    f"but the pipeline holds {backbone.title} with {key} {ours}"
                )
        if config.fun_control and (self.transformer is None or self.scheduler is None):
            raise InputError(
                "this adapter needs the Wan2.2-Fun-5B-Control transformer; load it onto the repo "
                "that conversion_scripts/convert_wan_fun_control.py writes"
            )
        if config.lora_config and self.lora is None:
            raise InputError(f"this adapter lacks the {LORA_WEIGHT_NAME_SAFE} it was trained with")
        if self.lora:
            guided = self.transformer or transformer
            self.lora.layers(getattr(guided, "_orig_mod", guided))
