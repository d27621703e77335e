"""The two passes. Each is one run of diffusers' own denoising loop."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
from diffusers.utils.torch_utils import get_module_execution_device
from torch import Tensor
from torch.nn.functional import interpolate

from remove_diffusers import progress
from remove_diffusers.camera import Size
from remove_diffusers.errors import InputError
from remove_diffusers.pipeline import guards
from remove_diffusers.pipeline.plan import Plan
from remove_diffusers.video import Video


class Passes:
    """What the passes of one call share: the encoded prompts, and the noise that they start from.

    Latents that it returns are in the stock pipeline's layout.
    """

    def __init__(self, pipe: Any, plan: Plan) -> None:
        self.pipe, self.plan, self.arguments = pipe, plan, plan.arguments
        self.backbone = pipe.backbone
        fun_control = pipe.control_model.config.fun_control
        self.models = {
            "coarse": (pipe.transformer, pipe.scheduler),
            "guided": (pipe.control_transformer, pipe.control_scheduler)
            if fun_control
            else (pipe.transformer, pipe.scheduler),
        }
        self.text_length = self.arguments.max_sequence_length or self.backbone.max_sequence_length
        if plan.needs_coarse_pass:
            self._check("coarse", plan.draft_size, extra_frames=0, has_lora=False)
        self._check("guided", plan.size, int(fun_control), pipe.control_lora is not None)

        generator = self.arguments.generator
        generators = generator if isinstance(generator, list) else [generator]
        self.seeds = [(each, each.get_state()) for each in generators if each is not None]
        self.prompts = self._encode_prompts()

    def coarse(self) -> Tensor:
        """Step 1: the stock pipeline as it stands, at the draft's size and steps."""
        return self._denoise("coarse", self.plan.draft_size, self.plan.draft_steps)

    def guided(self, guides: list[dict[str, Video]]) -> Tensor:
        """Step 5. `guides` has each video's frames by slot; they are encoded once."""
        pipe, plan, backbone = self.pipe, self.plan, self.backbone
        device = get_module_execution_device(pipe.control_model)
        latents = {slot: self._encode([each[slot] for each in guides], slot) for slot in plan.slots}
        latents = {slot: values.to(device) for slot, values in latents.items()}
        start = None
        if pipe.control_model.config.fun_control:
            start = backbone.encode_start(pipe.vae, plan.images, plan.num_frames).to(device)
        pipe.maybe_free_model_hooks()

        def strengths(step: int) -> dict[str, float]:
            return {slot: self.arguments.strength(slot, step, plan.steps) for slot in plan.slots}

        def prepare(step: int) -> None:
            if step < plan.steps and strengths(step) != strengths(step - 1):
                signal.tokens = pipe.control_model(latents, strengths(step), start).tokens

        signal = pipe.control_model(latents, strengths(0), start)
        transformer, _ = self.models["guided"]
        lora = pipe.control_lora.applied(transformer) if pipe.control_lora else nullcontext()
        with lora, backbone.attach(transformer, signal):
            return self._denoise("guided", plan.size, plan.steps, prepare)

    def _denoise(
        self, name: str, size: Size, steps: int, prepare: Callable[[int], None] | None = None
    ) -> Tensor:
        pipe, arguments = self.pipe, self.arguments
        stock, title = self._stock(name), f"{name.capitalize()} video"
        stock.set_progress_bar_config(**{"desc": title} | getattr(pipe, "_progress_bar_config", {}))
        callback = arguments.callback_on_step_end
        wanted = getattr(callback, "tensor_inputs", arguments.callback_on_step_end_tensor_inputs)

        def after_step(_: Any, step: int, timestep: Tensor, tensors: dict) -> dict[str, Any]:
            guards.check_finite(tensors["latents"], f"the {name} pass's latents at step {step + 1}")
            if callback:
                pipe._guidance_scale = stock._guidance_scale
                tensors = callback(pipe, step, timestep, {key: tensors[key] for key in wanted})
                stock._guidance_scale = pipe._guidance_scale
            stock._interrupt = pipe.interrupt
            progress.report(title, step + 1, steps)
            if prepare:
                prepare(step + 1)
            return tensors

        # Both passes draw the same noise, so a seed means the same with or without the first.
        for generator, state in self.seeds:
            generator.set_state(state)
        progress.report(title, 0, steps)
        pipe.current_pass, pipe._running = name, stock
        try:
            return stock(
                image=stretched(self.plan.images.permute(0, 3, 1, 2).contiguous() / 255, size),
                width=size[0],
                height=size[1],
                num_frames=self.plan.num_frames,
                num_inference_steps=steps,
                guidance_scale=self.plan.guidance_scale,
                generator=arguments.generator,
                latents=arguments.latents if size == self.plan.size else None,
                attention_kwargs=arguments.attention_kwargs,
                callback_on_step_end=after_step,
                callback_on_step_end_tensor_inputs=["latents", *wanted],
                output_type="latent",
                **self.prompts,
                **{**self.backbone.options, **arguments.base_options},
            ).frames
        finally:
            pipe.current_pass = pipe._running = None
            pipe.maybe_free_model_hooks()

    def _stock(self, name: str) -> Any:
        transformer, scheduler = self.models[name]
        shared = {key: getattr(self.pipe, key) for key in ("tokenizer", "text_encoder", "vae")}
        return self.backbone.stock_pipeline(**shared, transformer=transformer, scheduler=scheduler)

    def _check(self, name: str, size: Size, extra_frames: int, has_lora: bool) -> None:
        transformer, scheduler = self.models[name]
        guards.check_transformer(self.backbone, transformer, has_lora)
        guards.check_scheduler(scheduler)
        _, frames, *grid = self.backbone.latent_shape(size, self.plan.num_frames)
        tokens = (frames + extra_frames) * math.prod(grid) // math.prod(self.backbone.patch_size)
        given = self.arguments.prompt_embeds
        text = self.text_length if given is None else given.shape[1]
        guards.check_ranks(transformer, self.backbone.sharded_lengths(tokens, text))

    def _encode_prompts(self) -> dict[str, Tensor]:
        arguments, transformer = self.arguments, self.pipe.transformer
        count = len(self.plan.shots) // arguments.num_videos_per_prompt
        sources = {"prompt_embeds": (arguments.prompt_embeds, arguments.prompt)}
        if self.plan.guidance_scale > 1:
            negative = (arguments.negative_prompt_embeds, arguments.negative_prompt or "")
            sources["negative_prompt_embeds"] = negative
        prompts = {}
        for name, (embeds, text) in sources.items():
            if embeds is None:
                embeds, _ = self._stock("coarse").encode_prompt(
                    text, do_classifier_free_guidance=False, max_sequence_length=self.text_length
                )
            if len(embeds) not in (1, count):
                raise InputError(f"there are {count} prompts and {len(embeds)} negative prompts")
            embeds = embeds.to(get_module_execution_device(transformer), transformer.dtype)
            prompts[name] = embeds.repeat_interleave(len(self.plan.shots) // len(embeds), dim=0)
        self.pipe.maybe_free_model_hooks()
        return prompts

    def _encode(self, videos: list[Video], slot: str) -> Tensor:
        distinct = list(dict.fromkeys(videos))
        encoded = {
            video: self.backbone.encode_video(self.pipe.vae, video.tensor()[None])
            for video in progress.track(distinct, f"Encoding the {slot} video", len(distinct))
        }
        latents = torch.cat([encoded[video] for video in videos])
        guards.check_finite(latents, f"the {slot} video's latents")
        return latents


def stretched(pictures: Tensor, size: Size) -> Tensor:
    """(N, C, H, W) at another size, uncropped, so that a draft shows all that the video will."""
    if pictures.shape[:1:-1] == size:
        return pictures
    return interpolate(pictures.float(), size[::-1], mode="bilinear", antialias=True)
