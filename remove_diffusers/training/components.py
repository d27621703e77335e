"""What `prepare` and `train` share: their folder, and single parts of a base model's repo."""

from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import parse_flag_from_env

from remove_diffusers.errors import InputError
from remove_diffusers.hub import repos
from remove_diffusers.results import claim


def on_cpu() -> bool:
    """accelerate joins CPU processes into one job only when it is told that they are on a CPU."""
    return parse_flag_from_env("ACCELERATE_USE_CPU") or not torch.accelerator.is_available()


def claim_on_main(state: Any, folder: Path, command: str, names: list[str]) -> Any:
    """Only the main process holds the folder, and gets its `Results`; the others get None."""
    if not state.is_main_process:
        return nullcontext()
    return claim(folder, command, names, exclusive=True)


def load_component(repo: str, name: str, dtype: torch.dtype | None = None) -> Any:
    """A model in `dtype`, frozen and from safetensors; with no dtype, a tokenizer or scheduler."""
    library, class_name = repos.read_index(repo)[name]
    if library not in ("diffusers", "transformers"):
        raise InputError(f"the {name} of {repo} is custom code, which is never run")
    kind = getattr(import_module(library), class_name)
    if dtype is None:
        return kind.from_pretrained(repo, subfolder=name)
    model = kind.from_pretrained(repo, subfolder=name, dtype=dtype, use_safetensors=True)
    return model.requires_grad_(False)


def load_text_models(repo: str, device: torch.device) -> tuple[Any, Any]:
    """The tokenizer and the text encoder."""
    dtype = torch.bfloat16 if device.type == "cuda" else torch.float32
    return load_component(repo, "tokenizer"), load_component(repo, "text_encoder", dtype).to(device)
