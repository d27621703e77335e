"""Turn Wan2.2-TI2V-5B and Wan2.2-Fun-5B-Control into one repo that ReMoVePipeline loads.

    python conversion_scripts/convert_wan_fun_control.py --out remove-wan \\
        --base Wan-AI/Wan2.2-TI2V-5B-Diffusers --control alibaba-pai/Wan2.2-Fun-5B-Control

Weights keep their dtypes and pass through memory one shard at a time.
"""

import json
from pathlib import Path
from typing import Annotated, Any

import torch
import typer
from diffusers import FlowMatchEulerDiscreteScheduler, WanTransformer3DModel
from diffusers.loaders.single_file_utils import convert_wan_transformer_to_diffusers
from huggingface_hub import split_torch_state_dict_into_shards
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from remove_diffusers.backbones import WanBackbone, load_backbone
from remove_diffusers.cli.console import reporting_errors, summarise
from remove_diffusers.errors import InputError
from remove_diffusers.hub import ControlAdapter
from remove_diffusers.hub.packing import packed_repo
from remove_diffusers.hub.repos import local_folder

WEIGHTS = "diffusion_pytorch_model{suffix}.safetensors"
SHARD_SIZE = "2GB"
# The checkpoint's input channels, in order: noisy latents, depth latents, then the start frame.
LATENT, DEPTH, START = slice(0, 48), slice(48, 96), slice(96, 148)


def main(
    base: Annotated[str, typer.Option(help="Wan2.2-TI2V-5B for diffusers: a folder or Hub repo.")],
    control: Annotated[str, typer.Option(help="Wan2.2-Fun-5B-Control: a folder or Hub repo.")],
    out: Annotated[Path, typer.Option(help="The folder to write. It must be new or empty.")],
) -> None:
    """Convert the public depth-control weights, exactly, into ReMoVe's depth slot."""
    backbone = load_backbone(base)
    if not isinstance(backbone, WanBackbone):
        raise InputError(f"--base is {backbone.title}; Fun-Control needs {WanBackbone.title}")
    source = local_folder(control, allow_patterns=["config.json", WEIGHTS.format(suffix="*")])
    with torch.device("meta"):
        transformer = WanTransformer3DModel(**read_config(source))
    locations = locate_weights(source, transformer)

    model = backbone.new_control_model(trained_slots=["depth"], fun_control=True)
    patches = read_tensor(*locations["patch_embedding.weight"])
    state = {
        "slots.mesh.weight": torch.zeros_like(patches[:, DEPTH]),
        "slots.depth.weight": patches[:, DEPTH],
        "start.weight": patches[:, START],
        # With no reference image its latent is zero, which leaves the convolution's bias.
        "reference": read_tensor(*locations["ref_conv.bias"]),
    }
    if len(patches) != backbone.inner_dim:
        raise InputError(f"{control} is {len(patches)} wide, and {base} {backbone.inner_dim}")
    model.load_state_dict(state)

    # Built afresh: from the base's UniPC config it would silently get shift 1.
    scheduler = FlowMatchEulerDiscreteScheduler(shift=5.0)
    with packed_repo(base, ControlAdapter(model, None, transformer, scheduler), out) as folder:
        write_transformer(transformer, locations, folder / "control_transformer")
    summarise([out])


def read_config(source: Path) -> dict[str, Any]:
    """The checkpoint's config as diffusers' arguments. Its `in_channels` is a stale alias."""
    config = json.loads((source / "config.json").read_bytes())
    needed = {"in_dim": START.stop, "out_dim": LATENT.stop, "add_ref_conv": True}
    for key, value in needed.items():
        if config.get(key) != value:
            raise InputError(
                f"{source} is not Wan2.2-Fun-5B-Control: {key} is {config.get(key)}, not {value}"
            )
    same = ("patch_size", "num_layers", "ffn_dim", "freq_dim", "text_dim", "eps", "cross_attn_norm")
    return {key: config[key] for key in same if key in config} | {
        "in_channels": LATENT.stop,
        "out_channels": LATENT.stop,
        "num_attention_heads": config["num_heads"],
        "attention_head_dim": config["dim"] // config["num_heads"],
    }


def locate_weights(source: Path, transformer: Any) -> dict[str, tuple[Path, str]]:
    """Each tensor's file and key, by its name in diffusers. Names and shapes must all match."""
    found = {}
    for path in sorted(source.glob(WEIGHTS.format(suffix="*"))):
        try:
            with safe_open(path, "pt") as file:
                for key in file.keys():  # noqa: SIM118
                    found[key] = (path, key, file.get_slice(key).get_shape())
        except SafetensorError as error:
            raise InputError(f"{path} is damaged ({error}); download it again") from error
    found = convert_wan_transformer_to_diffusers(found)

    expected = {key: list(value.shape) for key, value in transformer.state_dict().items()}
    width = expected["patch_embedding.bias"]
    expected["patch_embedding.weight"][1] = START.stop
    expected |= {"ref_conv.bias": width, "ref_conv.weight": [*width, LATENT.stop, 2, 2]}
    for key in sorted(expected.keys() | found.keys()):
        shape = found[key][2] if key in found else None
        if shape != expected.get(key):
            raise InputError(f"{key} in {source} has the shape {shape}, not {expected.get(key)}")
    return {name: (path, key) for name, (path, key, _) in found.items()}


def read_tensor(path: Path, key: str) -> torch.Tensor:
    with safe_open(path, "pt") as file:
        return file.get_tensor(key)


def write_transformer(transformer: Any, locations: dict[str, Any], folder: Path) -> None:
    transformer.save_config(folder)
    shards = split_torch_state_dict_into_shards(
        transformer.state_dict(), filename_pattern=WEIGHTS, max_shard_size=SHARD_SIZE
    )
    total = 0
    for name, keys in shards.filename_to_tensors.items():
        shard = {key: read_tensor(*locations[key]) for key in keys}
        if "patch_embedding.weight" in shard:
            shard["patch_embedding.weight"] = shard["patch_embedding.weight"][
                :, LATENT
            ].contiguous()
        total += sum(tensor.nbytes for tensor in shard.values())
        save_file(shard, folder / name, {"format": "pt"})
    if shards.is_sharded:
        index = {"metadata": {"total_size": total}, "weight_map": shards.tensor_to_filename}
        (folder / f"{WEIGHTS.format(suffix='')}.index.json").write_text(json.dumps(index, indent=2))


if __name__ == "__main__":
    with reporting_errors():
        typer.run(main)
