"""A model of the real tracker's errors, by pose and view. See measure_tracker.py."""

import torch
from chance import uniform, wander
from torch import Tensor, nn

from remove_diffusers.motion.prior.inputs import CUE_NAMES
from remove_diffusers.motion.prior.network import KEY, KEY_NAMES, WINDOW

CUES = len(CUE_NAMES)
# The key nearest to each cue.
ANCHORS = [*range(16), KEY["left_ankle"], KEY["right_ankle"], *[KEY["skull"]] * 3]


def anchored(keys: Tensor) -> Tensor:
    """(..., 21, 5): x and y as the picture shows them, then x, y and z as the tracker guesses."""
    return keys[..., ANCHORS, :][..., [0, 1, 0, 1, 2]]


class TrackerErrors(nn.Module):
    correlation_root: Tensor

    def __init__(self) -> None:
        super().__init__()
        width = 192
        self.layers = nn.Sequential(
            nn.Linear(3 * len(KEY_NAMES), width),
            nn.SiLU(),
            nn.Linear(width, width),
            nn.SiLU(),
            nn.Linear(width, 11 * CUES),
        )
        self.register_buffer("correlation_root", torch.eye(5 * CUES))

    def forward(self, keys: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For true keys in the view's axes: the errors' mean and spread, and visibility logits."""
        out = self.layers(4 * keys.flatten(-2)).unflatten(-1, (CUES, 11))
        return 0.1 * out[..., :5], 0.04 * out[..., 5:10].clamp(-2.5, 1.5).exp(), out[..., 10]

    def imitate(self, keys: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For keys (T, B, 19, 3): cues as seen, the tracker's 3D guess and visibility."""
        batch = keys.shape[1]
        mean, spread, visibility = self(keys)
        shape = (batch, 5 * CUES)
        # Most of the error belongs to the person and the pose, and so changes slowly.
        noise = 0.65 * torch.randn(shape) + 0.55 * wander(12, *shape)
        quick = 0.4 * wander(2.5, *shape) + 0.22 * torch.randn(WINDOW, *shape)
        noise = (noise + uniform(0.1, 1.3, batch, 1) * quick) @ self.correlation_root.T
        # Real people and cameras are not drawn ones, so no measured habit is relied on exactly.
        habit = torch.ones(batch, 1, 5)
        habit[..., 4] = uniform(0.3, 1.4, batch, 1)
        severity = uniform(0.6, 1.6, batch, 1, 1).repeat(1, 1, 5)
        severity[..., 2:] *= uniform(1, 2, batch, 1, 1)
        noise = noise.unflatten(-1, (CUES, 5)) * spread * severity
        reading = anchored(keys) + habit * mean + noise
        cues = torch.cat([reading[..., :2], keys[..., ANCHORS, 2:]], -1)
        doubt = torch.randn(batch, 1) + wander(8, batch, CUES)
        points_3d = reading[..., 2:] * (0.06 * torch.randn(batch, 1, 1)).exp()
        return cues, points_3d, (visibility + doubt).sigmoid()
