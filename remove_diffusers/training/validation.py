"""Videos made during training, by the pipeline that users run, with the live weights."""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor

from remove_diffusers.pipeline import ReMoVePipeline
from remove_diffusers.training.components import load_text_models
from remove_diffusers.training.config import TrainingConfig
from remove_diffusers.training.model import GuidedTransformer
from remove_diffusers.video import read_video


class Validation:
    """Checks its cases when it is made, and keeps their embeddings rather than the text encoder."""

    def __init__(
        self, config: TrainingConfig, model: GuidedTransformer, vae: Any, device: torch.device
    ) -> None:
        self.model, self.vae, self.device, self.seed = model, vae, device, config.seed
        vae.enable_tiling()  # The training state stays on the device beside it.
        text_models = load_text_models(config.model, device)
        self.calls = []
        for case in config.validation:
            texts = [case.prompt, model.backbone.negative_prompt]
            prompt, negative = (model.backbone.encode_prompt(*text_models, text) for text in texts)
            call = {
                "image": read_video(case.image)[0],
                "prompt_embeds": prompt,
                "negative_prompt_embeds": negative,
                "mesh_video": case.mesh_video,
                "depth_video": case.depth_video,
                "pose_video": case.pose_video,
                "num_inference_steps": case.steps,
                "guidance_scale": case.guidance_scale,
            }
            self._pipeline().stream(**call)
            self.calls.append(call)

    def videos(self) -> list[tuple[Tensor, float]]:
        """Each case's frames (T, H, W, 3) from 0 to 1, and their rate."""
        self.vae.to(self.device)
        try:
            return [self._video(call) for call in self.calls]
        finally:
            self.vae.cpu()

    def _video(self, call: dict[str, Any]) -> tuple[Tensor, float]:
        generator = torch.Generator().manual_seed(self.seed)
        pipe = self._pipeline()
        out = pipe(**call, generator=generator, output_type="pt")
        return out.frames[0].permute(0, 2, 3, 1), out.fps

    def _pipeline(self) -> ReMoVePipeline:
        model = self.model
        # Sampling changes a scheduler's timesteps, so it gets one of its own.
        scheduler = deepcopy(model.scheduler)
        pipe = ReMoVePipeline(
            None,
            None,
            self.vae,
            model.transformer,
            scheduler,
            control_model=model.control,
            control_transformer=model.transformer,
            control_scheduler=scheduler,
        )
        pipe.set_progress_bar_config(disable=True)
        return pipe
