"""Steering by Wan2.2-Fun-5B-Control: a transformer of its own, converted as it loads."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from accelerate import init_empty_weights
from diffusers import FlowMatchEulerDiscreteScheduler, WanTransformer3DModel
from diffusers.loaders.single_file_utils import convert_wan_transformer_to_diffusers
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.functional import pad

from remove_diffusers.backbones import Backbone, as_pixels
from remove_diffusers.control import MeshDepthControlModel
from remove_diffusers.errors import InputError
from remove_diffusers.files import PathLike
from remove_diffusers.guides import GUIDES, Guide
from remove_diffusers.hub.repos import local_folder, stored_dtype
from remove_diffusers.offloading import move
from remove_diffusers.steering.adapter import ControlAdapter

_WEIGHTS = "diffusion_pytorch_model*.safetensors"
# The checkpoint's input channels, in order: noisy latents, the guide's, then the start frame's.
_LATENT, _GUIDE, _START = slice(0, 48), slice(48, 96), slice(96, 148)


class FunControl(ControlAdapter):
    source_repo = "alibaba-pai/Wan2.2-Fun-5B-Control"
    # From VideoX-Fun's examples/wan2.2_fun/predict_v2v_control_5b.py.
    defaults: ClassVar[Mapping[str, Any]] = {"guidance_scale": 6.0, "num_inference_steps": 40}
    extra_frames = 1

    @property
    def has_one_input(self) -> bool:
        """The public weights do. Those that were trained further have their own slots."""
        config = self.model.config
        is_public = config.trained_frames is None and self.lora is None
        return is_public and list(config.trained_slots) == ["depth"]

    @property
    def guides(self) -> dict[str, Guide]:
        return super().guides | ({"pose": GUIDES["fun"]["pose"]} if self.has_one_input else {})

    def default_slots(self, new_camera: bool) -> list[str]:
        """A skeleton cannot contradict the first frame, but neither can it move the background."""
        if self.has_one_input:
            return ["depth" if new_camera else "pose"]
        return super().default_slots(new_camera)

    @staticmethod
    def is_checkpoint(folder: Path) -> bool:
        """Whether a folder is in VideoX-Fun's layout."""
        config = folder / "config.json"
        return config.is_file() and b'"in_dim"' in config.read_bytes()

    @classmethod
    def from_checkpoint(cls, source: PathLike, dtype: Any = None, **hub_options: Any) -> Self:
        """Every name and shape must match. The weights stay mapped from their files."""
        folder = local_folder(source, allow_patterns="config.json", **hub_options)
        with init_empty_weights():
            transformer = WanTransformer3DModel(**_read_config(folder, source))
        folder = local_folder(source, allow_patterns=_WEIGHTS, **hub_options)
        weights = _read_weights(folder, transformer)

        patches = weights["patch_embedding.weight"]
        model = MeshDepthControlModel(
            inner_dim=len(patches), trained_slots=["depth"], fun_control=True, clothed=True
        )
        # With no reference image its latent is zero, which leaves only the convolution's bias.
        parts = {"slots.depth.weight": patches[:, _GUIDE], "start.weight": patches[:, _START]}
        model.load_state_dict(model.state_dict() | parts | {"reference": weights["ref_conv.bias"]})
        weights["patch_embedding.weight"] = patches[:, _LATENT].contiguous()
        transformer.load_state_dict({k: weights[k] for k in transformer.state_dict()}, assign=True)
        move(transformer.eval(), "cpu", dtype or stored_dtype(folder))
        # Made from the base's UniPC config, the scheduler would silently get shift 1.
        return cls(model, None, transformer, FlowMatchEulerDiscreteScheduler(shift=5.0))

    @staticmethod
    def saved_models(repo: Path, dtype: Any) -> tuple[Any, Any]:
        """The transformer and the scheduler in a ReMoVe repo."""
        folder = repo / "control_transformer"
        options = {"dtype": dtype or stored_dtype(folder), "use_safetensors": True}
        scheduler = FlowMatchEulerDiscreteScheduler.from_pretrained(repo / "control_scheduler")
        return WanTransformer3DModel.from_pretrained(folder, **options), scheduler

    def check(self, backbone: Backbone, transformer: Any) -> None:
        super().check(backbone, transformer)
        if self.transformer is None or self.scheduler is None:
            raise InputError(
                f"this adapter needs the transformer of {self.source_repo}; load that as an "
                "adapter first, or start from a repo that holds it"
            )

    @staticmethod
    def extra_latents(backbone: Backbone, vae: Any, images: Tensor, frames: int) -> dict[str, Any]:
        """Four channels that mark the known frame, then latents of the image and grey frames."""
        clips = (pad(as_pixels(one[None, None]), (0, 0, 0, 0, 0, frames - 1)) for one in images)
        latents = torch.cat([backbone.encode_pixels(vae, clip) for clip in clips])
        known = latents.new_zeros(len(latents), 4, *latents.shape[2:])
        known[:, :, 0] = 1
        return {"start": torch.cat([known, latents], dim=1)}

    @contextmanager
    def attach(
        self, backbone: Backbone, transformer: Any, offsets: Callable[[], Tensor]
    ) -> Iterator[None]:
        """The weights expect one frame of reference tokens before the video."""

        def add_frame(_: Any, args: tuple, kwargs: dict[str, Any]) -> tuple[tuple, dict[str, Any]]:
            """It has the video's noise level, not the first frame's zero."""
            latents, timestep = kwargs["hidden_states"], kwargs["timestep"]
            level = timestep[:, -1:].expand(-1, timestep.shape[1] // latents.shape[2])
            return args, kwargs | {
                "hidden_states": pad(latents, (0, 0, 0, 0, 1, 0)),
                "timestep": torch.cat([level, timestep], dim=1),
            }

        def add_offsets(_: Any, __: Any, tokens: Tensor) -> Tensor:
            assert self.model.reference is not None
            reference = self.model.reference.to(tokens).view(1, -1, 1, 1, 1)
            video = tokens[:, :, 1:] + offsets().to(tokens)
            return torch.cat([reference.expand_as(tokens[:, :, :1]), video], dim=2)

        with (
            transformer.register_forward_pre_hook(add_frame, with_kwargs=True),
            transformer.patch_embedding.register_forward_hook(add_offsets),
            transformer.register_forward_hook(lambda _, __, output: (output[0][:, :, 1:],)),
        ):
            yield


def _read_config(folder: Path, source: PathLike) -> dict[str, Any]:
    """The checkpoint's config as diffusers' arguments. Its `in_channels` is a stale alias."""
    config = json.loads((folder / "config.json").read_bytes())
    for key, value in {
        "in_dim": _START.stop,
        "out_dim": _LATENT.stop,
        "add_ref_conv": True,
    }.items():
        if config.get(key) != value:
            raise InputError(
                f"{source} is not Wan2.2-Fun-5B-Control: {key} is {config.get(key)}, not {value}"
            )
    same = ("patch_size", "num_layers", "ffn_dim", "freq_dim", "text_dim", "eps", "cross_attn_norm")
    return {key: config[key] for key in same if key in config} | {
        "in_channels": _LATENT.stop,
        "out_channels": _LATENT.stop,
        "num_attention_heads": config["num_heads"],
        "attention_head_dim": config["dim"] // config["num_heads"],
    }


def _read_weights(folder: Path, transformer: Any) -> dict[str, Tensor]:
    try:
        weights = {k: v for path in folder.glob(_WEIGHTS) for k, v in load_file(path).items()}
    except SafetensorError as error:
        raise InputError(f"{folder} is damaged ({error}); download it again") from error
    weights = convert_wan_transformer_to_diffusers(weights)
    expected = {key: list(value.shape) for key, value in transformer.state_dict().items()}
    width = expected["patch_embedding.bias"]
    expected["patch_embedding.weight"][1] = _START.stop
    expected |= {"ref_conv.bias": width, "ref_conv.weight": [*width, _LATENT.stop, 2, 2]}
    for key in sorted(expected.keys() | weights.keys()):
        shape = list(weights[key].shape) if key in weights else None
        if shape != expected.get(key):
            raise InputError(f"{key} in {folder} has the shape {shape}, not {expected.get(key)}")
    return weights
