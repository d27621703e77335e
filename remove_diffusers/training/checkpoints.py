"""Checkpoints: one safetensors file each, whole or absent, for any number of processes."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file

from remove_diffusers.errors import InputError
from remove_diffusers.files import atomic_path
from remove_diffusers.training.model import GuidedTransformer

FORMAT_VERSION = 1
_MOMENTS = ("exp_avg", "exp_avg_sq")


@dataclass(frozen=True)
class Checkpoints:
    folder: Path
    run: dict[str, Any]  # all that must stay the same for a checkpoint to belong to this run
    keep: int

    def paths(self) -> list[Path]:
        return sorted(self.folder.glob("step-*.safetensors"))

    def save(
        self, model: GuidedTransformer, optimizer: Any, losses: list[float], is_writer: bool
    ) -> None:
        """There is one loss for each step taken."""
        tensors = {"losses": torch.tensor(losses)}
        for name, weight in model.trained().items():
            tensors[name] = weight.detach().cpu()
            tensors |= {f"{key}/{name}": optimizer.state[weight][key].cpu() for key in _MOMENTS}
        if not all(each.isfinite().all() for each in tensors.values()):
            raise InputError(
                f"the weights are not finite after step {len(losses)}; {self.advice()}"
            )
        if not is_writer:
            return
        with atomic_path(self.folder / f"step-{len(losses):010}.safetensors") as partial:
            run = json.dumps({"format_version": FORMAT_VERSION, **self.run})
            save_file(tensors, partial, {"run": run})
        for old in self.paths()[: -self.keep]:
            old.unlink()

    def restore(self, model: GuidedTransformer, optimizer: Any) -> list[float]:
        """Load the latest checkpoint, if there is one, and return the losses up to it."""
        if not (paths := self.paths()):
            return []
        try:
            with safe_open(paths[-1], "pt") as file:
                stored = json.loads(file.metadata()["run"])
            tensors = load_file(paths[-1])
        except SafetensorError:
            raise InputError(f"{paths[-1]} is damaged; delete it to use the one before") from None
        for key, value in {"format_version": FORMAT_VERSION, **self.run}.items():
            if stored.get(key, value) != value:
                raise InputError(
                    f"{self.folder.parent} holds a run whose {key} was {stored.get(key)}, not "
                    f"{value}; change it back, or train into a new folder"
                )
        losses = tensors["losses"].tolist()
        for name, weight in model.trained().items():
            with torch.no_grad():
                weight.copy_(tensors[name])
            state = {key: tensors[f"{key}/{name}"].to(weight.device, copy=True) for key in _MOMENTS}
            step = torch.tensor(float(len(losses)), device=weight.device)
            optimizer.state[weight] = state | {"step": step}
        return losses

    def advice(self) -> str:
        """What to do about a run that has blown up."""
        kept = f"{paths[-1]} is the last good checkpoint. " if (paths := self.paths()) else ""
        return f"{kept}Check the data, or lower learning_rate"
