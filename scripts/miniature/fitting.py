"""What the miniature's VAE and base share: their clips, and a loop that runs for a set time."""

import time
from collections.abc import Callable
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor, nn

from remove_diffusers.demo.miniature import SIZE
from remove_diffusers.video import read_video


def read_clips(folder: Path, ending: str = ".mp4") -> Tensor:
    """uint8 (N, T, H, W, 3) for the videos, or with `.mask.mp4` the masks, of drawn clips."""
    paths = [caption.with_suffix(ending) for caption in sorted(folder.glob("*.txt"))]
    return torch.stack([read_video(path).resampled(SIZE).tensor() for path in paths])


class Muon:
    """Orthogonalised momentum, scaled to AdamW's step. torch's own takes no convolutions."""

    def __init__(self, weights: list[nn.Parameter]) -> None:
        self.momenta = {weight: torch.zeros_like(weight.flatten(1)) for weight in weights}

    @torch.no_grad()
    def step(self, rate: float) -> None:
        for weight, momentum in self.momenta.items():
            gradient = weight.grad.flatten(1)
            update = _orthogonalised(gradient.lerp(momentum.lerp_(gradient, 0.05), 0.95))
            weight.mul_(1 - 0.03 * rate)
            weight.sub_(update.reshape_as(weight), alpha=0.2 * max(update.shape) ** 0.5 * rate)


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Five Newton-Schulz steps, with Keller Jordan's coefficients."""
    tall = matrix.shape[0] > matrix.shape[1]
    x = ((matrix.T if tall else matrix) / (matrix.norm() + 1e-12)).bfloat16()
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return (x.T if tall else x).float()


def fit(model: nn.Module, loss: Callable[[], Tensor], seconds: float, peak_rate: float) -> None:
    """Minimise `loss`, which draws its own batch."""
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    muon = Muon([w for w in weights if w.ndim > 1 and min(len(w), w[0].numel()) >= 32])
    others = [weight for weight in weights if weight not in muon.momenta]
    adam = torch.optim.AdamW(others, betas=(0.9, 0.99), weight_decay=0, fused=True)
    start, losses = time.monotonic(), []
    while (done := (time.monotonic() - start) / seconds) < 1:
        model.zero_grad()
        with torch.autocast("cpu", torch.bfloat16):
            value = loss()
        value.backward()
        nn.utils.clip_grad_norm_(weights, 1.0, error_if_nonfinite=True)
        losses.append(value.item())
        rate = adam.param_groups[0]["lr"] = peak_rate * min(len(losses) / 30, 1, (1 - done) / 0.7)
        muon.step(rate)
        adam.step()
        if len(losses) % 200 == 0:
            print(f"step {len(losses)}: loss {fmean(losses[-50:]):.4f}", flush=True)
