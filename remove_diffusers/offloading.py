"""Running large models on a small device, with no second copy of them in host memory.

diffusers' offloading copies weights back from the device, which turns files that were only
mapped into 32 GiB of host memory. Here the device's copy is dropped instead.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn

MemoryPlan = Literal["resident", "model_offload", "group_offload"]

GIB = 2**30
WORKING_MEMORY = 9 * GIB  # for a full-size step's activations, or a VAE that works in tiles
UNTILED_VAE_MEMORY = 40 * GIB


def choose_memory_plan(free: float, sizes: Sequence[float]) -> MemoryPlan:
    """The quickest plan that leaves room to work, given the bytes of each step's models."""
    if sum(sizes) + WORKING_MEMORY <= free:
        return "resident"
    return "model_offload" if max(sizes) + WORKING_MEMORY <= free else "group_offload"


def free_memory(device: torch.device) -> int | None:
    if device.type == "mps":
        return torch.mps.recommended_max_memory()
    return torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else None


def move(model: nn.Module, device: Any, dtype: torch.dtype | None) -> None:
    """As `model.to`, but the layers that diffusers keeps in float32 stay so."""
    for tensor, wanted in _tensors(model, dtype).items():
        tensor.data = tensor.data.to(device, wanted)


@dataclass(frozen=True)
class Offloading:
    device: torch.device
    dtype: torch.dtype | None = None  # to compute in, if not the weights' own
    by_block: bool = False  # copy one block at a time

    @contextmanager
    def onloaded(self, model: nn.Module) -> Iterator[None]:
        """`model` runs on the device inside the block."""
        tensors = _tensors(model, self.dtype)
        originals = {tensor: tensor.data for tensor in tensors}

        def onload(chosen: Any) -> None:
            for tensor in chosen:
                tensor.data = originals[tensor].to(self.device, tensors[tensor])

        def offload(chosen: Any) -> None:
            for tensor in chosen:
                tensor.data = originals[tensor]

        def hook(action: Any, chosen: Any) -> Any:
            return torch.compiler.disable(lambda *_: action(chosen))

        with ExitStack() as stack:
            stack.callback(offload, tensors)
            outside = set(tensors)
            for block in _blocks(model) if self.by_block else ():
                inside = list(block.parameters())
                outside -= set(inside)
                stack.enter_context(block.register_forward_pre_hook(hook(onload, inside)))
                stack.enter_context(block.register_forward_hook(hook(offload, inside)))
            onload(outside)
            yield


def _tensors(model: nn.Module, dtype: torch.dtype | None) -> dict[Tensor, torch.dtype]:
    """Each weight and buffer, with the dtype that it has when the model computes in `dtype`."""
    # transformers' models have such a list too, but it is for float16 only.
    is_diffusers = type(model).__module__.startswith("diffusers")
    kept = (is_diffusers and model._keep_in_fp32_modules) or ()
    dtypes: dict[Tensor, torch.dtype] = {buffer: buffer.dtype for buffer in model.buffers()}
    for name, weight in model.named_parameters():
        cast = torch.float32 if set(kept) & set(name.split(".")) else dtype  # type: ignore[arg-type]
        dtypes[weight] = cast if cast and dtype and weight.is_floating_point() else weight.dtype
    return dtypes


def _blocks(module: nn.Module) -> Iterator[nn.Module]:
    for child in module.children():
        yield from child if isinstance(child, nn.ModuleList) else _blocks(child)
