"""Where the pipeline's models run: memory plans, offloading, compiling and several GPUs."""

from typing import Any, Literal

import torch
from accelerate import cpu_offload, cpu_offload_with_hook
from accelerate.hooks import CpuOffload
from diffusers import DiffusionPipeline
from diffusers.hooks.group_offloading import (
    _apply_group_offloading,
    _get_top_level_group_offload_hook,
)
from diffusers.utils.torch_utils import get_device, get_module_execution_device
from torch import nn

MemoryPlan = Literal["resident", "model_offload", "group_offload"]

GIB = 2**30
# Room for the activations of a full-size step, or for a VAE that works in tiles.
WORKING_MEMORY = 11 * GIB
UNTILED_VAE_MEMORY = 48 * GIB


def choose_memory_plan(free: int, model_sizes: list[int]) -> MemoryPlan:
    """The quickest plan that leaves room to work. Sizes are in bytes."""
    if sum(model_sizes) + WORKING_MEMORY <= free:
        return "resident"
    return "model_offload" if max(model_sizes) + WORKING_MEMORY <= free else "group_offload"


class DeviceMixin(DiffusionPipeline):
    @property
    def transformers(self) -> list[Any]:
        """The base's transformer, and the control checkpoint's own if there is one."""
        return [each for each in (self.transformer, self.control_transformer) if each is not None]

    def fit_to_device(self, device: Any = None, memory: int | None = None) -> MemoryPlan:
        """Move to the best device, with as much offloading and VAE tiling as its memory needs.

        `memory` is the bytes to plan for; on CUDA it defaults to what is free. Returns the plan.
        """
        device = torch.device(device or get_device())
        if memory is None and device.type == "cuda":
            memory, _ = torch.cuda.mem_get_info(device)
        if memory is None:
            self.to(device)
            self.vae.enable_tiling()
            return "resident"
        sizes = [sum(weight.nbytes for weight in model.parameters()) for model in self._models]
        plan = choose_memory_plan(memory, sizes)
        if plan == "resident":
            self.to(device)
        elif plan == "model_offload":
            self.enable_model_cpu_offload(device=device)
        else:
            self.enable_group_offload(
                device, offload_type="leaf_level", exclude_modules=["vae", "control_model"]
            )
        if memory - sum(sizes) < UNTILED_VAE_MEMORY:
            self.vae.enable_tiling()
        return plan

    def maybe_free_model_hooks(self) -> None:
        """Offload every model, also under hooks that a stock pipeline installed."""
        super().maybe_free_model_hooks()
        for model in self._models:
            if isinstance(hook := getattr(model, "_hf_hook", None), CpuOffload):
                hook.init_hook(model)

    def compile_repeated_blocks(self, **options: Any) -> None:
        """`torch.compile` the blocks of both passes' transformers."""
        for transformer in self.transformers:
            transformer._repeated_blocks = [self.backbone.block_name]
            transformer.compile_repeated_blocks(**options)

    def enable_parallelism(self, config: Any) -> None:
        """Share each video among the ranks of a diffusers `ContextParallelConfig`."""
        for transformer in self.transformers:
            self.backbone.enable_parallelism(transformer, config)

    @property
    def _models(self) -> list[nn.Module]:
        return [each for each in self.components.values() if isinstance(each, nn.Module)]


def place_like(model: nn.Module, other: nn.Module) -> None:
    """Put a model on the device of another of its class, offloaded in the same way."""
    device = get_module_execution_device(other)
    if group_hook := _get_top_level_group_offload_hook(other):
        _apply_group_offloading(model, group_hook.config)
    elif isinstance(getattr(other, "_hf_hook", None), CpuOffload):
        cpu_offload_with_hook(model, device)
    elif next(other.parameters()).is_meta:
        cpu_offload(model, device, offload_buffers=True)
    else:
        model.to(device)
