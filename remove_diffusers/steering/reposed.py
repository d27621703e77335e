"""Steering with no adapter: denoising starts from the video's own pixels, re-posed.

This is Time-to-Move's method (arXiv 2511.08633), with the re-posed video as its animation.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from remove_diffusers.errors import InputError
from remove_diffusers.guides import GUIDES, Guide
from remove_diffusers.steering.steering import Steering
from remove_diffusers.steering.stock_pass import Pass


class Reposed(Steering):
    @property
    def guides(self) -> dict[str, Guide]:
        return {"reposed": GUIDES["fun"]["reposed"]}

    def guides_for(self, slots: Sequence[str], new_camera: bool) -> dict[str, Guide]:
        mask = "redraw_mask" if new_camera else "people_mask"
        return self.guides | {mask: GUIDES["fun"][mask]}

    def missing_slot(self, name: str, slot: str) -> str:
        return f"{name} needs the {slot} slot of a control adapter; call load_control_adapter"

    def check_call(self, arguments: Mapping[str, Any], steps: int) -> None:
        if steps < 2:
            raise InputError("with no control adapter, the guided pass needs at least 2 steps")

    @contextmanager
    def steer(self, run: Pass) -> Iterator[None]:
        inputs, steps = run.inputs, run.arguments["num_inference_steps"]
        skip, hold = run.backbone.reposed_steps[run.new_camera]
        skip = skip if run.strength is None else 1 - run.strength
        # Rounded up, so that a short schedule never starts from pure noise with nothing held.
        skipped, held_until = (math.ceil(round(steps * part, 6)) for part in (skip, skip + hold))
        skipped = min(skipped, steps - 1)

        frames = inputs.guides["reposed"]
        if inputs.known is not None and inputs.redraw is not None:
            frames = torch.where(inputs.redraw[..., None], frames, inputs.known)
        clean = run.encode(frames)
        run.start_from(clean, skipped)
        # From a new camera all that was seen is held, as the background has to move too.
        if run.new_camera:
            held = ~run.backbone.latent_mask(inputs.guides["redraw_mask"][..., 0] > 127)
        else:
            held = run.backbone.latent_mask(inputs.guides["people_mask"][..., 0] > 127)
        run.hold(clean, held, min(held_until, steps - 1) - skipped)
        run.keep_known(clean)
        yield
