"""`MeshDepthControlModel`: guide latents in, an offset for each of the video's tokens out."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any, Self

import torch
from diffusers import ConfigMixin, ModelMixin
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn

from remove_diffusers.errors import InputError
from remove_diffusers.guides import DepthEncoding, DepthGuide

FORMAT_VERSION = 1
SLOTS = ("mesh", "depth", "pose")
_ALWAYS_STORED = ("mesh", "depth")


class MeshDepthControlModel(ModelMixin, ConfigMixin):
    """One patch projection for each guide. All start at zero, so a new model changes nothing.

    `Backbone.new_control_model` fills in the first five arguments.

    Args:
        backbone: The family of the base model, "wan" or "cogvideox".
        base_model: The base model's name, for messages and cards.
        latent_channels: Channels of the VAE's latents.
        inner_dim: Width of the transformer's tokens.
        patch_size: The transformer's patch, in latent (frames, rows, columns).
        trained_slots: The guides that the weights understand: any of "mesh", "depth" and "pose".
        trained_frames: The longest clip seen in training. Longer calls get a warning.
        depth_encoding: The fields of `DepthEncoding`, where they differ from its defaults.
        clothed: Whether the depth that it was trained on had clothes, hair and things that move.
            Unless stated, only Fun-Control's own weights were.
        lora_config: The PEFT settings of the LoRA that was trained with these weights, if any.
        fun_control: The weights descend from Wan2.2-Fun-Control. They then need its transformer,
            read the start frame as a third input, and put a reference frame before the video.
    """

    @register_to_config
    def __init__(
        self,
        backbone: str = "wan",
        base_model: str = "Wan-AI/Wan2.2-TI2V-5B-Diffusers",
        latent_channels: int = 48,
        inner_dim: int = 3072,
        patch_size: Sequence[int] = (1, 2, 2),
        trained_slots: Sequence[str] = _ALWAYS_STORED,
        trained_frames: int | None = None,
        depth_encoding: Mapping[str, Any] | None = None,
        lora_config: Mapping[str, Any] | None = None,
        fun_control: bool = False,
        format_version: int = FORMAT_VERSION,
        clothed: bool | None = None,
    ) -> None:
        super().__init__()
        if format_version > FORMAT_VERSION:
            raise InputError("this control adapter is of a newer format; upgrade remove-diffusers")
        if not trained_slots or not set(trained_slots) <= set(SLOTS):
            raise InputError(f"trained_slots is {trained_slots}; choose from {SLOTS}")

        def projection(channels: int) -> nn.Conv3d:
            frames, rows, columns = patch_size
            patch = (frames, rows, columns)
            layer = nn.Conv3d(channels, inner_dim, patch, stride=patch, bias=False)
            nn.init.zeros_(layer.weight)
            return layer

        stored = dict.fromkeys([*_ALWAYS_STORED, *trained_slots])
        self.slots = nn.ModuleDict({slot: projection(latent_channels) for slot in stored})
        # Four mask channels, then the latents: see `FunControl.extra_latents`.
        self.start = projection(4 + latent_channels) if fun_control else None
        self.reference = nn.Parameter(torch.zeros(inner_dim)) if fun_control else None

    @property
    def encoding(self) -> DepthEncoding:
        """How these weights expect metres to be turned into grey."""
        return DepthEncoding(**self.config.depth_encoding or {})

    @property
    def depth_guide(self) -> DepthGuide:
        """The depth as these weights were trained on it."""
        config = self.config
        is_public = config.fun_control and not config.lora_config
        return DepthGuide(self.encoding, is_public if config.clothed is None else config.clothed)

    def train_slots(self, slots: Sequence[str]) -> None:
        """Make these the trained slots. A new one starts at zero, or as Fun-Control's one input."""
        for slot in slots:
            if slot not in self.slots:
                self.slots[slot] = deepcopy(self.slots["depth"])
                if not self.config.fun_control:
                    nn.init.zeros_(self.get_parameter(f"slots.{slot}.weight"))
        for slot in set(self.slots) - {*_ALWAYS_STORED, *slots}:
            del self.slots[slot]
        for slot, projection in self.slots.items():
            projection.requires_grad_(slot in slots)
        self.register_to_config(trained_slots=list(slots))

    def forward(
        self,
        guides: Mapping[str, Tensor],
        strengths: Mapping[str, float | Tensor] | None = None,
        start: Tensor | None = None,
    ) -> Tensor:
        """An offset for each patch of the video, (B, inner_dim, frames, rows, columns).

        Args:
            guides: Latents (B, C, F, h, w) by slot, from `Backbone.encode_video`.
            strengths: A factor by slot: a number, or (B,) to drop guides from single samples.
            start: From `FunControl.extra_latents`, for `fun_control` weights only.
        """
        terms = []
        for slot, latents in guides.items():
            strength = torch.as_tensor((strengths or {}).get(slot, 1.0)).to(latents)
            scaled = latents * strength.view(-1, 1, 1, 1, 1)
            # Fun-Control's one input, which is stored as the depth's, takes a pose too.
            projection = self.slots[slot if slot in self.slots else "depth"]
            terms.append(projection(scaled.to(self.dtype)))
        if self.start is not None:
            assert start is not None
            terms.append(self.start(start.to(self.dtype)))
        return sum(terms[1:], terms[0])

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, **kwargs: Any) -> Self:
        """As in diffusers, but from safetensors only, and every key must match."""
        kwargs |= {"use_safetensors": True, "output_loading_info": True}
        model, found = super().from_pretrained(pretrained_model_name_or_path, **kwargs)
        if stray := [*found["missing_keys"], *found["unexpected_keys"]]:
            raise InputError(
                f"the control weights in {pretrained_model_name_or_path} do not match their "
                f"config, first at {stray[0]}"
            )
        return model
