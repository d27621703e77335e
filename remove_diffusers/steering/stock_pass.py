"""`Pass`: one run of a stock pipeline's own loop, which can start late and hold parts in place."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from diffusers.utils.torch_utils import get_module_execution_device, randn_tensor
from torch import Tensor

from remove_diffusers.backbones import Backbone


@dataclass(frozen=True, eq=False)
class PassInputs:
    """At the model's size and length. Frames are uint8 (B, T, H, W, 3), and masks (B, T, H, W)."""

    images: Tensor  # (B, H, W, 3), the first frames
    guides: dict[str, Tensor] = field(default_factory=dict)  # frames, by name
    # Pixels that are settled already, outside `redraw`. Both are None if only the image is.
    known: Tensor | None = None
    redraw: Tensor | None = None


@dataclass(eq=False)
class Pass:
    """It is about to start, and a `Steering` may change it. Latents are in the stock layout."""

    backbone: Backbone
    stock: Any
    arguments: dict[str, Any]  # for `stock`
    inputs: PassInputs
    strengths: list[dict[str, float]]  # for each step, by slot
    strength: float | None = None  # the call's own
    new_camera: bool = False
    # Each is given a step's number and the latents after it, and returns the latents.
    after_step: list[Callable[[int, Tensor], Tensor]] = field(default_factory=list)

    def encode(self, frames: Tensor) -> Tensor:
        latents = self.backbone.encode_video(self.stock.vae, frames)
        return self.backbone.stock_layout(latents).to(self._noise)

    def start_from(self, clean: Tensor, skipped: int) -> None:
        """Leave out the first steps, and start from `clean` with the noise that is left then."""
        scheduler = self.stock.scheduler = deepcopy(self.stock.scheduler)
        set_all = scheduler.set_timesteps

        def set_timesteps(*arguments: Any, **options: Any) -> None:
            set_all(*arguments, **options)
            scheduler.timesteps = scheduler.timesteps[skipped:]
            if hasattr(scheduler, "sigmas"):
                scheduler.sigmas = scheduler.sigmas[skipped:]

        scheduler.set_timesteps = set_timesteps
        scheduler.set_timesteps(self.arguments["num_inference_steps"])
        self.arguments["latents"] = self._noised(clean, 0)

    def hold(self, clean: Tensor, where: Tensor, steps: int | None = None) -> None:
        """After each of the first `steps`, put `clean` back `where` a `latent_mask` is set."""
        held = self.backbone.stock_layout(where).to(clean.device)

        def put_back(step: int, latents: Tensor) -> Tensor:
            if steps is not None and step >= steps:
                return latents
            # UniPC's corrector would rebuild the latents from those before, undoing this.
            if hasattr(self.stock.scheduler, "last_sample"):
                self.stock.scheduler.last_sample = None
            return torch.where(held, self._noised(clean, step + 1).to(latents), latents)

        self.after_step.append(put_back)

    def keep_known(self, clean: Tensor | None = None) -> None:
        """Hold the settled pixels to the end. `clean` saves encoding them."""
        known, redraw = self.inputs.known, self.inputs.redraw
        if known is not None and redraw is not None:
            clean = self.encode(known) if clean is None else clean
            self.hold(clean, ~self.backbone.latent_mask(redraw))

    def _noised(self, clean: Tensor, step: int) -> Tensor:
        if step == len(self.stock.scheduler.timesteps):
            return clean
        return self.backbone.noised(self.stock.scheduler, clean, self._noise, step)

    @cached_property
    def _noise(self) -> Tensor:
        """What the pass starts from. It is drawn here, as held parts need the same noise."""
        given, backbone = self.arguments, self.backbone
        device = get_module_execution_device(self.stock.transformer)
        dtype = backbone.latent_dtype or self.stock.transformer.dtype
        if given["latents"] is None:
            size, batch = (given["width"], given["height"]), len(self.inputs.images)
            shape = backbone.stock_shape(batch, size, given["num_frames"])
            given["latents"] = randn_tensor(shape, given["generator"], device, dtype)
        return given["latents"].to(device, dtype)
