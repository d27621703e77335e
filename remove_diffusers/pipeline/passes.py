"""The two passes. Each is one run of diffusers' own denoising loop."""

import math
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from remove_diffusers import progress
from remove_diffusers.camera import Size
from remove_diffusers.errors import InputError
from remove_diffusers.pipeline import guards
from remove_diffusers.pipeline.request import Request
from remove_diffusers.steering import Pass
from remove_diffusers.video import Video

_BASE_OPTIONS = ("use_dynamic_cfg", "eta")  # arguments that only some bases take


class Passes:
    """What the passes of one call share: the encoded prompts, and the noise that they start from.

    Latents that it returns are in the stock pipeline's layout.
    """

    def __init__(self, pipe: Any, request: Request) -> None:
        self.pipe, self.request, self.backbone = pipe, request, request.backbone
        arguments, steering = request.arguments, request.steering
        self.stocks = {
            "coarse": self._stock(pipe.transformer, pipe.scheduler),
            "guided": self._stock(
                steering.transformer or pipe.transformer, steering.scheduler or pipe.scheduler
            ),
        }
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
        images = [each.image for each in self.request.inputs]
        return self._denoise("coarse", self.request.draft_size, self.request.coarse, images, {})

    def guided(self, images: list[Video], guides: list[dict[str, Tensor]]) -> Tensor:
        """Step 5. `guides` has each video's uint8 frames (T, H, W, 3) by slot."""
        batch = {slot: torch.stack([each[slot] for each in guides]) for slot in self.request.slots}
        return self._denoise("guided", self.request.size, self.request.guided, images, batch)

    def _denoise(
        self,
        name: str,
        size: Size,
        sampling: dict[str, Any],
        firsts: list[Video],
        guides: dict[str, Tensor],
    ) -> Tensor:
        pipe, request, given = self.pipe, self.request, self.request.arguments
        stock, title = self.stocks[name], f"{name.capitalize()} video"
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

        images = torch.cat([each.resampled(request.size).tensor() for each in firsts])
        arguments = {
            "image": stretched(images.permute(0, 3, 1, 2).contiguous() / 255, size),
            "width": size[0],
            "height": size[1],
            "num_frames": request.num_frames,
            "generator": given["generator"],
            "latents": given["latents"] if size == request.size else None,
            "attention_kwargs": given["attention_kwargs"],
            "callback_on_step_end": after_step,
            "callback_on_step_end_tensor_inputs": ["latents", *wanted],
            "output_type": "latent",
        }
        arguments |= sampling | self.backbone.options(stock.scheduler) | self.options
        run = Pass(self.backbone, stock, arguments, images, guides, request.strengths)
        # Both passes draw the same noise, so a seed means the same with or without the first.
        for generator, state in self.seeds:
            generator.set_state(state)
        progress.report(title, 0, sampling["num_inference_steps"])
        pipe.current_pass, pipe._running = name, stock
        try:
            with pipe.onloaded(stock.transformer):
                dtype, device = stock.transformer.dtype, pipe.execution_device
                arguments |= {key: value.to(device, dtype) for key, value in self.prompts.items()}
                with request.steering.steer(run) if guides else nullcontext():
                    return stock(**run.arguments).frames
        finally:
            pipe.current_pass = pipe._running = None

    def _stock(self, transformer: Any, scheduler: Any) -> Any:
        vae = self.pipe.vae
        return self.backbone.stock_pipeline(vae=vae, transformer=transformer, scheduler=scheduler)

    def _check(self, name: str, size: Size, extra_frames: int, has_lora: bool) -> None:
        stock, embeds = self.stocks[name], self.request.arguments["prompt_embeds"]
        guards.check_transformer(self.backbone, stock.transformer, has_lora)
        guards.check_scheduler(stock.scheduler)
        _, frames, *grid = self.backbone.latent_shape(size, self.request.num_frames)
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


def stretched(pictures: Tensor, size: Size) -> Tensor:
    """(N, C, H, W) at another size, uncropped, so that a draft shows all that the video will."""
    if pictures.shape[:1:-1] == size:
        return pictures
    return interpolate(pictures.float(), size[::-1], mode="bilinear", antialias=True)
