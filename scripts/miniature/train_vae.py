"""Train the miniature's VAE, and write it into a Wan folder whose transformer is still random.

python scripts/miniature/train_vae.py CLIPS OUT --seconds 400
"""

import argparse
from pathlib import Path

import torch
from diffusers import (
    AutoencoderKLWan,
    UniPCMultistepScheduler,
    WanImageToVideoPipeline,
    WanTransformer3DModel,
)
from diffusers.models.autoencoders.autoencoder_kl_wan import patchify, unpatchify
from diffusers.models.autoencoders.vae import DiagonalGaussianDistribution
from fitting import fit, read_clips
from tokenizers import Tokenizer, models, pre_tokenizers
from torch import Tensor
from transformers import PreTrainedTokenizerFast, UMT5Config, UMT5EncoderModel

from remove_diffusers.backbones import as_pixels
from remove_diffusers.demo.miniature import PROMPT

CHANNELS, PATCH, TEXT_WIDTH = 12, 4, 8
BATCH, CROP, KEPT_OUT = 4, 64, 16


def new_vae() -> AutoencoderKLWan:
    """It shrinks time twofold and each side eightfold, half as much as the real one."""
    return AutoencoderKLWan(
        base_dim=32,
        z_dim=CHANNELS,
        dim_mult=[1, 1],
        num_res_blocks=0,
        temperal_downsample=[True],
        is_residual=True,
        patch_size=PATCH,
        in_channels=3 * PATCH**2,
        out_channels=3 * PATCH**2,
        scale_factor_spatial=2 * PATCH,
        scale_factor_temporal=2,
    )


def new_pipeline(vae: AutoencoderKLWan) -> WanImageToVideoPipeline:
    words = ["<pad>", "</s>", "<unk>", *dict.fromkeys(PROMPT.split())]
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    text = UMT5Config(
        vocab_size=len(words), d_model=TEXT_WIDTH, d_kv=4, d_ff=8, num_layers=1, num_heads=1
    )
    return WanImageToVideoPipeline(
        tokenizer=PreTrainedTokenizerFast(
            tokenizer_object=tokenizer, pad_token="<pad>", eos_token="</s>", unk_token="<unk>"
        ),
        text_encoder=UMT5EncoderModel(text),
        vae=vae,
        transformer=WanTransformer3DModel(
            num_attention_heads=2,
            attention_head_dim=64,
            num_layers=4,
            ffn_dim=256,
            in_channels=CHANNELS,
            out_channels=CHANNELS,
            text_dim=TEXT_WIDTH,
            freq_dim=64,
            rope_max_seq_len=128,
        ),
        scheduler=UniPCMultistepScheduler(
            prediction_type="flow_prediction", use_flow_sigmas=True, flow_shift=3.0
        ),
        expand_timesteps=True,
    )


def in_two_parts(network: torch.nn.Module, video: Tensor, **first: bool) -> Tensor:
    """The first frame, then all the rest: what the VAE does four frames at a time, but quicker."""
    cache = [None] * 64
    start = network(video[:, :, :1], feat_cache=cache, feat_idx=[0], **first)
    return torch.cat([start, network(video[:, :, 1:], feat_cache=cache, feat_idx=[0])], dim=2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seconds", type=float, default=400)
    options = parser.parse_args()

    clips = read_clips(options.clips)
    masks = read_clips(options.clips, ".mask.mp4")[..., 0] > 127
    torch.manual_seed(0)
    vae = new_vae()

    def loss() -> Tensor:
        # Mostly short crops from near the middle, where the person is.
        corner = torch.randint(16, 49, (2,)) if torch.rand(()) < 0.8 else torch.randint(65, (2,))
        frames = slice(5 if torch.rand(()) < 0.8 else None)
        chosen = torch.randint(KEPT_OUT, len(clips), (BATCH,))
        part = (chosen, frames, *(slice(at, at + CROP) for at in corner.tolist()))
        pixels, person = as_pixels(clips[part]), masks[part][:, None]
        # A few stand on black, as the mesh does in its video.
        on_black = torch.rand(BATCH, 1, 1, 1, 1) < 0.1
        pixels = pixels.masked_fill(on_black & ~person, -1)
        moments = vae.quant_conv(in_two_parts(vae.encoder, patchify(pixels, PATCH)))
        posterior = DiagonalGaussianDistribution(moments.float())
        latents = vae.post_quant_conv(posterior.sample())
        decoded = unpatchify(in_two_parts(vae.decoder, latents, first_chunk=True), PATCH)
        error = decoded.float() - pixels
        divergence = 0.5 * (posterior.mean.square() + posterior.var - 1 - posterior.logvar).mean()
        return (
            (1 + 3 * person) * (0.3 * error.abs() + 2 * error.square())
        ).mean() + 5e-4 * divergence

    fit(vae, loss, options.seconds, peak_rate=5e-3)

    with torch.no_grad():
        latents = vae.encode(as_pixels(clips[: 2 * KEPT_OUT])).latent_dist.mode()
        error = (
            (vae.decode(latents[:KEPT_OUT]).sample - as_pixels(clips[:KEPT_OUT])).square().mean(1)
        )
    everywhere, person = (
        10 * (4 / part.mean()).log10() for part in (error, error[masks[:KEPT_OUT]])
    )
    print(f"PSNR on clips kept out: {everywhere:.1f} dB, and {person:.1f} dB on the person")
    std, mean = torch.std_mean(latents, dim=(0, 2, 3, 4))
    vae.register_to_config(latents_mean=mean.tolist(), latents_std=std.tolist())
    new_pipeline(vae.half()).save_pretrained(options.out)


if __name__ == "__main__":
    main()
