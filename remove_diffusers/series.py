"""Filling, smoothing and retiming of values whose first axis is time."""

import math

import torch
from torch import Tensor


def _along_time(values: Tensor, like: Tensor) -> Tensor:
    return values.view(*values.shape, *[1] * (like.ndim - values.ndim))


def fill_gaps(values: Tensor, known: Tensor) -> Tensor:
    """Interpolate where `known` (the leading axes of `values`) is false; 0 if it never is."""
    length = len(values)
    now = _along_time(torch.arange(length, device=values.device), known).expand_as(known)
    before = now.where(known, -1).cummax(0).values
    after = now.where(known, length).flip(0).cummin(0).values.flip(0)
    before, after = before.where(before >= 0, after), after.where(after < length, before)
    blend = _along_time((now - before) / (after - before).clamp(min=1), values)
    values = values.where(_along_time(known, values), 0)
    ends = (_along_time(end.clamp(0, length - 1), values) for end in (before, after))
    first, last = (values.gather(0, end.expand_as(values)) for end in ends)
    return first.lerp(last, blend.to(values))


def smooth(values: Tensor, frames: float) -> Tensor:
    """A Gaussian blur over time whose standard deviation is `frames`. The ends are held."""
    reach = math.ceil(2.5 * frames)
    lags = torch.arange(-reach, reach + 1, device=values.device)
    kernel = (-0.5 * (lags / frames) ** 2).softmax(0).to(values)
    return _windows(values, reach) @ kernel


def running_median(values: Tensor, reach: int) -> Tensor:
    return _windows(values, reach).median(-1).values


def _windows(values: Tensor, reach: int) -> Tensor:
    padded = torch.arange(-reach, len(values) + reach, device=values.device)
    return values[padded.clamp(0, len(values) - 1)].unfold(0, 2 * reach + 1, 1)


def frames_at(length: int, fps: float, new_fps: float) -> int:
    """How many frames at a new rate reach the last of `length` frames."""
    return math.ceil((length - 1) * new_fps / fps - 1e-6) + 1


def neighbours(length: int, step: float, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """For `count` instants `step` frames apart: the frames before and after, and the blend."""
    position = (torch.arange(count, dtype=torch.float64) * step).clamp(max=length - 1)
    return position.floor().long(), position.ceil().long(), position.frac().float()


def retime(values: Tensor, fps: float, new_fps: float, count: int | None = None) -> Tensor:
    """Values at another rate. Going down, the frames between are averaged in, not dropped."""
    if fps > 1.5 * new_fps:
        values = smooth(values, 0.35 * fps / new_fps)
    count = count or frames_at(len(values), fps, new_fps)
    before, after, blend = neighbours(len(values), fps / new_fps, count)
    return values[before].lerp(values[after], _along_time(blend, values).to(values))


def spans(flags: Tensor) -> list[tuple[int, int]]:
    """The start and stop of each run of true values in (T,)."""
    edges = torch.nn.functional.pad(flags.int(), (1, 1)).diff().nonzero().view(-1, 2)
    return [(start, stop) for start, stop in edges.tolist()]


def bridged(flags: Tensor, inside: float, first: float = 0, last: float = 0) -> Tensor:
    """(T,) with false runs made true, up to so many frames `inside`, at `first` and at `last`."""
    filled = flags.clone()
    for start, stop in spans(~flags):
        longest = first if start == 0 else last if stop == len(flags) else inside
        filled[start:stop] = stop - start <= longest
    return filled
