"""Train the lifter or the repairer on the train split of a motion-capture folder.

python scripts/motion_prior/train.py lifter --mocap DIR --errors errors.safetensors --out FILE
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from corpus import Corpus
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from tracker_errors import TrackerErrors

from examples import Batch, lifter_batch, repairer_batch
from remove_diffusers.motion.prior.network import Belief, PriorNetwork
from remove_diffusers.motion.prior.weights import SIZES

POOL = 8  # batches made at once; each is used twice, since making costs more than learning


def losses(network: PriorNetwork, batch: Batch) -> dict[str, Tensor]:
    with torch.autocast(batch.valid.device.type, torch.bfloat16):
        belief = Belief.unpack(network(batch.features, batch.guess, batch.valid))

    def mean(values: Tensor, lag: int = 0) -> Tensor:
        """Over the frames whose next `lag` frames are in the clip too."""
        valid = batch.valid[lag:]
        return (values[: len(valid)].flatten(2).mean(2) * valid).sum() / valid.sum()

    def surprise(error: Tensor, spread: Tensor) -> Tensor:
        return 1.4 * error.detach().abs() / spread + spread.log()  # Laplace's

    def length(vectors: Tensor) -> Tensor:
        return vectors.square().sum(-1, keepdim=True).add(1e-8).sqrt()

    error, lag = belief.joints - batch.joints, belief.velocity - batch.velocity
    planted = binary_cross_entropy_with_logits(belief.planted, batch.planted, reduction="none")
    return {
        "joints": mean(length(error)),
        "steps": 2 * mean(length(error.diff(dim=0)), 1),
        "accelerations": 2 * mean(length(error.diff(n=2, dim=0)), 2),
        "spread": 0.004 * mean(surprise(error, belief.spread)),
        "planted": 0.04 * mean(planted, 1),
        "velocity": 0.04 * mean(length(lag), 1),
        "velocity_spread": 0.002 * mean(surprise(lag, belief.velocity_spread), 1),
        "up": 0.08 * mean(length(belief.up - batch.up)),
    }


def graphed(work: Callable[[], None]) -> Callable[[], None]:
    """On a GPU, replay `work` as one graph: its many small kernels cost more to launch than run."""
    if not torch.cuda.is_available():
        return work
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            work()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    return graph.replay


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", choices=SIZES)
    parser.add_argument("--mocap", type=Path, required=True)
    parser.add_argument("--errors", type=Path, help="from tracker_errors.py; for the lifter")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--batch", type=int, default=128)
    args = parser.parse_args()

    cuda = torch.cuda.is_available()
    torch.set_default_device("cuda" if cuda else "cpu")
    torch.manual_seed(0)
    make: Callable[..., Batch] = repairer_batch
    if args.network == "lifter":
        errors = TrackerErrors().requires_grad_(False)
        errors.load_state_dict(load_file(args.errors))
        make = partial(lifter_batch, errors=errors)
    corpus, network = Corpus(args.mocap, "train"), PriorNetwork(**SIZES[args.network])
    rate = torch.tensor(0.0)
    optimiser = torch.optim.AdamW(
        network.parameters(), rate, (0.9, 0.98), weight_decay=0.05, fused=True, capturable=cuda
    )
    pool = vars(make(corpus, batch=POOL * args.batch))
    batch = Batch(**{name: x[:, : args.batch].contiguous() for name, x in pool.items()})
    if cuda:
        for block in network.blocks:
            block.compile()

    def learn() -> None:
        optimiser.zero_grad()
        torch.stack(list(losses(network, batch).values())).sum().backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 0.3)
        optimiser.step()

    step, steps, start = graphed(learn), 0, time.perf_counter()
    while (done := (time.perf_counter() - start) / args.seconds) < 1:
        rate.fill_(2e-3 * min(done / 0.03, 1, (1 - done) / 0.7))
        pool = vars(make(corpus, batch=POOL * args.batch))
        order = torch.cat([torch.randperm(POOL * args.batch) for _ in range(2)])
        for rows in order.split(args.batch):
            for name, x in pool.items():
                getattr(batch, name).copy_(x[:, rows].nan_to_num())
            step()
            steps += 1

    save_file({name: x.half().cpu() for name, x in network.state_dict().items()}, args.out)
    with torch.no_grad(), torch.compiler.set_stance("force_eager"):
        figures = losses(network.eval(), make(corpus, batch=POOL * args.batch))
    print(args.network, steps, "steps", {name: round(float(x), 4) for name, x in figures.items()})


if __name__ == "__main__":
    main()
