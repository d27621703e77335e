"""Steering by a trained adapter: offsets for the video's tokens, and a LoRA."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from copy import copy
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, ClassVar

from diffusers.loaders.lora_base import LORA_WEIGHT_NAME_SAFE
from diffusers.utils import SAFETENSORS_WEIGHTS_NAME
from diffusers.utils.torch_utils import get_module_execution_device
from torch import Tensor

from remove_diffusers import progress
from remove_diffusers.backbones import BACKBONES, Backbone
from remove_diffusers.control import SLOTS, ControlLora, MeshDepthControlModel
from remove_diffusers.errors import InputError
from remove_diffusers.files import PathLike
from remove_diffusers.guides import GUIDES, Guide
from remove_diffusers.hub.cards import model_card
from remove_diffusers.hub.repos import staged
from remove_diffusers.steering.steering import Steering
from remove_diffusers.steering.stock_pass import Pass

ADAPTER_FILES = ["config.json", SAFETENSORS_WEIGHTS_NAME, LORA_WEIGHT_NAME_SAFE]


@dataclass(eq=False)
class ControlAdapter(Steering):
    """An adapter folder holds the model and the LoRA. A ReMoVe repo holds all, as `control_*`."""

    model: MeshDepthControlModel
    lora: ControlLora | None = None
    transformer: Any = None
    scheduler: Any = None
    source_repo: ClassVar[str | None] = None  # the public weights that it descends from

    def __post_init__(self) -> None:
        # Tools that rewrite safetensors drop their metadata, and with it the LoRA's alpha.
        if self.lora and not self.lora.settings:
            self.lora = replace(self.lora, settings=dict(self.model.config.lora_config or {}))

    @property
    def guides(self) -> dict[str, Guide]:
        guides = GUIDES["fun"] | {"depth": self.model.depth_guide}
        return {slot: guides[slot] for slot in SLOTS if slot in self.model.config.trained_slots}

    @property
    def trained_frames(self) -> int | None:
        return self.model.config.trained_frames

    @staticmethod
    def extra_latents(backbone: Backbone, vae: Any, images: Tensor, frames: int) -> dict[str, Any]:
        """The control model's inputs besides the guides, for uint8 first frames (B, H, W, 3)."""
        return {}

    def completed_by(self, loaded: "ControlAdapter | None") -> "ControlAdapter":
        """With the transformer of the weights that it was trained from, if those are `loaded`."""
        if self.transformer is None and type(loaded) is type(self):
            return replace(self, transformer=loaded.transformer, scheduler=loaded.scheduler)
        return self

    def attach(
        self, backbone: Backbone, transformer: Any, offsets: Callable[[], Tensor]
    ) -> AbstractContextManager:
        return backbone.attach(transformer, offsets)

    @contextmanager
    def steer(self, run: Pass) -> Iterator[None]:
        backbone, vae, transformer = run.backbone, run.stock.vae, run.stock.transformer
        inputs = run.inputs
        guides = progress.track(inputs.guides.items(), "Encoding the guides", len(inputs.guides))
        latents = {slot: backbone.encode_video(vae, frames) for slot, frames in guides}
        extras = self.extra_latents(backbone, vae, inputs.images, run.arguments["num_frames"])
        device, step = get_module_execution_device(self.model), 0
        latents, extras = ({k: v.to(device) for k, v in x.items()} for x in (latents, extras))

        @lru_cache(maxsize=1)  # The strengths change only where a guide's range starts or ends.
        def offsets(*strengths: tuple[str, float]) -> Tensor:
            return self.model(latents, dict(strengths), **extras)

        def advance(done: int, latents: Tensor) -> Tensor:
            nonlocal step
            step = done + 1
            return latents

        run.after_step.append(advance)
        run.keep_known()
        with (
            self.lora.applied(transformer) if self.lora else nullcontext(),
            self.attach(backbone, transformer, lambda: offsets(*run.strengths[step].items())),
        ):
            yield

    def save_pretrained(self, folder: PathLike, training: str = "") -> None:
        """Write an adapter folder with its card. `training` is Markdown on how it was trained."""
        model = copy(self.model)
        model.register_to_config(lora_config=self.lora.settings if self.lora else None)
        with staged(folder, last="config.json", owned=[LORA_WEIGHT_NAME_SAFE]) as scratch:
            model.save_pretrained(scratch)
            if self.lora:
                self.lora.save_pretrained(scratch, LORA_WEIGHT_NAME_SAFE)
            card = model_card(model.config, "adapter", None, training, self.source_repo)
            card.save(scratch / "README.md")

    def check(self, backbone: Backbone, transformer: Any) -> None:
        """Raise unless the adapter is whole and made for this base."""
        config = self.model.config
        backbone.check_takes_adapters()
        for key, ours in backbone.control_shape.items():
            theirs = list(config[key]) if key == "patch_size" else config[key]
            if theirs != ours:
                family = getattr(BACKBONES.get(config.backbone), "title", config.backbone)
                raise InputError(
                    f"this adapter is for {config.base_model} ({family}, {key} {theirs}), "
                    f"but the pipeline holds {backbone.title} with {key} {ours}"
                )
        if config.lora_config and self.lora is None:
            raise InputError(f"this adapter lacks the {LORA_WEIGHT_NAME_SAFE} it was trained with")
        if self.lora:
            guided = self.transformer or transformer
            self.lora.layers(getattr(guided, "_orig_mod", guided))
