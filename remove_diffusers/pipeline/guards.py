"""Set-ups under which diffusers would run without complaint and give a wrong video."""

from typing import Any

from diffusers.utils.torch_utils import is_compiled_module
from torch import Tensor

from remove_diffusers.backbones import Backbone
from remove_diffusers.errors import InputError


def check_transformer(backbone: Backbone, transformer: Any, has_control_lora: bool) -> None:
    if (
        is_compiled_module(transformer)
        or transformer._compiled_call_impl is not None
        or hasattr(transformer.forward, "_torchdynamo_orig_callable")
    ):
        raise InputError(
            "a transformer compiled as a whole can skip the control hooks; "
            "call pipe.compile_repeated_blocks() instead"
        )
    has_lora = has_control_lora or getattr(transformer, "peft_config", None)
    if has_lora and backbone.projections_fused(transformer):
        raise InputError("fused QKV projections bypass LoRAs; call unfuse_qkv_projections()")


def check_scheduler(scheduler: Any) -> None:
    config = scheduler.config
    if "shift" in config.get("_use_default_values", ()) and config.get("flow_shift", 1) != 1:
        raise InputError(
            f"{type(scheduler).__name__}.from_config dropped the base's flow_shift; "
            f"pass shift={config['flow_shift']} to it"
        )


def check_ranks(transformer: Any, lengths: tuple[int, ...]) -> None:
    """Context parallelism splits each sequence into equal parts."""
    config = getattr(transformer._parallel_config, "context_parallel_config", None)
    if config is None or config.ulysses_anything or config.ring_anything:
        return
    ranks = config.ring_degree * config.ulysses_degree
    for length in lengths:
        if length % ranks:
            raise InputError(
                f"{length} tokens do not divide among {ranks} ranks; change the size or the "
                "number of ranks"
            )


def check_finite(values: Tensor, what: str) -> None:
    if not values.isfinite().all():
        raise InputError(f"{what} are not finite; use bfloat16 or float32, as float16 overflows")
