"""Gauss-Newton over a whole clip, in time proportional to its length.

A term ties a frame to at most the next two, so the normal equations are a band, bordered by the
few unknowns that the whole clip shares.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor

from remove_diffusers import progress
from remove_diffusers.motion.fitting import rig
from remove_diffusers.motion.fitting.state import ANGLES, OWN, SHARED, State

_REACH = 3  # frames that one residual may span
_CHUNK = 48  # frames linearised at once; their derivatives stay in the cache
_DAMPING = 30.0  # equal to a prior that a step is under 0.2 radians or metres


@dataclass(frozen=True, eq=False)
class Window:
    """Consecutive frames, linearised. Terms add their residuals, each in standard deviations."""

    frames: slice
    state: State
    points: Tensor  # (t, P, 3)
    derivatives: Tensor  # (t, P, 3, OWN + SHARED)
    _equations: "_Equations"

    def add(self, residual: Tensor, *derivatives: Tensor) -> None:
        """Row i of `residual` (t, ...) depends on frame i + k by `derivatives[k]` (t, ..., C)."""
        if count := min(len(residual), _CHUNK):
            rows = [d[:count].reshape(count, -1, OWN + SHARED) for d in derivatives]
            self._equations.add(self.frames.start, residual[:count].reshape(count, -1, 1), rows)

    def add_angles(self, error: Tensor, weight: Tensor, stencil: Sequence[int] = (1,)) -> None:
        """Penalise `weight * error` (t, A), where the error is `stencil` run over the angles."""
        equations, start, count = self._equations, self.frames.start, min(len(error), _CHUNK)
        stiffness = weight.square().expand_as(error)[:count]
        for i, a in enumerate(stencil):
            rows = slice(start + i, start + i + count)
            equations.gradient[rows, ANGLES] += a * stiffness * error[:count]
            for lag, b in enumerate(stencil[i:]):
                equations.band[rows, :, lag].diagonal(0, 1, 2)[:, ANGLES] += a * b * stiffness


Term = Callable[[Window], None]


class _Equations:
    def __init__(self, length: int) -> None:
        # band[t, i, k, j] couples unknown i of frame t with unknown j of frame t + k.
        self.band = torch.zeros(length, OWN, _REACH + 1, OWN, dtype=torch.float64)
        self.border = self.band.new_zeros(length, OWN, SHARED)
        self.corner = self.band.new_zeros(SHARED, SHARED)
        self.gradient = self.band.new_zeros(length, OWN)
        self.shared_gradient = self.band.new_zeros(SHARED)

    def add(self, start: int, residual: Tensor, derivatives: list[Tensor]) -> None:
        shared = torch.stack([d[..., OWN:] for d in derivatives]).sum(0)
        augmented = torch.cat([shared, residual], -1)
        totals = shared.flatten(0, 1).T @ augmented.flatten(0, 1)
        self.corner += totals[:, :-1]
        self.shared_gradient += totals[:, -1]
        for i, derivative in enumerate(derivatives):
            rows, own = slice(start + i, start + i + len(residual)), derivative[..., :OWN].mT
            products = own @ augmented
            self.border[rows] += products[..., :-1]
            self.gradient[rows] += products[..., -1]
            for lag, later in enumerate(derivatives[i:]):
                self.band[rows, :, lag] += own @ later[..., :OWN]

    def solve(self) -> tuple[Tensor, Tensor]:
        from scipy.linalg import solveh_banded

        # Starting each row at its diagonal gives LAPACK's layout.
        width = (_REACH + 1) * OWN
        shape, strides = (len(self.band), OWN, _REACH * OWN), (OWN * width, width + 1, 1)
        band = self.band.as_strided(shape, strides).reshape(-1, _REACH * OWN)
        band[:, 0] += _DAMPING
        border, gradient = self.border.flatten(0, 1), self.gradient.view(-1, 1)
        sides = torch.cat([border, gradient], 1).numpy()
        solved = torch.from_numpy(
            solveh_banded(band.numpy().T, sides, overwrite_ab=True, lower=True, check_finite=False)
        )
        reduced = border.T @ solved
        corner = self.corner - reduced[:, :-1] + _DAMPING * torch.eye(SHARED)
        shared = torch.linalg.solve(corner, reduced[:, -1] - self.shared_gradient)
        return -(solved[:, -1] + solved[:, :-1] @ shared).view(-1, OWN), shared


@contextmanager
def one_thread() -> Iterator[None]:
    """A fit's operations are too small to share, and idle threads that spin slow it many times."""
    with _thread_pools().limit(limits=1):
        yield


@cache
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  Its BLAS must be loaded to be found.

    return ThreadpoolController()


def solve(state: State, terms: Sequence[Term], steps: int, shared_spread: Tensor) -> State:
    """Improve `state`. The lengths and the floor are expected within `shared_spread` of zero."""
    for _ in progress.track(range(steps), "Fitting the body", steps):
        equations = _Equations(len(state))
        for start in range(0, len(state), _CHUNK):
            frames = slice(start, min(len(state), start + _CHUNK + _REACH - 1))
            window = Window(frames, state[frames], *state[frames].linearise(), equations)
            for term in terms:
                term(window)
        equations.corner.diagonal().add_(shared_spread**-2)
        equations.shared_gradient += torch.cat([state.lengths, state.floor]) / shared_spread**2
        state = state.stepped(*equations.solve())
    return state


def shared_spread(lengths: float, tilt: float) -> Tensor:
    """For `solve`: the lengths' spread as a share of the usual one, and the floor's in radians."""
    return torch.cat([lengths * rig.LENGTH_SPREAD, torch.tensor([tilt, tilt, 100.0])])
