"""`ReMoVePipeline`: the five steps, in order."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from diffusers import DiffusionPipeline, ModelMixin, SchedulerMixin
from diffusers.utils import BaseOutput
from diffusers.utils.torch_utils import get_module_execution_device
from diffusers.video_processor import VideoProcessor
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from remove_diffusers.backbones import Backbone, as_pixels, backbone_of
from remove_diffusers.background import DepthModel
from remove_diffusers.camera import Size
from remove_diffusers.conditions import ConditionBuilder, Conditions, RecoveredClip
from remove_diffusers.control import ControlLora, MeshDepthControlModel
from remove_diffusers.errors import InputError
from remove_diffusers.pipeline import guards
from remove_diffusers.pipeline.adapters import AdapterMixin
from remove_diffusers.pipeline.arguments import Arguments
from remove_diffusers.pipeline.devices import DeviceMixin
from remove_diffusers.pipeline.passes import Passes, stretched
from remove_diffusers.pipeline.plan import Plan, settle
from remove_diffusers.pipeline.shots import Shot
from remove_diffusers.pipeline.storage import StorageMixin
from remove_diffusers.tracking import LandmarkModels
from remove_diffusers.video import Video, read_video


@dataclass
class ReMoVeOutput(BaseOutput):
    """Each field but `fps` has one entry for each video. Steps that did not run leave None."""

    frames: Any = None  # the guided videos, as `output_type` asks
    coarse_frames: Any = None
    conditions: list[Conditions] | None = None
    clips: list[RecoveredClip] | None = None  # can be drawn from other cameras
    latents: Tensor | None = None  # of the latest pass, for `ReMoVePipeline.decode`
    fps: float | None = None


Stages = Iterator[tuple[str, ReMoVeOutput]]


class ReMoVePipeline(StorageMixin, AdapterMixin, DeviceMixin, DiffusionPipeline):
    """Image to video, twice: the second pass follows the first one's motion, repaired in 3D.

    The first five components are those of Wan2.2-TI2V-5B or CogVideoX-1.5-5B-I2V, and the
    `control_*` ones are the parts of a `ControlAdapter`. `depth_model` names a metric depth model.
    """

    model_cpu_offload_seq = "text_encoder->transformer->control_transformer->vae"
    _exclude_from_cpu_offload = ("control_model",)
    _callback_tensor_inputs = ("latents", "prompt_embeds", "negative_prompt_embeds")
    _optional_components = [  # noqa: RUF012
        "control_model",
        "control_lora",
        "control_transformer",
        "control_scheduler",
        "landmark_models",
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
        )
        self.register_to_config(depth_model=depth_model)
        self.depth_model = depth_model
        self.backbone: Backbone = backbone_of(vae, transformer)
        self.video_processor = VideoProcessor(vae_scale_factor=self.backbone.spatial_stride)
        self.current_pass: str | None = None  # "coarse" or "guided", for step callbacks
        self._running: Any = None
        self._depth = DepthModel()
        self._guidance_scale = self.backbone.guidance_scale
        self._interrupt = False

    def __call__(
        self, image: Any = None, prompt: Any = None, *, return_dict: bool = True, **arguments: Any
    ) -> Any:
        """Make guided videos. `Arguments` lists what this takes; it returns a `ReMoVeOutput`."""
        ((_, output),) = deque(self.stream(image, prompt, **arguments), maxlen=1)
        return output if return_dict else (output.frames, output.coarse_frames, output.conditions)

    def stream(self, image: Any = None, prompt: Any = None, **arguments: Any) -> Stages:
        """Check the arguments now, then yield each stage's name with all that is made so far.

        The stages are coarse_latents, coarse, motion, conditions, guided_latents and guided, less
        those that the arguments make needless. To cancel, stop iterating.
        """
        if self.control_adapter is None:
            raise InputError("there is no control adapter to guide with; call load_control_adapter")
        self.control_adapter.check(self.backbone, self.transformer)
        given = Arguments.of(image=image, prompt=prompt, **arguments)
        plan = settle(given, self.backbone, self.control_model.config)
        builders = self._condition_builders(plan)
        with torch.no_grad():
            return self._run(plan, Passes(self, plan), builders)

    @torch.no_grad()
    def _run(self, plan: Plan, passes: Passes, builders: dict[Shot, ConditionBuilder]) -> Stages:
        self._interrupt = False
        out, output_type = ReMoVeOutput(fps=plan.fps), plan.arguments.output_type
        coarse = [shot.coarse_video for shot in plan.shots]
        guides = [shot.guides for shot in plan.shots]

        # 1. The coarse video.
        if plan.needs_coarse_pass:
            yield "coarse_latents", (out := replace(out, latents=passes.coarse()))
            pixels = self._decoded(out.latents, plan.size)
            coarse = [read_video(_as_frames(clip), plan.fps) for clip in pixels]
            frames = (
                out.latents if output_type == "latent" else self._formatted(pixels, output_type)
            )
            del pixels
            yield "coarse", (out := replace(out, coarse_frames=frames))
        elif all(coarse) and output_type != "latent":
            frames = torch.stack([video.resampled(plan.size).tensor() for video in coarse if video])
            out = replace(out, coarse_frames=self._formatted(as_pixels(frames), output_type))

        # 2. Its motion, recovered and repaired. Videos with the same inputs share the work.
        if plan.slots_to_draw and not self.interrupt:
            sources = [(builders[s], v or s.image) for s, v in zip(plan.shots, coarse, strict=True)]
            clips = {(builder, v): builder.recover(v) for builder, v in dict.fromkeys(sources)}
            yield "motion", (out := replace(out, clips=[clips[key] for key in sources]))

            # 3 and 4. The mesh video and the depth video, from the target camera.
            drawn = {key: clip.conditions(key[0].camera, plan.size) for key, clip in clips.items()}
            yield "conditions", (out := replace(out, conditions=[drawn[key] for key in sources]))
            videos = {key: self._guide_videos(conditions) for key, conditions in drawn.items()}
            guides = [videos[key] | given for key, given in zip(sources, guides, strict=True)]

        # 5. The guided video. An interrupted call has none, rather than one that is not guided.
        if not self.interrupt:
            yield "guided_latents", (out := replace(out, latents=passes.guided(guides)))
            yield "guided", replace(out, frames=self.decode(out["latents"], output_type))

    def _condition_builders(self, plan: Plan) -> dict[Shot, ConditionBuilder]:
        """Steps 2 to 4 for each shot, with their inputs and models checked before step 1."""
        device, builders = get_module_execution_device(self.transformer), {}
        wanted = DepthModel(self.depth_model, device)
        if (wanted.name, wanted.device) != (self._depth.name, self._depth.device):
            self._depth = wanted  # kept, since it holds its weights once they have loaded
        for shot in dict.fromkeys(plan.shots if plan.slots_to_draw else []):
            builders[shot] = ConditionBuilder(
                shot.camera,
                shot.portrait,
                shot.motion,
                subject=plan.arguments.subject,
                refine=plan.arguments.refine,
                body=plan.arguments.body,
                depth_model=self._depth,
                landmark_models=self.landmark_models,
                device=device,
            )
            builders[shot].models.check()
        return builders

    def _guide_videos(self, conditions: Conditions) -> dict[str, Video]:
        depth = conditions.depth_video(self.control_model.encoding)
        return {"mesh": read_video(conditions.mesh), "depth": read_video(depth)}

    def decode(self, latents: Tensor, output_type: str = "np") -> Any:
        """Frames from the latents that `output_type="latent"` returns."""
        if output_type == "latent":
            return latents
        return self._formatted(self._decoded(latents), output_type)

    def _decoded(self, latents: Any, size: Size | None = None) -> Tensor:
        """(B, 3, T, H, W) in [-1, 1]."""
        try:
            pixels = self.backbone.decode(self.vae, self.backbone.stock_layout(latents))
        finally:
            self.maybe_free_model_hooks()
        guards.check_finite(pixels, "the decoded frames")
        # Off the accelerator, where the next pass needs the room.
        pixels = pixels.cpu()
        return stretched(pixels.flatten(0, 1), size).unflatten(0, (-1, 3)) if size else pixels

    def _formatted(self, pixels: Tensor, output_type: str) -> Any:
        return self.video_processor.postprocess_video(pixels, output_type)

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


def _as_frames(pixels: Tensor) -> Tensor:
    """uint8 (T, H, W, 3) for (3, T, H, W) in [-1, 1]."""
    levels = pixels.float().add(1).mul_(127.5).round_().clamp_(0, 255)
    return levels.to(torch.uint8).permute(1, 2, 3, 0).contiguous()
