"""Packing a base model and an adapter into one repo, without loading the base."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from diffusers import DiffusionPipeline

from remove_diffusers.errors import InputError
from remove_diffusers.files import PathLike, atomic_path
from remove_diffusers.hub.adapters import ControlAdapter
from remove_diffusers.hub.cards import model_card
from remove_diffusers.hub.repos import (
    BASE_COMPONENTS,
    add_entry_points,
    check_base,
    local_folder,
    read_index,
)
from remove_diffusers.tracking import LandmarkModels


@contextmanager
def packed_repo(base: str, adapter: ControlAdapter, out: PathLike) -> Iterator[Path]:
    """The repo in the making. It moves to `out` when the block succeeds.

    Fun-Control's transformer is copied if `base` has it; otherwise the block must write it.
    """
    if Path(out).exists() and (Path(out).is_file() or any(Path(out).iterdir())):
        raise InputError(f"{out} is not empty; choose a new --out")
    base_index = read_index(base)
    check_base(base_index)
    index = {name: base_index[name] for name in ("_diffusers_version", *BASE_COMPONENTS)}
    copied = list(BASE_COMPONENTS)
    if adapter.model.config.fun_control:
        copied.append("control_transformer")
        index["control_transformer"] = base_index["transformer"]
        index["control_scheduler"] = ["diffusers", type(adapter.scheduler).__name__]

    with atomic_path(out) as folder:
        LandmarkModels().save(folder / "landmark_models")
        source = local_folder(base, allow_patterns=[f"{name}/*" for name in copied])
        for name in copied:
            (folder / name).mkdir()
            for path in source.glob(f"{name}/*.*"):
                shutil.copyfile(path, folder / name / path.name)
        parts = {"model": adapter.model, "lora": adapter.lora, "scheduler": adapter.scheduler}
        for name, part in parts.items():
            if part is not None:
                part.save_pretrained(folder / f"control_{name}")
        (folder / DiffusionPipeline.config_name).write_text(json.dumps(index))
        add_entry_points(folder)
        model_card(adapter.model.config, "pipeline").save(folder / "README.md")
        yield folder
