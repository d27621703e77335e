"""FVD-16 and FID-VID: how far one set of clips is from another, in a network's features."""

from collections import deque

import numpy as np
import torch
from torch import Tensor

from remove_diffusers.evaluation.networks import ClipNetwork

CLIP_FRAMES = 16


class FeatureStatistics:
    """The running mean and covariance of feature vectors, in memory that does not grow."""

    def __init__(self) -> None:
        self.count = 0
        self.mean = self._scatter = torch.zeros((), dtype=torch.float64)

    def add(self, features: Tensor) -> None:
        """Take in (N, D) more."""
        features = features.to("cpu", torch.float64)
        centre, total = features.mean(0), self.count + len(features)
        shift, centred = centre - self.mean, features - centre
        between = shift.outer(shift) * (self.count * len(features) / total)
        self._scatter = self._scatter + centred.T @ centred + between
        self.mean = self.mean + shift * (len(features) / total)
        self.count = total

    def covariance_root(self) -> Tensor:
        """(D, rank) R, where R Rᵀ is the sample covariance."""
        variances, axes = torch.linalg.eigh(self._scatter / (self.count - 1))
        # Smaller variances are rounding error, which a square root would magnify.
        kept = variances > 1e-13 * variances[-1]
        return axes[:, kept] * variances[kept].sqrt()


def frechet_distance(a: FeatureStatistics, b: FeatureStatistics) -> float:
    """Needs two samples of each, and stays exact with fewer samples than features."""
    root_a, root_b = a.covariance_root(), b.covariance_root()
    shared = torch.linalg.svdvals(root_a.T @ root_b).sum()  # the trace of the root of the product
    spread = root_a.square().sum() + root_b.square().sum() - 2 * shared
    return max(0.0, float((a.mean - b.mean).square().sum() + spread))


class ClipFeatures:
    """Takes one video's frames in turn, and finds the features of each 16-frame window."""

    def __init__(self, network: ClipNetwork) -> None:
        self.features: list[Tensor] = []
        self._network = network
        self._window: deque[Tensor] = deque(maxlen=CLIP_FRAMES)

    def add(self, frame: np.ndarray) -> None:
        self._window.append(self._network.prepare(frame))
        if len(self._window) == CLIP_FRAMES:
            self.features.append(self._network(torch.stack(list(self._window), dim=1)[None])[0])
