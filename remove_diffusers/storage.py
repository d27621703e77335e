"""Dataclasses of tensors, arrays and JSON values, stored as one safetensors file."""

import json
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import torch
from pydantic import ConfigDict, TypeAdapter
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from remove_diffusers.errors import InputError
from remove_diffusers.files import PathLike, atomic_path


def save(value: Any, path: PathLike) -> None:
    tensors: dict[str, torch.Tensor] = {}

    def encode(item: Any) -> Any:
        if is_dataclass(item):
            return {field.name: getattr(item, field.name) for field in fields(item)}
        if isinstance(item, np.generic):
            return item.item()
        is_array = isinstance(item, np.ndarray)
        tensor = torch.tensor(np.ascontiguousarray(item)) if is_array else item.cpu()
        tensors[key := str(len(tensors))] = tensor.clone(memory_format=torch.contiguous_format)
        return {"$array" if is_array else "$tensor": key}

    layout = json.dumps(value, default=encode)
    with atomic_path(path) as partial:
        save_file(tensors, partial, {"layout": layout})


def load[Value](kind: type[Value], path: PathLike) -> Value:
    """What `save` wrote, checked against `kind`'s annotations. No code in the file is run."""

    def decode(item: dict[str, Any]) -> Any:
        if "$array" in item:
            return file.get_tensor(item["$array"]).clone().numpy()
        return file.get_tensor(item["$tensor"]).clone() if "$tensor" in item else item

    # pydantic takes a config for a list, and passes it down to the dataclasses inside.
    adapter = TypeAdapter(list[kind], config=ConfigDict(arbitrary_types_allowed=True))  # type: ignore[valid-type]
    try:
        with safe_open(path, "pt") as file:
            layout = json.loads(file.metadata()["layout"], object_hook=decode)
        return adapter.validate_python([layout])[0]
    except (SafetensorError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged, or does not hold a {kind.__name__}") from error
