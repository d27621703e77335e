"""`generate` with Fun-Control, from random weights of the real sizes, dtypes and layouts.

    python benchmarks/full_size.py CLIP FOLDER [--card-gib 12]

FOLDER gets 44 GB of weights, which later runs use again. A GPU makes 121 frames of 1280x704, and
a CPU 5 frames of 256x160. Random weights draw nobody, so the frames of CLIP take the place of the
coarse video once it has been decoded. Anonymous memory is read from Linux's /proc.
"""

import json
import re
import shutil
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any
from unittest.mock import patch

import torch
import typer
from diffusers import AutoencoderKLWan, WanTransformer3DModel
from huggingface_hub import split_torch_state_dict_into_shards
from PIL import Image
from real_configs import TEXT_ENCODER, TRANSFORMERS, VAES
from safetensors.torch import save_file
from transformers import UMT5Config, UMT5EncoderModel

from remove_diffusers import ReMoVePipeline
from remove_diffusers.cli import main as run_command
from remove_diffusers.pipeline import pipeline_remove
from remove_diffusers.video import read_video

TINY = Path(__file__).parents[1] / "tests" / "pipeline" / "fun_control"  # for the small files
GIB = 2**30
# From diffusers' names to those of the public checkpoint, in this order.
FUN_NAMES = {
    r"^scale_shift_table": "head.modulation",
    r"scale_shift_table": "modulation",
    r"^proj_out": "head.head",
    r"attn1": "self_attn",
    r"attn2": "cross_attn",
    r"to_out\.0": "o",
    r"to_([qkv])": r"\1",
    r"norm2": "norm3",
    r"net\.0\.proj": "0",
    r"net\.2": "2",
    r"condition_embedder\.(time|text)_embedder\.linear_1": r"\1_embedding.0",
    r"condition_embedder\.(time|text)_embedder\.linear_2": r"\1_embedding.2",
    r"condition_embedder\.time_proj": "time_projection.1",
}


def write_random(shapes: dict[str, torch.Tensor], folder: Path, stem: str, shard: str) -> None:
    """Weights like the meta tensors `shapes`. All are views of one random pool, for speed."""
    pool = torch.randn(2**20 + 7)
    split = split_torch_state_dict_into_shards(
        shapes, filename_pattern=f"{stem}{{suffix}}.safetensors", max_shard_size=shard
    )

    def like(meta: torch.Tensor) -> torch.Tensor:
        scaled = (pool * min(0.02, (meta.numel() / len(meta)) ** -0.5)).to(meta.dtype)
        return scaled.repeat(meta.numel() // len(pool) + 1)[: meta.numel()].view(meta.shape)

    for name, keys in split.filename_to_tensors.items():
        save_file({key: like(shapes[key]) for key in keys}, folder / name, {"format": "pt"})
    if split.is_sharded:
        index = {"metadata": split.metadata, "weight_map": split.tensor_to_filename}
        (folder / f"{stem}.safetensors.index.json").write_text(json.dumps(index))


def build(folder: Path) -> None:
    base, control = folder / "base", folder / "control"
    shutil.copytree(
        TINY, folder, ignore=shutil.ignore_patterns("*.safetensors"), dirs_exist_ok=True
    )
    with torch.device("meta"):
        transformer = WanTransformer3DModel(**TRANSFORMERS["wan"])
        vae = AutoencoderKLWan(**VAES["wan"])
        text = UMT5EncoderModel(UMT5Config(**TEXT_ENCODER)).bfloat16()
    for name, model in (("transformer", transformer), ("vae", vae)):  # float32, as published
        model.save_config(base / name)
        write_random(model.state_dict(), base / name, "diffusion_pytorch_model", "5GB")
    text.config.save_pretrained(base / "text_encoder")
    write_random(dict(text.named_parameters()), base / "text_encoder", "model", "5GB")

    sizes, width = TRANSFORMERS["wan"], transformer.patch_embedding.out_channels
    shapes = {"ref_conv.weight": (width, 48, 2, 2), "ref_conv.bias": (width,)}
    for name, weight in transformer.state_dict().items():
        for ours, theirs in FUN_NAMES.items():
            name = re.sub(ours, theirs, name)
        shapes[name] = (width, 148, 1, 2, 2) if name == "patch_embedding.weight" else weight.shape
    metas = {k: torch.empty(v, dtype=torch.bfloat16, device="meta") for k, v in shapes.items()}
    write_random(metas, control, "diffusion_pytorch_model", "20GB")
    config = json.loads((control / "config.json").read_text())
    config |= {key: sizes[key] for key in ("num_layers", "ffn_dim")}
    config |= {"dim": width, "num_heads": 24, "freq_dim": 256, "text_dim": 4096}
    (control / "config.json").write_text(json.dumps(config))


class Meter:
    """Prints each step's time and its peaks of memory."""

    def __init__(self) -> None:
        self.start, self.peak, self.overall = time.perf_counter(), 0, 0
        threading.Thread(target=self._sample, daemon=True).start()

    def _sample(self) -> None:
        while True:
            status = Path("/proc/self/status").read_text()
            self.peak = max(self.peak, 1024 * int(status.partition("RssAnon:")[2].split()[0]))
            time.sleep(0.02)

    def end(self, step: str) -> None:
        line = f"{step}: {time.perf_counter() - self.start:.1f} s, host {self.peak / 1e9:.1f} GB"
        if torch.cuda.is_available():
            line += f", card {torch.cuda.max_memory_allocated() / GIB:.1f} GiB"
            torch.cuda.reset_peak_memory_stats()
        print(line, flush=True)
        self.start, self.peak, self.overall = time.perf_counter(), 0, max(self.overall, self.peak)


def main(
    clip: Path,
    folder: Path,
    steps: int = 1,
    card_gib: Annotated[float | None, typer.Option(help="Act as a card this small.")] = None,
    depth_model: str | None = None,
) -> None:
    if not (folder / "control" / "diffusion_pytorch_model.safetensors").exists():
        with ProcessPoolExecutor(1) as builder:  # Its memory must not count.
            builder.submit(build, folder).result()
    size, length = ((1280, 704), 121) if torch.cuda.is_available() else ((256, 160), 5)
    real = read_video(clip).resampled(size, length=length)
    Image.fromarray(real[0]).save(folder / "image.png")
    if card_gib:  # A desktop and CUDA itself take about 1 GiB of a card.
        free, total = int((card_gib - 1) * GIB), torch.cuda.mem_get_info()[1]
        torch.cuda.set_per_process_memory_fraction(free / total)
        patch("torch.cuda.mem_get_info", return_value=(free, total)).start()
    patch.object(pipeline_remove, "as_frames", lambda _: real.tensor()[None]).start()
    meter, call = Meter(), ReMoVePipeline.__call__

    def measured(pipe: ReMoVePipeline, **arguments: Any) -> Iterator[Any]:
        meter.end("loading")
        stages = call(pipe, **arguments, stream=True)
        meter.end("prompts")
        for stage, out in stages:
            yield stage, out
            meter.end(stage)

    out = folder / f"out-{card_gib}"
    shutil.rmtree(out, ignore_errors=True)
    options = {"model": folder / "base", "adapter": folder / "control", "out": out, "steps": steps}
    options |= {"image": folder / "image.png", "prompt": "a person walks", "frames": length}
    options |= {"size": "{}x{}".format(*size), "depth-model": depth_model}
    line = [f"--{name}={value}" for name, value in options.items() if value]
    with patch.object(ReMoVePipeline, "stream", measured), suppress(SystemExit):
        run_command(["generate", *line])
    made = read_video(out / "guided.mp4")
    print(f"{len(made)} frames of {made.size}; peak anonymous memory {meter.overall / 1e9:.1f} GB")


if __name__ == "__main__":
    typer.run(main)
