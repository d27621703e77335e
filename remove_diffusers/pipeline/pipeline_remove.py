"""`ReMoVePipeline`: the five steps, in order."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cache, partial, partialmethod
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import torch
from accelerate.hooks import CpuOffload
from diffusers import DiffusionPipeline, ModelMixin, SchedulerMixin
from diffusers.loaders.lora_base import LoraBaseMixin
from diffusers.utils import HF_MODULES_CACHE, get_adapter_name
from diffusers.utils.torch_utils import get_device, get_module_execution_device
from diffusers.video_processor import VideoProcessor
from filelock import FileLock
from peft import get_peft_model_state_dict
from torch import Tensor, nn
from transformers import BaseImageProcessor, PreTrainedModel, PreTrainedTokenizerBase

from remove_diffusers import offloading
from remove_diffusers.backbones import Backbone, as_frames, backbone_of, stretched
from remove_diffusers.background import DepthModel
from remove_diffusers.body import Body
from remove_diffusers.camera import Size
from remove_diffusers.conditions import ConditionBuilder, Conditions
from remove_diffusers.control import ControlLora, MeshDepthControlModel
from remove_diffusers.errors import InputError
from remove_diffusers.files import PathLike
from remove_diffusers.hub import repos
from remove_diffusers.offloading import MemoryPlan, Offloading
from remove_diffusers.pipeline import guards
from remove_diffusers.pipeline.output import ReMoVeOutput, from_pixels, from_videos
from remove_diffusers.pipeline.passes import Passes
from remove_diffusers.pipeline.recovery import Recovery
from remove_diffusers.pipeline.redrawing import REDRAWS, Redraw
from remove_diffusers.pipeline.request import Request, announce
from remove_diffusers.pipeline.saving import save_repo
from remove_diffusers.results import resumable
from remove_diffusers.steering import (
    ControlAdapter,
    Steering,
    adapter_class,
    load_adapter,
    stock_steering,
)
from remove_diffusers.tracking import LandmarkModels
from remove_diffusers.video import read_video

_HUB_OPTIONS = ("revision", "token", "cache_dir", "local_files_only", "force_download")


class ReMoVePipeline(DiffusionPipeline, LoraBaseMixin):
    """Image to video, twice: the second pass follows the first one's motion, repaired in 3D.

    The `control_*` components are the parts of a `ControlAdapter`, and `depth_model` names a metric
    depth model. The others are those of a stock Wan, VACE or CogVideoX pipeline.
    """

    model_cpu_offload_seq = (
        "text_encoder->image_encoder->transformer->transformer_2->control_transformer->vae"
    )
    _exclude_from_cpu_offload = ("control_model",)
    _callback_tensor_inputs = ("latents", "prompt_embeds", "negative_prompt_embeds")
    _lora_loadable_modules = ("transformer", "transformer_2", "control_transformer")
    _optional_components = [  # noqa: RUF012
        *("control_model", "control_lora", "control_transformer", "control_scheduler"),
        *("landmark_models", *repos.EXTRA_COMPONENTS),
    ]

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        text_encoder: PreTrainedModel,
        vae: ModelMixin,
        transformer: ModelMixin,
        scheduler: SchedulerMixin,
        control_model: MeshDepthControlModel | None = None,
        control_lora: ControlLora | None = None,
        control_transformer: ModelMixin | None = None,
        control_scheduler: SchedulerMixin | None = None,
        landmark_models: LandmarkModels | None = None,
        depth_model: str | None = None,
        transformer_2: ModelMixin | None = None,
        image_encoder: PreTrainedModel | None = None,
        image_processor: BaseImageProcessor | None = None,
        boundary_ratio: float | None = None,
    ) -> None:
        super().__init__()
        self.register_modules(
            tokenizer=tokenizer,
            text_encoder=text_encoder,
            vae=vae,
            transformer=transformer,
            scheduler=scheduler,
            control_model=control_model,
            control_lora=control_lora,
            control_transformer=control_transformer,
            control_scheduler=control_scheduler,
            landmark_models=landmark_models,
            transformer_2=transformer_2,
            image_encoder=image_encoder,
            image_processor=image_processor,
        )
        self.register_to_config(depth_model=depth_model, boundary_ratio=boundary_ratio)
        self.depth_model: Any = depth_model
        self.backbone: Backbone = backbone_of(vae, transformer)
        self.video_processor = VideoProcessor(vae_scale_factor=self.backbone.spatial_stride)
        self.current_pass: str | None = None  # "coarse" or "guided", for step callbacks
        self.memory_plan: MemoryPlan | None = None
        self._offloading: Offloading | None = None
        self._depth = DepthModel()
        self._running: Any = None
        self._guidance_scale = self.backbone.guidance_scale
        self._interrupt = False

    @torch.no_grad()
    def __call__(
        self,
        image: Any = None,
        prompt: str | list[str] | None = None,
        *,
        negative_prompt: str | list[str] | None = None,
        height: int | None = None,
        width: int | None = None,
        num_frames: int | None = None,
        fps: float | None = None,
        num_inference_steps: int | None = None,
        guidance_scale: float | None = None,
        camera: Any = None,
        portrait: Any = None,
        subject: int | None = None,
        refine: bool = True,
        body: Body | None = None,
        coarse_video: Any = None,
        motion: Any = None,
        redraw: str = "all",
        strength: float | None = None,
        mesh_video: Any = None,
        depth_video: Any = None,
        pose_video: Any = None,
        slots: Sequence[str] | None = None,
        mesh_strength: float = 1.0,
        depth_strength: float = 1.0,
        pose_strength: float = 1.0,
        mesh_range: tuple[float, float] = (0.0, 1.0),
        depth_range: tuple[float, float] = (0.0, 1.0),
        pose_range: tuple[float, float] = (0.0, 1.0),
        draft_steps: int | None = None,
        draft_scale: float = 1.0,
        num_videos_per_prompt: int = 1,
        generator: torch.Generator | list[torch.Generator] | None = None,
        latents: Tensor | None = None,
        prompt_embeds: Tensor | None = None,
        negative_prompt_embeds: Tensor | None = None,
        output_type: str = "np",
        return_dict: bool = True,
        attention_kwargs: dict[str, Any] | None = None,
        callback_on_step_end: Callable[..., dict[str, Any]] | None = None,
        callback_on_step_end_tensor_inputs: Sequence[str] = ("latents",),
        max_sequence_length: int | None = None,
        use_dynamic_cfg: bool | None = None,
        eta: float | None = None,
        stream: bool = False,
    ) -> Any:
        """Make a video, repair its people's motion in 3D, and draw it again along that motion.

        Arguments that are not listed work as in diffusers. Where one is None, the inputs decide,
        and then the settings of the model's makers. Images, videos, motions, cameras and portraits
        are one for all prompts, or a list with one for each.

        Args:
            fps: The result's frame rate, to which a coarse video or a motion is resampled.
            camera: A named path such as "orbit_left", a camera file or a `Camera`.
            portrait: A picture of the face to give the mesh.
            subject: Whom to follow: 0 is the largest person, 1 the next.
            refine: Whether to repair the recovered motion.
            body: The mesh to pose, from `body.load_body`.
            coarse_video: Skips step 1. One of an earlier result's `clips` skips step 2 as well.
            motion: A `Motion` or a motion file to draw on the person in `image`. Skips step 1.
            redraw: "all", or "faults" to keep the video's own pixels wherever it was sound.
            strength: With no control weights, the part of the steps that is run on the re-posed
                video. Less stays closer to it.
            mesh_video, depth_video, pose_video: Ready-made RGB guides, used frame for frame.
            slots: The guides that steer. By default, those that suit the weights and the camera.
            mesh_strength, depth_strength, pose_strength: Scale a guide's signal.
            mesh_range, depth_range, pose_range: The steps in which it steers, from 0 to 1.
            output_type: As in diffusers, or "video" for `Video`s, which keep a long clip on disk.
            draft_steps, draft_scale: Fewer steps, or a fraction of the size, for the coarse pass.
            stream: Return an iterator of each stage's name with all that is made so far:
                coarse_latents, coarse, motion, conditions, guided_latents and guided.

        Returns:
            A `ReMoVeOutput`, or `(frames, coarse_frames, conditions)` without `return_dict`.

        Examples:
            >>> pipe = ReMoVePipeline.from_pretrained("Wan-AI/Wan2.2-TI2V-5B-Diffusers")
            >>> pipe.load_control_adapter("alibaba-pai/Wan2.2-Fun-5B-Control")
            >>> pipe.fit_to_device(dtype=torch.bfloat16)
            >>> out = pipe(image="person.jpg", prompt="a person dances", camera="orbit_left")
            >>> write_video("guided.mp4", out.frames[0], out.fps, generated=True)
        """
        request = self.check_inputs(**{k: v for k, v in locals().items() if k != "self"})
        recover = Recovery(request, self.condition_builder)
        inputs, size, count = request.inputs, request.size, request.num_frames
        passes = Passes(self, request)

        @torch.no_grad()
        def stages() -> Iterator[tuple[str, ReMoVeOutput]]:
            self._interrupt = False
            out = ReMoVeOutput(fps=request.fps, slots=request.slots)
            shown = None if request.only_faults else size  # Faults are mended at the video's size.

            # 1. The coarse video.
            coarse: list[Any] = [each.coarse_video for each in inputs]
            if request.needs_coarse_pass:
                made = resumable("coarse", Tensor, passes.coarse)
                yield "coarse_latents", (out := replace(out, latents=made))
                pixels = self._decode(made, size)[:, :, :count]
                coarse = [read_video(frames, request.fps) for frames in as_frames(pixels)]
                if output_type != "latent":
                    made = from_pixels(pixels, output_type, request.fps)
                del pixels
                yield "coarse", (out := replace(out, coarse_frames=made))
            elif all(coarse) and output_type != "latent":
                given = [video.resampled(shown) for video in coarse]
                out = replace(out, coarse_frames=from_videos(given, output_type))

            conditions: Sequence[Conditions | None] = [None] * len(inputs)
            if request.guides_to_draw and not self.interrupt:
                # 2. Its motion, recovered and repaired. Videos with equal inputs share the work.
                clips = list(map(cache(recover), inputs, coarse))
                yield "motion", (out := replace(out, clips=clips))

                # 3 and 4. The guides, such as the mesh and the depth, from the target camera.
                view = cache(lambda each, clip: clip.conditions(each.camera, shown))
                conditions = drawn = list(map(view, inputs, clips))
                yield "conditions", (out := replace(out, conditions=drawn))

            # 5. The guided video. An interrupted call has none, rather than an unguided one.
            if not self.interrupt:
                redraws = list(map(partial(REDRAWS[redraw], request), inputs, conditions))
                yield from self._redraw(passes, redraws, out)

        if stream:
            return stages()
        ((_, out),) = deque(stages(), maxlen=1)
        return out if return_dict else (out.frames, out.coarse_frames, out.conditions)

    stream = partialmethod(__call__, stream=True)

    def check_inputs(self, **arguments: Any) -> Request:
        """Raise `InputError` for whatever would fail or have no effect, and settle the rest."""
        if self.control_adapter:
            self.control_adapter.check(self.backbone, self.transformer)
        return Request(arguments, self.backbone, self.steering)

    def condition_builder(self, **options: Any) -> ConditionBuilder:
        """Steps 2 to 4 alone, on this pipeline's device and with its models."""
        depth, device = self.depth_model, self.execution_device
        if not callable(depth):
            depth = DepthModel(depth, device)
            if (depth.name, depth.device) == (self._depth.name, self._depth.device):
                depth = self._depth  # It keeps its weights once they have loaded.
            self._depth = depth
        models = {"depth_model": depth, "landmark_models": self.landmark_models, "device": device}
        if self.control_model is not None:
            options.setdefault("clothed", self.control_model.depth_guide.clothed)
        return ConditionBuilder(**models | options)

    def _redraw(
        self, passes: Passes, redraws: list[Redraw], out: ReMoVeOutput
    ) -> Iterator[tuple[str, ReMoVeOutput]]:
        """The stages of step 5. A video of one pass keeps the decoder's floats, and its latents."""
        request, output_type = passes.request, passes.request.arguments["output_type"]
        out = replace(out, windows=[[(w.start, w.stop) for w in x.windows] for x in redraws])
        out = out if any(out["windows"]) else replace(out, slots=[])
        in_one_pass, kept = all(each.is_one_pass for each in redraws), list[Tensor]()
        for videos, window in passes.schedule(redraws):
            if self.interrupt:
                return
            run = partial(passes.guided, redraws, videos, window)
            latents = resumable(f"guided_{videos.start}_{window.start}", Tensor, run)
            kept = [*kept, latents] if in_one_pass else [latents]
            yield "guided_latents", (out := replace(out, latents=torch.cat(kept)))
            if not in_one_pass:
                redraws[videos.start].add(window, self._decode(latents))
        if not in_one_pass:
            frames = from_videos([each.result for each in redraws], output_type)
        elif output_type == "latent":
            frames = out.latents
        else:
            pixels = self._decode(out["latents"])[:, :, : request.num_frames]
            frames = from_pixels(pixels, output_type, request.fps)
        yield "guided", replace(out, frames=frames)

    def decode(self, latents: Tensor, output_type: str = "np") -> Any:
        """Frames from the latents that `output_type="latent"` returns."""
        if output_type == "latent":
            return latents
        return from_pixels(self._decode(latents), output_type, self.backbone.fps)

    def _decode(self, latents: Tensor, size: Size | None = None) -> Tensor:
        """(B, 3, T, H, W) in [-1, 1], on the CPU: the next pass needs the device's memory."""
        try:
            pixels = self.backbone.decode(self.vae, self.backbone.stock_layout(latents)).cpu()
        finally:
            self.maybe_free_model_hooks()
        guards.check_finite(pixels, "the decoded frames")
        return stretched(pixels.flatten(0, 1), size).unflatten(0, (-1, 3)) if size else pixels

    @property
    def interrupt(self) -> bool:
        return self._interrupt

    @property
    def guidance_scale(self) -> float:
        return self._guidance_scale

    @property
    def num_timesteps(self) -> int | None:
        return getattr(self._running, "num_timesteps", None)

    @property
    def current_timestep(self) -> Tensor | None:
        return getattr(self._running, "current_timestep", None)

    # Adapters and LoRAs

    @property
    def steering(self) -> Steering:
        return self.control_adapter or stock_steering(self.backbone)

    @property
    def control_adapter(self) -> ControlAdapter | None:
        if (model := self.control_model) is None:
            return None
        parts = (self.control_lora, self.control_transformer, self.control_scheduler)
        return adapter_class(model.config)(model, *parts)

    @property
    def transformers(self) -> list[Any]:
        """The base's one or two, and the control checkpoint's own if there is one."""
        models = (getattr(self, name) for name in self._lora_loadable_modules)
        return [model for model in models if model is not None]

    @property
    def extra_components(self) -> dict[str, Any]:
        """What the stock pipelines of Wan's 14B models take besides the usual five."""
        parts = {name: getattr(self, name) for name in repos.EXTRA_COMPONENTS}
        parts["boundary_ratio"] = self.config.boundary_ratio
        return {name: part for name, part in parts.items() if part is not None}

    def load_control_adapter(self, source: PathLike | ControlAdapter, **hub_options: Any) -> None:
        """Guide with an adapter, a ReMoVe repo or Fun-Control's repo, from a folder or the Hub.

        It replaces the one before. The base's models are left exactly as they are.
        """
        self.backbone.check_takes_adapters()
        if not isinstance(source, ControlAdapter):
            dtype = None if self._offloading else self.transformer.dtype
            source = load_adapter(source, dtype, **hub_options)
        adapter = source.completed_by(self.control_adapter)
        adapter.check(self.backbone, self.transformer)
        is_new = adapter.transformer not in (None, self.control_transformer)
        if is_new and getattr(self.transformer, "peft_config", None):
            announce("Load your LoRAs again: they are not on this adapter's own transformer.")
        self.register_modules(
            control_model=adapter.model.to(self.execution_device),
            control_lora=adapter.lora,
            control_transformer=adapter.transformer,
            control_scheduler=adapter.scheduler,
        )

    def load_lora_weights(
        self, pretrained_model_name_or_path_or_dict: Any, adapter_name: Any = None, **kwargs: Any
    ) -> None:
        """Load a style LoRA for both passes. Where diffusers warns of stray keys, this raises."""
        source = pretrained_model_name_or_path_or_dict
        into_second = kwargs.pop("load_into_transformer_2", False)
        models = [each for each in self.transformers if (each is self.transformer_2) == into_second]
        if not models:
            raise InputError(f"this {self.backbone.title} has no transformer_2")
        weights, metadata = self.backbone.pipeline_class.lora_state_dict(
            source.copy() if isinstance(source, dict) else source,
            return_lora_metadata=True,
            **kwargs,
        )
        name = adapter_name or get_adapter_name(models[0])
        for model in models:
            model.load_lora_adapter(weights, adapter_name=name, metadata=metadata, _pipeline=self)
            loaded = name in getattr(model, "peft_config", {})
            count = len(get_peft_model_state_dict(model, adapter_name=name)) if loaded else 0
            if count < max(1, len(weights)):
                if loaded:
                    model.delete_adapters(name)
                title = self.backbone.title
                raise InputError(f"only {count} of this LoRA's {len(weights)} keys match {title}")

    def fuse_lora(self, components: list[str] | None = None, *args: Any, **kwargs: Any) -> None:
        super().fuse_lora(components or list(self._lora_loadable_modules), *args, **kwargs)

    def unfuse_lora(self, components: list[str] | None = None, **kwargs: Any) -> None:
        super().unfuse_lora(components or list(self._lora_loadable_modules), **kwargs)

    # Devices

    @property
    def execution_device(self) -> torch.device:
        if self._offloading:
            return self._offloading.device
        return get_module_execution_device(self.transformer)

    def fit_to_device(
        self, device: Any = None, memory: int | None = None, dtype: torch.dtype | None = None
    ) -> MemoryPlan:
        """Run on the best device, with as much offloading and VAE tiling as its memory needs.

        `memory` is the bytes to plan for, by default what is free. `dtype` is the one to compute
        in; offloaded weights keep their own in host memory. Returns the plan.
        """
        device = torch.device(device or get_device())
        memory = memory or offloading.free_memory(device)
        self.remove_all_hooks()
        offloading.move(self.vae, device, dtype and (self.backbone.vae_dtype or dtype))
        for small in filter(None, (self.control_model, self.image_encoder)):
            small.to(device)
        large = [model for model in (self.text_encoder, *self.transformers) if model is not None]
        sizes = [model.num_parameters() * (dtype or model.dtype).itemsize for model in large]
        if self.transformer_2 is not None:  # A pass holds both experts.
            sizes[-2:] = [sum(sizes[-2:])]
        room = (memory or 0) - sum(weight.nbytes for weight in self.vae.parameters())
        if memory:
            plan = offloading.choose_memory_plan(room, sizes)
        else:  # On a CPU, casting a whole model would copy it.
            plan = (
                "group_offload" if any(dtype not in (None, m.dtype) for m in large) else "resident"
            )
        for model in large if plan == "resident" else ():
            offloading.move(model, device, dtype)
        if room - sum(sizes) * (plan == "resident") < offloading.UNTILED_VAE_MEMORY:
            self.vae.enable_tiling()
        by_block = plan == "group_offload"
        self._offloading = None if plan == "resident" else Offloading(device, dtype, by_block)
        self.memory_plan = plan
        return plan

    @contextmanager
    def onloaded(self, model: nn.Module) -> Iterator[None]:
        """A large model can run inside the block, and is offloaded after it."""
        plan, device = self._offloading, self.execution_device
        if plan is None and get_module_execution_device(model) != device:
            # An adapter's transformer that was loaded after the base had been placed.
            plan = Offloading(device, by_block=not _has_model_offload(self.transformer))
        try:
            with plan.onloaded(model) if plan else nullcontext():
                yield
        finally:
            self.maybe_free_model_hooks()

    def maybe_free_model_hooks(self) -> None:
        """Offload every model, also under hooks that a stock pipeline installed."""
        super().maybe_free_model_hooks()
        for model in filter(_has_model_offload, self.components.values()):
            model._hf_hook.init_hook(model)

    def compile_repeated_blocks(self, **options: Any) -> None:
        """`torch.compile` the blocks of both passes' transformers."""
        for transformer in self.transformers:
            self.backbone.compile_blocks(transformer, **options)

    def enable_parallelism(self, config: Any) -> None:
        """Share each video among the ranks of a diffusers `ContextParallelConfig`."""
        for transformer in self.transformers:
            self.backbone.enable_parallelism(transformer, config)

    # Loading and saving

    @classmethod
    def from_pipe(cls, pipeline: Any, **kwargs: Any) -> Self:
        """Share the models of a stock Wan, VACE or CogVideoX pipeline.

        They keep their dtypes. A `dtype` casts them in place, but for the parts that need float32.
        """
        repos.check_base({**pipeline.config, "_class_name": type(pipeline).__name__})
        dtype = kwargs.pop("dtype", kwargs.pop("torch_dtype", None))
        if isinstance(pipeline, cls):
            shared = pipeline.components | pipeline.parameters
        elif missing := [name for name in repos.BASE_COMPONENTS if not hasattr(pipeline, name)]:
            raise InputError(f"ReMoVe cannot run on a {type(pipeline).__name__}: no {missing[0]}")
        else:
            names = (*repos.BASE_COMPONENTS, *repos.EXTRA_COMPONENTS)
            shared = {name: getattr(pipeline, name, None) for name in names}
            shared["boundary_ratio"] = pipeline.config.get("boundary_ratio")
        pipe = cls(**shared | kwargs)
        pipe._offloading = getattr(pipeline, "_offloading", None)
        pipe.set_progress_bar_config(**getattr(pipeline, "_progress_bar_config", {}))
        if not isinstance(dtype, dict):
            dtype = {"default": dtype, "vae": dtype and (pipe.backbone.vae_dtype or dtype)}
        for name, model in pipe.components.items():
            if isinstance(model, nn.Module) and (wanted := dtype.get(name, dtype.get("default"))):
                offloading.move(model, None, wanted)
        return pipe

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: PathLike, **kwargs: Any) -> Self:
        """Load a ReMoVe repo, or a stock base.

        It needs no `trust_remote_code` for a repo whose only code is what `save_pretrained` wrote.
        """
        source = str(pretrained_model_name_or_path)
        hub_options = {key: kwargs[key] for key in _HUB_OPTIONS if key in kwargs}
        kwargs = {"use_safetensors": True} | kwargs
        if repos.read_index(source, **hub_options)["_class_name"] != repos.PIPELINE_ENTRY:
            ours = {k: kwargs.pop(k) for k in ("landmark_models", "depth_model") & kwargs.keys()}
            return cls.from_pipe(DiffusionPipeline.from_pretrained(source, **kwargs), **ours)
        if not kwargs.get("trust_remote_code"):
            source = str(repos.local_folder(source, **hub_options))
            repos.check_code(source)
        # diffusers copies a repo's code to one place, where another rank may read it half written.
        with FileLock(Path(HF_MODULES_CACHE, "remove-diffusers.lock")):
            return super().from_pretrained(source, **kwargs | {"trust_remote_code": True})

    def save_pretrained(
        self,
        save_directory: PathLike,
        safe_serialization: bool = True,
        variant: str | None = None,
        max_shard_size: int | str | None = None,
        push_to_hub: bool = False,
        **kwargs: Any,
    ) -> None:
        """Write a repo that `DiffusionPipeline.from_pretrained(trust_remote_code=True)` loads."""
        if not safe_serialization:
            raise InputError("ReMoVe loads only safetensors; leave safe_serialization on")
        options = {"variant": variant, "max_shard_size": max_shard_size}
        save_repo(self, save_directory, push_to_hub, **options, **kwargs)

    def push_to_hub(self, repo_id: str, **kwargs: Any) -> None:
        with TemporaryDirectory() as folder:
            self.save_pretrained(folder, push_to_hub=True, repo_id=repo_id, **kwargs)


def _has_model_offload(model: Any) -> bool:
    return isinstance(getattr(model, "_hf_hook", None), CpuOffload)
