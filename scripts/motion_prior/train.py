"""Train the lifter or the repairer on the train split of a motion-capture folder.

python scripts/motion_prior/train.py lifter --mocap DIR --errors errors.safetensors --out FILE
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import torch
from corpus import Corpus
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.optim.lr_scheduler import LambdaLR
from tracker_errors import TrackerErrors

from examples import Batch, lifter_batch, repairer_batch
from remove_diffusers.motion.prior.network import Prediction, PriorNetwork

SIZES = {
    "lifter": {"features": 174, "width": 192, "depth": 8},
    "repairer": {"features": 159, "width": 160, "depth": 8},
}
_MATRICES = ("expand.weight", "contract.weight")
POOL = 4  # batches made at once, and each used twice


def losses(network: PriorNetwork, batch: Batch) -> dict[str, Tensor]:
    with torch.autocast(batch.valid.device.type, torch.bfloat16):
        prediction = Prediction.unpack(network(batch.features, batch.guess, batch.valid))

    def mean(values: Tensor, lag: int = 0) -> Tensor:
        """Over the frames whose next `lag` frames are in the clip too."""
        valid = batch.valid[lag:]
        return (values[: len(valid)].flatten(2).mean(2) * valid).sum() / valid.sum()

    def surprise(error: Tensor, spread: Tensor) -> Tensor:
        return 1.4 * error.detach().abs() / spread + spread.log()  # Laplace's

    def length(vectors: Tensor) -> Tensor:
        return vectors.square().sum(-1, keepdim=True).add(1e-8).sqrt()

    error, lag = prediction.joints - batch.joints, prediction.velocity - batch.velocity
    planted = binary_cross_entropy_with_logits(prediction.planted, batch.planted, reduction="none")
    return {
        "joints": mean(length(error)),
        "steps": 2 * mean(length(error.diff(dim=0)), 1),
        "accelerations": 2 * mean(length(error.diff(n=2, dim=0)), 2),
        "spread": 0.004 * mean(surprise(error, prediction.spread)),
        "planted": 0.04 * mean(planted, 1),
        "velocity": 0.04 * mean(length(lag), 1),
        "velocity_spread": 0.002 * mean(surprise(lag, prediction.velocity_spread), 1),
        "up": 0.08 * mean(length(prediction.up - batch.up)),
    }


def batches(make: Callable[..., Batch], size: int) -> Iterator[Batch]:
    while True:
        pool = vars(make(batch=POOL * size))
        for rows in torch.cat([torch.randperm(POOL * size) for _ in range(2)]).split(size):
            yield Batch(**{name: x[:, rows].nan_to_num() for name, x in pool.items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", choices=SIZES)
    parser.add_argument("--mocap", type=Path, required=True)
    parser.add_argument("--errors", type=Path, help="from measure_tracker.py; for the lifter")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=7000)
    parser.add_argument("--batch", type=int, default=24)
    args = parser.parse_args()

    torch.manual_seed(0)
    make: Callable[..., Batch] = repairer_batch
    if args.network == "lifter":
        errors = TrackerErrors().requires_grad_(False)
        errors.load_state_dict(load_file(args.errors))
        make = partial(lifter_batch, errors=errors)
    corpus, network = Corpus(args.mocap, "train"), PriorNetwork(**SIZES[args.network])
    matrices = [p for name, p in network.blocks.named_parameters() if name.endswith(_MATRICES)]
    others = [p for p in network.parameters() if all(p is not matrix for matrix in matrices)]
    optimisers = [
        torch.optim.Muon(matrices, 3e-3, 0.05, ns_steps=4, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, 3e-3, (0.9, 0.98), weight_decay=0, fused=True),
    ]
    schedules = [
        LambdaLR(optimiser, lambda step: min((step + 1) / 100, 1, (1 - step / args.steps) / 0.7))
        for optimiser in optimisers
    ]
    for block in network.blocks:
        block.compile(dynamic=False)

    recent = []
    for step, batch in enumerate(islice(batches(partial(make, corpus), args.batch), args.steps), 1):
        parts = losses(network, batch)
        recent.append(torch.stack(list(parts.values())))
        network.zero_grad()
        recent[-1].sum().backward()
        recent[-1].detach_()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 0.3)
        for part in (*optimisers, *schedules):
            part.step()
        if step % 250 == 0 or step == args.steps:
            means = zip(parts, torch.stack(recent).mean(0).tolist(), strict=True)
            print(step, *(f"{name} {mean:.4f}" for name, mean in means), flush=True)
            save_file({name: x.half() for name, x in network.state_dict().items()}, args.out)
            recent.clear()


if __name__ == "__main__":
    main()
