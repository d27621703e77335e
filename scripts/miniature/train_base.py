"""Train the transformer in the folder that train_vae.py wrote: image to video, with no guides.

python scripts/miniature/train_base.py CLIPS MODEL --seconds 720
"""

import argparse
from pathlib import Path

import torch
from diffusers import WanImageToVideoPipeline, WanTransformer3DModel
from fitting import fit, read_clips
from torch import Tensor

from remove_diffusers.backbones import as_pixels, backbone_of

BATCH = 8


def initialise(transformer: WanTransformer3DModel) -> None:
    transformer.condition_embedder.text_embedder.requires_grad_(False)
    torch.nn.init.zeros_(transformer.proj_out.weight)
    for block in transformer.blocks:
        # With one caption there is nothing to learn from text, so that branch adds exactly zero.
        for weight in (*block.attn2.parameters(), *block.norm2.parameters()):
            weight.requires_grad_(False).zero_()
        # Equal biases in the quickest row and column angles make a token attend to its own place
        # in every frame. Copying the room from the first frame would be slow to find otherwise.
        attention = block.attn1
        for layer, norm in ((attention.to_q, attention.norm_q), (attention.to_k, attention.norm_k)):
            bias = layer.bias.data.view(attention.heads, -1)
            bias[:, 24:32] = bias[:, 44:52] = 2.0
            norm.weight.data.view(attention.heads, -1)[0] = 2.0  # one head starts sharper


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("--seconds", type=float, default=720)
    options = parser.parse_args()

    pipe = WanImageToVideoPipeline.from_pretrained(options.model)
    transformer, backbone = pipe.transformer, backbone_of(pipe.vae, pipe.transformer)
    with torch.autocast("cpu", torch.bfloat16):
        latents = torch.cat(
            [
                backbone.encode_pixels(pipe.vae, as_pixels(part).flip(axes))
                for part in read_clips(options.clips).split(8)
                for axes in ([], [2, 4])  # as drawn, and mirrored and played backwards
            ]
        )
    prompt = torch.zeros(BATCH, 8, transformer.config.text_dim)

    def loss() -> Tensor:
        video = latents[torch.randint(len(latents), (BATCH,))]
        image, noise, level = video[:, :, :1], torch.randn_like(video), torch.rand(BATCH)
        return backbone.loss(transformer, pipe.scheduler, video, image, prompt, noise, level).mean()

    initialise(transformer)
    torch.manual_seed(0)
    fit(transformer, loss, options.seconds, peak_rate=4e-3)
    transformer.half().save_pretrained(options.model / "transformer")


if __name__ == "__main__":
    main()
