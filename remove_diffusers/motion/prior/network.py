"""The temporal convolutional network of the lifter and the repairer."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from remove_diffusers.body.skeleton import SIDES, other_side

FPS = 30.0
WINDOW = 144  # frames seen at once
BODY_SIZE = 1.3  # metres of shin, thigh and torso on the 1.70 m body that it is trained on

_PAIRS = ("hip", "knee", "ankle", "shoulder", "elbow", "wrist", "ball", "hand")
KEY_NAMES = (*(f"{side}_{part}" for part in _PAIRS for side in SIDES), "pelvis", "nape", "skull")
KEY = {name: index for index, name in enumerate(KEY_NAMES)}
KEY_OTHER_SIDE = [KEY[other_side(name)] for name in KEY_NAMES]
LIMB_KEYS = 12
FOOT_KEYS = [KEY[f"{side}_{part}"] for part in ("ankle", "ball") for side in SIDES]


@dataclass(frozen=True, eq=False)
class Prediction:
    """The network's output for each frame. Spreads are standard deviations along each axis."""

    joints: Tensor  # (..., 19, 3) metres
    spread: Tensor  # (..., 19, 3)
    planted: Tensor  # (..., 4) logits that the ankles and balls rest until the next frame
    velocity: Tensor  # (..., 3) of the hips, m/s
    velocity_spread: Tensor  # (..., 3)
    up: Tensor  # (..., 3)

    @classmethod
    def unpack(cls, packed: Tensor) -> "Prediction":
        keys = len(KEY_NAMES)
        joints, spread, planted, velocity, velocity_spread, up = packed.split(
            [3 * keys, 3 * keys, 4, 3, 3, 3], -1
        )
        joints, spread = (x.unflatten(-1, (keys, 3)) for x in (joints, spread))
        return cls(joints, 0.03 * spread.exp(), planted, velocity, 0.2 * velocity_spread.exp(), up)


class _Block(nn.Module):
    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.dilation = dilation
        self.norm = nn.LayerNorm(width)
        self.taps = nn.Parameter(0.2 * torch.randn(6, width))  # five frames and the window's mean
        self.expand = nn.Linear(width, 3 * width)
        self.contract = nn.Linear(3 * width // 2, width)

    def forward(self, x: Tensor, valid: Tensor) -> Tensor:
        now = self.norm(x) * valid
        padded = nn.functional.pad(now, (0, 0, 0, 0, 2 * self.dilation, 2 * self.dilation))
        context = now + self.taps[5] * now.sum(0) / valid.sum(0)
        for tap in range(5):
            context = context + self.taps[tap] * padded[tap * self.dilation :][: len(x)]
        value, gate = self.expand(context).chunk(2, -1)
        return x + self.contract(value * nn.functional.silu(gate))


class PriorNetwork(nn.Module):
    """Corrects a guess at the joints. It may keep each, mirror it or take the other side's."""

    def __init__(self, features: int, width: int, depth: int) -> None:
        super().__init__()
        self.embed = nn.Linear(features, width)
        self.blocks = nn.ModuleList(_Block(width, 2 ** (i % 4)) for i in range(depth))
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, 12 * len(KEY_NAMES) + 13)
        nn.init.zeros_(self.head.weight)

    def forward(self, features: Tensor, guess: Tensor, valid: Tensor) -> Tensor:
        """A packed `Prediction` from (T, B, F), (T, B, 19, 3) and (T, B), false for padding."""
        x = self.embed(features).float()
        for block in self.blocks:
            x = block(x, valid[..., None].float())
        with torch.autocast(x.device.type, enabled=False):  # half floats would add jitter
            out = self.head(self.norm(x))
        pairs, single = guess.split(2 * len(_PAIRS), dim=2)
        exchanged = pairs.unflatten(2, (-1, 2)).flip(3).flatten(2)
        own, other = guess.flatten(2), torch.cat([exchanged, single.flatten(2)], -1)
        size = own.shape[-1]
        keep, swap, shift, rest = out.split([size, size, size, out.shape[-1] - 3 * size], -1)
        return torch.cat([own + 0.3 * (keep * own + swap * other) + 0.1 * shift, rest], -1)

    @torch.no_grad()
    def predict(self, features: Tensor, guess: Tensor) -> Prediction:
        """Run over a clip of any length, (T, F) and (T, 19, 3), in overlapping windows."""
        length = len(features)
        size = min(length, WINDOW)
        starts = torch.linspace(0, length - size, -((size - length) // (WINDOW // 2)) + 1).long()
        frames = torch.arange(size)[:, None] + starts
        packed = torch.cat(
            [
                self(features[batch], guess[batch], torch.ones_like(batch))
                for batch in frames.split(16, 1)
            ],
            dim=1,
        )
        fade = torch.hann_window(size + 2, periodic=False)[1:-1, None, None]
        weighted = (fade * nn.functional.pad(packed, (0, 1), value=1)).flatten(0, 1)
        total = weighted.new_zeros(length, weighted.shape[1])
        total.index_add_(0, frames.flatten(), weighted)
        return Prediction.unpack(total[:, :-1] / total[:, -1:])
