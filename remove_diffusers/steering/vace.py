"""Steering by VACE's own input: a guide where its mask is white, and kept pixels elsewhere."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch

from remove_diffusers.backbones import VaceBackbone
from remove_diffusers.errors import InputError
from remove_diffusers.guides import GUIDES, DepthGuide, Guide, PoseGuide
from remove_diffusers.steering.steering import Steering
from remove_diffusers.steering.stock_pass import Pass


class Vace(Steering):
    has_one_input = True

    @property
    def guides(self) -> dict[str, Guide]:
        return {slot: GUIDES["vace"][slot] for slot in ("pose", "depth")}

    def default_slots(self, new_camera: bool) -> list[str]:
        return ["pose"]

    def guides_for(self, slots: Sequence[str], new_camera: bool) -> dict[str, Guide]:
        """A skeleton cannot move the background, so a new camera puts its depth behind."""
        depth = self.guides["depth"]
        if new_camera and "pose" in slots and isinstance(depth, DepthGuide):
            return {"pose": PoseGuide("vace", over=replace(depth, people=False))}
        return super().guides_for(slots, new_camera)

    def check_call(self, arguments: Mapping[str, Any], steps: int) -> None:
        super().check_call(arguments, steps)
        for slot in self.guides:
            if tuple(arguments[f"{slot}_range"]) != (0, 1):
                raise InputError(f"VACE takes no {slot}_range: that input also holds the image")

    @contextmanager
    def steer(self, run: Pass) -> Iterator[None]:
        inputs = run.inputs
        ((slot, (guide,)),) = inputs.guides.items()
        redraw = torch.ones(guide.shape[:3], dtype=torch.bool)
        if inputs.known is not None and inputs.redraw is not None:
            redraw = inputs.redraw[0].clone()
            frames = torch.where(redraw[..., None], guide, inputs.known[0])
        else:
            frames = guide.clone()
        frames[0], redraw[0] = inputs.images[0], False
        run.arguments |= VaceBackbone.video_arguments(frames, redraw)
        run.arguments["conditioning_scale"] = float(run.strengths[0][slot])
        yield
