"""How closely the miniature's person follows the mesh, on motions that it never saw.

    python scripts/miniature/draw_clips.py MOCAP CLIPS --split test
    python benchmarks/miniature.py CLIPS --picture miniature.png

The person is the pixels in which a channel differs from the known empty room by over 40 of 255.
The figure is their IoU with the mesh's mask over a clip, less its given first frame.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from remove_diffusers.backbones import as_pixels
from remove_diffusers.conditions import build_conditions
from remove_diffusers.demo import miniature
from remove_diffusers.video import read_video

THRESHOLDS = (30, 40, 50)
BATCH = 24


def read_case(caption: Path) -> dict[str, Tensor]:
    """A drawn clip, its empty room, and its conditions as inference makes them."""
    video = read_video(caption.with_suffix(".mp4"))
    conditions = build_conditions(
        video,
        motion=caption.with_suffix(".motion.npz"),
        refine=False,
        background_depth=torch.from_numpy(np.load(caption.with_suffix(".depth.npy"))),
        size=miniature.SIZE,
        device="cpu",
    )
    return {
        "true": video.resampled(miniature.SIZE).tensor(),
        "empty": read_video(caption.with_suffix(".empty.png")).resampled(miniature.SIZE).tensor(),
        "mesh": conditions.mesh,
        "depth": conditions.depth_video(),
        "mask": conditions.mask,
    }


def videos(pipe: Any, cases: dict[str, Tensor]) -> dict[str, Tensor]:
    """Each way to make the clips of one batch, as uint8 (B, T, H, W, 3)."""
    images = cases["true"][:, 0].permute(0, 3, 1, 2) / 255
    backbone = pipe.backbone

    def run(pipeline: Any, **guides: Tensor) -> Tensor:
        return pipeline(
            image=images if pipeline is stock else list(cases["true"][:, 0]),
            prompt=[miniature.PROMPT] * len(images),
            generator=torch.Generator().manual_seed(0),
            output_type="pt",
            **{f"{slot}_video": list(clips) for slot, clips in guides.items()},
            **{key: value for key, value in miniature.SETTINGS.items() if key != "fps"},
        ).frames.cpu()

    names = ("tokenizer", "text_encoder", "vae", "transformer", "scheduler")
    stock = backbone.stock_pipeline(**{name: getattr(pipe, name) for name in names})
    stock.set_progress_bar_config(disable=True)
    decoded = backbone.decode(pipe.vae, backbone.encode_pixels(pipe.vae, as_pixels(cases["true"])))
    mesh, depth = cases["mesh"], cases["depth"]
    made = {
        "the VAE's round trip": (decoded.cpu().transpose(1, 2) + 1) / 2,
        "mesh and depth": run(pipe, mesh=mesh, depth=depth),
        "mesh": run(pipe, mesh=mesh),
        "depth": run(pipe, depth=depth),
        "unguided": run(stock),
        "another clip's conditions": run(pipe, mesh=mesh.roll(1, 0), depth=depth.roll(1, 0)),
    }
    return {"the drawn clip": cases["true"]} | {
        name: frames.mul(255).round().byte().permute(0, 1, 3, 4, 2) for name, frames in made.items()
    }


def overlap(frames: Tensor, cases: dict[str, Tensor]) -> Tensor:
    """IoU (B, thresholds)."""
    difference = (frames[:, 1:].short() - cases["empty"]).abs_().amax(-1).flatten(1)
    mask = cases["mask"][:, 1:].flatten(1)
    people = [difference > threshold for threshold in THRESHOLDS]
    return torch.stack([(p & mask).sum(1) / (p | mask).sum(1) for p in people], dim=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path)
    parser.add_argument("--model", type=Path, default=miniature.FOLDER)
    parser.add_argument("--picture", type=Path, help="where to save the first clips' last frames")
    options = parser.parse_args()

    # Shuffled, so that "another clip" is not the next take of the same action.
    captions = np.random.default_rng(0).permutation(sorted(options.clips.glob("*.txt")))
    pipe = miniature.load_miniature(options.model).to(
        "cuda" if torch.cuda.is_available() else "cpu"
    )
    scores = []
    for part in np.array_split(captions, -(-len(captions) // BATCH)):
        cases = torch.utils.data.default_collate([read_case(caption) for caption in part])
        made = videos(pipe, cases)
        if options.picture and not scores:
            rows = [cases["true"][:, :1], cases["mesh"], made["mesh and depth"], made["unguided"]]
            sheet = torch.cat([torch.cat(list(row[:8, -1]), dim=1) for row in rows])
            Image.fromarray(sheet.numpy()).save(options.picture, quality=92)
        scores.append({name: overlap(frames, cases) for name, frames in made.items()})

    print(f"Mean IoU over {len(captions)} clips, by threshold {THRESHOLDS}")
    for name in scores[0]:
        means = torch.cat([score[name] for score in scores]).mean(0)
        print(f"{name:<26}", *(f"{mean:.3f}" for mean in means))


if __name__ == "__main__":
    main()
