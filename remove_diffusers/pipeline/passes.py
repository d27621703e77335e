"""The two passes. Each is one or more runs of diffusers' own denoising loop."""

import math
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from typing import Any

import torch
from torch import Tensor

from remove_diffusers import progress
from remove_diffusers.camera import Size
from remove_diffusers.errors import InputError
from remove_diffusers.pipeline import guards
from remove_diffusers.pipeline.redrawing import Redraw
from remove_diffusers.pipeline.request import Request
from remove_diffusers.pipeline.windows import Window
from remove_diffusers.steering import Pass, PassInputs

_BASE_OPTIONS = ("use_dynamic_cfg", "eta")  # arguments that only some bases take


class Passes:
    """What the passes of one call share: the encoded prompts, and the noise that they start from.

    Latents that it returns are in the stock pipeline's layout. `videos` is a part of the batch.
    """

    def __init__(self, pipe: Any, request: Request) -> None:
        self.pipe, self.request, self.backbone = pipe, request, request.backbone
        arguments, steering = request.arguments, request.steering
        self.options = {key: arguments[key] for key in _BASE_OPTIONS if arguments[key] is not None}
        if stray := self.options.keys() - self.backbone.options(pipe.scheduler).keys():
            raise InputError(f"{min(stray)} is not an argument of ReMoVe on {self.backbone.title}")
        self.text_length = arguments["max_sequence_length"] or self.backbone.max_sequence_length
        if request.needs_coarse_pass:
            self._check("coarse", request.draft_size, extra_frames=0, has_lora=False)
        self._check("guided", request.size, steering.extra_frames, steering.lora is not None)

        generator = arguments["generator"]
        generators = generator if isinstance(generator, list) else [generator]
        self.seeds = [(each, each.get_state()) for each in generators if each is not None]
        self.prompts = self._encode_prompts()

    def coarse(self) -> Tensor:
        """Step 1: the stock pipeline as it stands, at the draft's size and steps."""
        request, latents = self.request, []
        images = torch.cat([each.image.resampled(request.size).tensor() for each in request.inputs])
        for videos in self._groups(together=True):
            whole = Window(0, request.num_frames)
            latents.append(self._denoise("coarse", videos, whole, PassInputs(images[videos])))
        return torch.cat(latents)

    def schedule(self, redraws: Sequence[Redraw]) -> list[tuple[slice, Window]]:
        """The runs of step 5, in order."""
        groups = self._groups(together=all(each.is_one_pass for each in redraws))
        return [(videos, window) for videos in groups for window in redraws[videos.start].windows]

    def guided(self, redraws: Sequence[Redraw], videos: slice, window: Window) -> Tensor:
        """One run of step 5."""
        inputs, *others = parts = [each.pass_inputs(window) for each in redraws[videos]]
        if others:
            guides = {name: torch.cat([x.guides[name] for x in parts]) for name in inputs.guides}
            inputs = PassInputs(torch.cat([each.images for each in parts]), guides)
        del parts, others
        return self._denoise("guided", videos, window, inputs)

    def _groups(self, together: bool) -> list[slice]:
        count = len(self.request.inputs)
        step = count if together and self.backbone.takes_batches else 1
        return [slice(start, start + step) for start in range(0, count, step)]

    def _denoise(self, name: str, videos: slice, window: Window, inputs: PassInputs) -> Tensor:
        pipe, request, given = self.pipe, self.request, self.request.arguments
        is_guided, count = name == "guided", self.backbone.pad_frames(max(2, len(window)))
        size, sampling = (
            (request.size, request.guided) if is_guided else (request.draft_size, request.coarse)
        )
        stock, title = self._stock(name), f"{name.capitalize()} video"
        if len(window) < request.num_frames:
            title += f", {window.start / request.fps:.1f} to {window.stop / request.fps:.1f} s"
        stock.set_progress_bar_config(**{"desc": title} | getattr(pipe, "_progress_bar_config", {}))
        callback = given["callback_on_step_end"]
        wanted = getattr(callback, "tensor_inputs", given["callback_on_step_end_tensor_inputs"])

        def after_step(_: Any, step: int, timestep: Tensor, tensors: dict) -> dict[str, Any]:
            guards.check_finite(tensors["latents"], f"the {name} pass's latents at step {step + 1}")
            for change in run.after_step:
                tensors["latents"] = change(step, tensors["latents"])
            if callback:
                pipe._guidance_scale = stock._guidance_scale
                tensors |= callback(pipe, step, timestep, {key: tensors[key] for key in wanted})
                stock._guidance_scale = pipe._guidance_scale
            stock._interrupt = pipe.interrupt
            progress.report(title, step + 1, stock.num_timesteps)
            return tensors

        has_latents = given["latents"] is not None and size == request.size
        arguments = {
            "width": size[0],
            "height": size[1],
            "num_frames": count,
            "generator": self._generator(videos, window),
            "latents": given["latents"][videos] if has_latents else None,
            "attention_kwargs": given["attention_kwargs"],
            "callback_on_step_end": after_step,
            "callback_on_step_end_tensor_inputs": ["latents", *wanted],
            "output_type": "latent",
        }
        arguments |= sampling | self.backbone.options(stock.scheduler) | self.options
        arguments |= self.backbone.image_arguments(inputs.images, size, count)
        steered = (request.strengths, given["strength"], request.new_camera)
        run = Pass(self.backbone, stock, arguments, inputs, *steered)
        progress.report(title, 0, sampling["num_inference_steps"])
        pipe.current_pass, pipe._running = name, stock
        try:
            with ExitStack() as stack:
                for model in filter(None, (stock.transformer, pipe.transformer_2)):
                    stack.enter_context(pipe.onloaded(model))
                place = (pipe.execution_device, stock.transformer.dtype)
                arguments |= {key: x[videos].to(*place) for key, x in self.prompts.items()}
                stack.enter_context(request.steering.steer(run) if is_guided else nullcontext())
                return stock(**run.arguments).frames
        finally:
            pipe.current_pass = pipe._running = None
            run.after_step.clear()  # They refer to `run`, which would keep its frames in memory.

    def _generator(self, videos: slice, window: Window) -> Any:
        """Both passes draw the same noise, so a seed means the same with or without the first.

        Any other run has a seed of its own, which does not depend on the runs before it.
        """
        for generator, state in self.seeds:
            generator.set_state(state)
        generator, number = self.request.arguments["generator"], videos.start
        if isinstance(generator, list):
            if videos.stop - videos.start > 1:
                return generator
            generator, number = generator[number], 0
        if generator is None or number == window.start == 0:
            return generator
        seed = int(torch.randint(2**62, (), generator=generator, device=generator.device))
        return torch.Generator(generator.device).manual_seed(seed + (number << 20) + window.start)

    def _stock(self, name: str) -> Any:
        pipe, steering = self.pipe, self.request.steering
        parts = {key: getattr(pipe, key) for key in ("vae", "transformer", "scheduler")}
        if name == "guided" and steering.transformer is not None:
            parts |= {"transformer": steering.transformer, "scheduler": steering.scheduler}
        return self.backbone.stock_pipeline(**parts | pipe.extra_components)

    def _check(self, name: str, size: Size, extra_frames: int, has_lora: bool) -> None:
        stock, embeds = self._stock(name), self.request.arguments["prompt_embeds"]
        guards.check_transformer(self.backbone, stock.transformer, has_lora)
        guards.check_scheduler(stock.scheduler)
        _, frames, *grid = self.backbone.latent_shape(size, self.request.pass_frames)
        tokens = (frames + extra_frames) * math.prod(grid) // math.prod(self.backbone.patch_size)
        text = self.text_length if embeds is None else embeds.shape[1]
        guards.check_ranks(stock.transformer, self.backbone.sharded_lengths(tokens, text))

    def _encode_prompts(self) -> dict[str, Tensor]:
        pipe, request, given = self.pipe, self.request, self.request.arguments
        texts, negative = {"prompt_embeds": given["prompt"]}, given["negative_prompt"]
        if max(request.coarse["guidance_scale"], request.guided["guidance_scale"]) > 1:
            default = self.backbone.negative_prompt
            texts["negative_prompt_embeds"] = default if negative is None else negative
        prompts = {name: given[name] for name in texts if given[name] is not None}
        with pipe.onloaded(pipe.text_encoder) if len(prompts) < len(texts) else nullcontext():
            for name in sorted(texts.keys() - prompts.keys()):
                models = (pipe.tokenizer, pipe.text_encoder)
                prompts[name] = self.backbone.encode_prompt(*models, texts[name], self.text_length)
        batch = len(request.inputs)
        for name, embeds in prompts.items():
            if len(embeds) not in (1, count := batch // given["num_videos_per_prompt"]):
                raise InputError(f"there are {count} prompts and {len(embeds)} negative prompts")
            prompts[name] = embeds.repeat_interleave(batch // len(embeds), dim=0)
        return prompts
