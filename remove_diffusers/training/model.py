"""What is trained: the control model and a LoRA, around a frozen transformer."""

from copy import deepcopy
from functools import partial
from typing import Any, Self

import torch
from diffusers.training_utils import cast_training_params
from peft import LoraConfig, set_peft_model_state_dict
from torch import Tensor, nn

from remove_diffusers.backbones import Backbone
from remove_diffusers.control import ControlLora, MeshDepthControlModel
from remove_diffusers.errors import InputError
from remove_diffusers.steering import ControlAdapter, FunControl, adapter_class, load_adapter
from remove_diffusers.training.components import load_component
from remove_diffusers.training.config import TrainingConfig
from remove_diffusers.training.dataset import TrainingSet


class GuidedTransformer(nn.Module):
    """One module, so that DDP sees every trained weight. Its forward pass is the loss."""

    def __init__(
        self, backbone: Backbone, transformer: Any, scheduler: Any, control: MeshDepthControlModel
    ) -> None:
        super().__init__()
        self.backbone, self.transformer, self.scheduler = backbone, transformer, scheduler
        self.control = control
        self.mixed = transformer.dtype == torch.bfloat16  # the trained weights stay in float32

    @classmethod
    def load(cls, backbone: Backbone, config: TrainingConfig, data: TrainingSet) -> Self:
        """The state before step one: a new adapter, or the one of `config.start_from`."""
        dtype = torch.bfloat16 if config.precision == "bf16" else torch.float32
        start = _starting_adapter(backbone, config, data, dtype)
        transformer = start.transformer or load_component(config.model, "transformer", dtype)
        start.check(backbone, transformer)
        _add_lora(transformer.requires_grad_(False), backbone, config, start.lora)
        if config.gradient_checkpointing:
            transformer.enable_gradient_checkpointing()
        if config.compile:
            backbone.compile_blocks(transformer)

        control = start.model.requires_grad_(True)
        if missing := sorted(set(config.slots) - set(data.slots)):
            raise InputError(f"{config.data} has no {missing[0]}; name it in `prepare --slots`")
        control.train_slots(config.slots)
        longest = max(clip.frames for clip in data.clips)
        control.register_to_config(trained_frames=longest, clothed=data.clothed)
        scheduler = start.scheduler or load_component(config.model, "scheduler")
        model = cls(backbone, transformer, scheduler, control)
        cast_training_params(model, torch.float32)
        return model

    def forward(self, batch: dict[str, Tensor]) -> Tensor:
        slots = self.control.config.trained_slots
        guides = {slot: batch[slot] for slot in slots}
        kept = {slot: batch[f"{slot}_kept"] for slot in slots}
        offsets = partial(self.control.__call__, guides, kept, batch.get("start"))
        adapter = adapter_class(self.control.config)(self.control)
        with (
            torch.autocast(batch["noise"].device.type, torch.bfloat16, enabled=self.mixed),
            adapter.attach(self.backbone, self.transformer, offsets),
        ):
            return self.backbone.loss(
                self.transformer,
                self.scheduler,
                batch["video"].float(),
                batch["image"].float(),
                batch["prompt"],
                batch["noise"],
                batch["level"],
            ).mean()

    def trained(self) -> dict[str, nn.Parameter]:
        return {name: weight for name, weight in self.named_parameters() if weight.requires_grad}

    def adapter(self) -> ControlAdapter:
        """A copy of the trained parts on the CPU."""
        control = deepcopy(self.control).cpu()
        return adapter_class(control.config)(control, ControlLora.from_peft(self.transformer))


def _starting_adapter(
    backbone: Backbone, config: TrainingConfig, data: TrainingSet, dtype: torch.dtype
) -> ControlAdapter:
    if config.start_from is None:
        encoding = vars(data.depth_encoding)
        return ControlAdapter(
            backbone.new_control_model(base_model=config.model, depth_encoding=encoding)
        )
    source = config.model if config.start_from == "model" else config.start_from
    start = load_adapter(source, dtype)
    if start.source_repo and start.transformer is None:
        start = start.completed_by(load_adapter(config.model, dtype))
    lacks_start = isinstance(start, FunControl) and not data.fun_control
    if lacks_start or start.model.encoding != data.depth_encoding:
        raise InputError(
            f"{config.data} lacks the inputs that {source} takes; run `prepare` with "
            "the repo that holds those weights as --model"
        )
    return start


def _add_lora(
    transformer: Any, backbone: Backbone, config: TrainingConfig, start: ControlLora | None
) -> None:
    targets = config.lora_targets or list(backbone.lora_targets)
    layers = [
        f".{name}" for name, each in transformer.named_modules() if isinstance(each, nn.Linear)
    ]
    for target in targets:
        if not any(name.endswith(f".{target}") for name in layers):
            raise InputError(f"lora_targets has {target}, which matches no layer of this model")
    torch.manual_seed(config.seed)
    transformer.add_adapter(
        LoraConfig(r=config.lora_rank, lora_alpha=config.lora_alpha, target_modules=targets)
    )
    if start is None:
        return
    cast_training_params(transformer, torch.float32)
    if ControlLora.from_peft(transformer).settings != start.settings:
        raise InputError(
            f"the LoRA of {config.start_from} has rank {start.settings['r']}, alpha "
            f"{start.settings['lora_alpha']} and targets {start.settings['target_modules']}; "
            "give the recipe the same"
        )
    weights = {key.removeprefix("transformer."): value for key, value in start.weights.items()}
    set_peft_model_state_dict(transformer, weights)
