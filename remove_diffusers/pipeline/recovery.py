"""Step 2 of one call, set up and checked before step 1."""

from collections.abc import Callable
from dataclasses import replace

from remove_diffusers.conditions import ConditionBuilder, RecoveredClip
from remove_diffusers.pipeline.inputs import Inputs
from remove_diffusers.pipeline.request import Request
from remove_diffusers.video import Video


class Recovery:
    """Before a coarse pass, it crops the images of `request` about their people."""

    def __init__(self, request: Request, make_builder: Callable[..., ConditionBuilder]) -> None:
        options = {name: request.arguments[name] for name in ("subject", "refine", "body")}
        options["fps"], self._is_generated = request.fps, request.needs_coarse_pass
        if request.only_faults:  # It may need no depth model.
            options["guides"] = request.guides_to_draw
        if self._is_generated:
            cropped, opening = {}, make_builder(**options).opening
            for each in set(request.inputs):
                held = each.image.resampled(fps=request.fps, length=request.num_frames)
                cropped[each] = replace(each, image=opening(held, request.size, each.camera))
            request.inputs = [cropped[each] for each in request.inputs]
        self._builders = {
            each: make_builder(portrait=each.portrait, motion=each.motion, **options)
            for each in set(request.inputs)
            if request.guides_to_draw and not each.clip
        }
        for builder in self._builders.values():
            builder.check()

    def __call__(self, inputs: Inputs, coarse: Video | None) -> RecoveredClip:
        if inputs.clip:
            return inputs.clip
        sharp = inputs.image if self._is_generated else None
        return self._builders[inputs].recover(coarse or inputs.image, first_frame=sharp)
