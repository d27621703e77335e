"""The control LoRA: trained with PEFT, stored as diffusers stores LoRAs, applied for one pass.

It is never injected. The transformer is shared with a stock pipeline, where `unload_lora_weights`,
`fuse_lora`, `disable_lora` or a LoRA scale would silently drop or change an injected adapter, and
`save_pretrained` would write renamed keys. Wrapping the layers for one pass leaves all that alone.
"""

import json
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import torch
from diffusers.loaders.lora_base import LORA_ADAPTER_METADATA_KEY
from diffusers.utils import SAFETENSORS_WEIGHTS_NAME
from diffusers.utils.torch_utils import get_module_execution_device
from peft import LoraConfig, get_peft_model_state_dict
from peft.tuners.tuners_utils import BaseTunerLayer, check_target_module_exists
from peft.utils.other import get_pattern_key
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn.functional import linear

from remove_diffusers.errors import InputError
from remove_diffusers.files import PathLike, atomic_path

_PREFIX = "transformer."
_SETTINGS = (
    "r",
    "lora_alpha",
    "use_rslora",
    "rank_pattern",
    "alpha_pattern",
    "target_modules",
    "exclude_modules",
)


@dataclass(eq=False)
class ControlLora:
    weights: dict[str, Tensor] = field(repr=False)  # transformer.<layer>.lora_A.weight, and lora_B
    settings: dict[str, Any]  # arguments of PEFT's `LoraConfig`

    @classmethod
    def from_peft(cls, transformer: Any) -> Self:
        """A copy of the adapter that is being trained."""
        weights = get_peft_model_state_dict(transformer)
        config = transformer.peft_config["default"].to_dict()
        return cls(
            {_PREFIX + key: value.detach().cpu().clone() for key, value in weights.items()},
            {k: sorted(config[k]) if isinstance(config[k], set) else config[k] for k in _SETTINGS},
        )

    @classmethod
    def from_pretrained(cls, folder: PathLike, name: str = SAFETENSORS_WEIGHTS_NAME) -> Self:
        """The default name is for a pipeline's component: diffusers downloads no other."""
        path = Path(folder, name)
        try:
            with safe_open(path, "pt") as file:
                weights = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
                stored = json.loads((file.metadata() or {}).get(LORA_ADAPTER_METADATA_KEY, "{}"))
        except SafetensorError as error:
            raise InputError(f"{path} is damaged ({error}); download it again") from error
        return cls(weights, {k: stored[_PREFIX + k] for k in _SETTINGS if _PREFIX + k in stored})

    def save_pretrained(self, folder: PathLike, name: str = SAFETENSORS_WEIGHTS_NAME) -> None:
        settings = json.dumps({_PREFIX + key: value for key, value in self.settings.items()})
        with atomic_path(Path(folder, name)) as partial:
            save_file(self.weights, partial, {"format": "pt", LORA_ADAPTER_METADATA_KEY: settings})

    def layers(self, transformer: nn.Module) -> dict[str, nn.Module]:
        """The layers that it adapts, by name. Raises unless its keys are exactly theirs."""
        if not self.settings:
            raise InputError(
                "the control LoRA does not record its alpha and target modules; save it with "
                "transformer_lora_adapter_metadata"
            )
        config = LoraConfig(**self.settings)
        layers: dict[str, Any] = {
            name: layer
            for name, layer in transformer.named_modules()
            if isinstance(layer, nn.Linear | BaseTunerLayer)
            and not {"base_layer", "lora_A", "lora_B"} & set(name.split("."))
            and check_target_module_exists(config, name)
        }
        expected = {_key(name, half) for name in layers for half in "AB"}
        if extra := sorted(self.weights.keys() - expected):
            raise InputError(f"the control LoRA's key {extra[0]} matches no layer of this model")
        if missing := sorted(expected - self.weights.keys()):
            raise InputError(f"the control LoRA lacks {missing[0]}; it is not for this model")
        if not layers:
            raise InputError("the control LoRA is empty and matches no layer of this model")
        for name, layer in layers.items():
            down, up = self.weights[_key(name, "A")], self.weights[_key(name, "B")]
            rank = len(down)
            if (down.shape, up.shape) != ((rank, layer.in_features), (layer.out_features, rank)):
                raise InputError(f"the control LoRA's {name} has another shape than this model's")
        return layers

    @contextmanager
    def applied(self, transformer: Any) -> Iterator[None]:
        """Adapt `transformer` inside the block, on top of any LoRAs of the user's own."""
        config = LoraConfig(**self.settings)
        dtype, home = transformer.dtype, get_module_execution_device(transformer)
        with ExitStack() as undo:
            for name, layer in self.layers(transformer).items():
                device = get_module_execution_device(layer)
                device = home if device.type == "cpu" else device  # offloaded with its block
                down, up = (self.weights[_key(name, half)].to(device, dtype) for half in "AB")
                pattern = get_pattern_key(config.alpha_pattern, name)
                alpha = config.alpha_pattern.get(pattern, config.lora_alpha)
                scale = alpha / (math.sqrt(len(down)) if config.use_rslora else len(down))
                transformer.set_submodule(name, _Adapted(layer, down, up, scale))
                undo.callback(transformer.set_submodule, name, layer)
            yield


def _key(layer: str, half: str) -> str:
    return f"{_PREFIX}{layer}.lora_{half}.weight"


class _Adapted(nn.Module):
    """A layer plus a low-rank update, held in plain tensors which offloading does not move."""

    def __init__(self, layer: nn.Module, down: Tensor, up: Tensor, scale: float) -> None:
        super().__init__()
        self.layer, self.down, self.up, self.scale = layer, down, up, scale

    def forward(self, tokens: Tensor) -> Tensor:
        output = self.layer(tokens)
        update = linear(linear(tokens.to(self.down.dtype), self.down), self.up)
        return torch.add(output, update.to(output.dtype), alpha=self.scale)
