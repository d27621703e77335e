"""What is trained: the control model and a LoRA, around a frozen transformer."""

from collections.abc import Callable
from typing import Any, Self, TypeVar

import torch
from diffusers.training_utils import cast_training_params
from peft import LoraConfig, set_peft_model_state_dict
from torch import Tensor, nn
from torch.distributed.tensor import DTensor

from remove_diffusers.backbones import Backbone
from remove_diffusers.control import ControlLora, MeshDepthControlModel
from remove_diffusers.errors import InputError
from remove_diffusers.hub import ControlAdapter
from remove_diffusers.training.components import load_component
from remove_diffusers.training.config import TrainingConfig
from remove_diffusers.training.dataset import TrainingSet

Result = TypeVar("Result")


class GuidedTransformer(nn.Module):
    """One module, so that DDP and FSDP see every trained weight. Its forward pass is the loss."""

    def __init__(
        self, backbone: Backbone, transformer: Any, scheduler: Any, control: MeshDepthControlModel
    ) -> None:
        super().__init__()
        self.backbone, self.transformer, self.scheduler = backbone, transformer, scheduler
        self.control = control
        self.mixed = transformer.dtype == torch.bfloat16  # the trained weights stay in float32
        self._no_split_modules = [backbone.block_name]  # what FSDP shards by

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
            transformer._repeated_blocks = [backbone.block_name]
            transformer.compile_repeated_blocks()

        control = start.model.requires_grad_(True)
        for slot, projection in control.slots.items():
            projection.requires_grad_(slot in config.slots)
        longest = max(clip.frames for clip in data.clips)
        control.register_to_config(trained_slots=config.slots, trained_frames=longest)
        scheduler = start.scheduler or load_component(config.model, "scheduler")
        model = cls(backbone, transformer, scheduler, control)
        cast_training_params(model, torch.float32)
        return model

    def forward(self, batch: dict[str, Tensor]) -> Tensor:
        slots = self.control.config.trained_slots
        guides = {slot: batch[slot] for slot in slots}
        kept = {slot: batch[f"{slot}_kept"] for slot in slots}
        with (
            torch.autocast(batch["noise"].device.type, torch.bfloat16, enabled=self.mixed),
            self.backbone.attach(self.transformer, self.control(guides, kept, batch.get("start"))),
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

    def unsharded(self, work: Callable[[], Result]) -> Result:
        """Run `work`, which calls the parts directly. FSDP gathers weights around this method."""
        return work()

    def trained(self) -> dict[str, nn.Parameter]:
        return {name: weight for name, weight in self.named_parameters() if weight.requires_grad}

    def adapter(self) -> ControlAdapter:
        """A copy of the trained parts on the CPU. Every process must call this."""
        # `from_config` would reset the entries that began at their defaults.
        config = {key: value for key, value in self.control.config.items() if key[0] != "_"}
        control = MeshDepthControlModel(**config)
        control.load_state_dict({name: whole(w) for name, w in self.control.named_parameters()})
        lora = {
            name: whole(w) for name, w in self.transformer.named_parameters() if w.requires_grad
        }
        return ControlAdapter(control, ControlLora.from_peft(self.transformer, state_dict=lora))


def whole(tensor: Tensor) -> Tensor:
    """On the CPU, and gathered from all processes if FSDP has sharded it."""
    return (tensor.full_tensor() if isinstance(tensor, DTensor) else tensor).detach().cpu()


def _starting_adapter(
    backbone: Backbone, config: TrainingConfig, data: TrainingSet, dtype: torch.dtype
) -> ControlAdapter:
    if config.start_from is None:
        encoding = vars(data.depth_encoding)
        return ControlAdapter(
            backbone.new_control_model(base_model=config.model, depth_encoding=encoding)
        )
    source = config.model if config.start_from == "model" else config.start_from
    start = ControlAdapter.from_pretrained(source, dtype)
    if start.model.config.fun_control and start.transformer is None:
        fun = ControlAdapter.from_pretrained(config.model, dtype)
        start.transformer, start.scheduler = fun.transformer, fun.scheduler
    lacks_start = start.model.config.fun_control and not data.fun_control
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
