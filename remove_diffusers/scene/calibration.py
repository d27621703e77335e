"""Bring a plate's estimated depth into agreement with the body that was seen in front of it."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from remove_diffusers.camera import Camera
from remove_diffusers.scene.filters import blur, dilate, resize, spread
from remove_diffusers.scene.surface import shrunk

_TOUCHING = 0.03  # metres above the floor
_FEWEST_CONTACTS = 12
_LARGEST_FLOOR_ERROR = 0.3  # in log depth; more than this is some object, not the floor
_SLACK = 0.04  # in log depth; a body may sink this far into a floor or a seat
_CELLS_ACROSS = 96  # corrections are smooth, so they are worked out on a coarse grid


@dataclass(frozen=True, eq=False)
class BodyPoints:
    """Points on the body in some frames, and what the video says of each: perhaps nothing."""

    points: Tensor  # (T, V, 3) in the world
    shown: Tensor  # (T, V) bool: the person was seen there
    covered: Tensor  # (T, V) bool: something else was seen there

    def __add__(self, other: "BodyPoints") -> "BodyPoints":
        return BodyPoints(
            *map(torch.cat, zip(vars(self).values(), vars(other).values(), strict=True))
        )

    @property
    def touching(self) -> Tensor:
        return self.points[..., 1] < _TOUCHING


def fit_scale(depth: Tensor, view: Camera, body: BodyPoints) -> tuple[float, str]:
    """The factor that takes `depth` (H, W) to the body's metres, and the cue that gave it."""
    behind, _, inside = _compare(depth, view, body)
    feet = behind[inside & body.shown & body.touching]
    if len(feet) >= _FEWEST_CONTACTS:
        return math.exp(feet.median()), "feet"
    shown = behind[inside & body.shown]
    if len(shown) and (factor := 1.15 * math.exp(shown.quantile(0.9))) > 1:
        return factor, "body in front"
    return 1.0, "depth model"


def meet_feet(depth: Tensor, view: Camera, body: BodyPoints) -> Tensor:
    """Bend the floor gently up or down to the feet; one factor cannot mend a wrong slope."""
    for reach in (0.1, 0.03):  # of the picture's longer side
        behind, cells, inside = _compare(depth, view, body)
        used = inside & body.touching & ~body.covered & (behind.abs() < _LARGEST_FLOOR_ERROR)
        count = _gather(torch.ones_like(behind), cells, used, view, "sum")
        mean = _gather(behind, cells, used, view, "mean")
        sigma = reach * _CELLS_ACROSS
        # Every spot that was stepped on counts alike, however long the foot stayed.
        change = spread(mean, count > 0, sigma, fade=0.3 / (2 * math.pi * sigma**2))
        depth = depth * resize(change, view.size).exp()
    return depth


def clear_body(depth: Tensor, view: Camera, body: BodyPoints) -> Tensor:
    """Push back whatever the estimate puts in front of a person who was seen there."""
    behind, cells, inside = _compare(depth, view, body)
    buried = inside & (behind > _SLACK)
    # Where the video says nothing, things may hide a part of the body, but not most of it.
    swallowed = (buried & ~body.covered).sum(dim=1) > 0.6 * inside.sum(dim=1)
    wrong = buried & (body.shown | swallowed[:, None] & ~body.covered)
    against, agreeing = (
        blur(_gather(torch.ones_like(behind), cells, votes, view, "sum"), 1.5)
        for votes in (wrong, buried & body.covered)
    )
    excess = _gather(behind - _SLACK, cells, wrong, view, "amax") * (against > agreeing)
    excess += excess.clamp(max=0.12)  # so that the body stands clear of it
    real = blur(agreeing > against + 0.5, 1.0)
    push = blur(dilate(excess, 7), 3.0) * (1 - real)
    return depth * resize(push, view.size).exp()


def match_overlap(depth: Tensor, earlier: Tensor) -> Tensor:
    """Scale `depth` (H, W) smoothly, so that it leaves no seam beside `earlier` (0 if unknown)."""
    size = depth.shape[1], depth.shape[0]
    grid = shrunk(size, _CELLS_ACROSS)
    known = earlier > 0
    if not known.any():
        return depth
    ratio = torch.where(known, (earlier / depth).log(), 0)
    overall = ratio[known].median()
    local = spread(resize((ratio - overall) * known, grid), resize(known, grid), 4.0, fade=0.02)
    return depth * (overall + resize(local, size)).exp()


def locate(points: Tensor, camera: Camera) -> tuple[Tensor, Tensor, Tensor]:
    """The columns and rows (T, V) nearest to world `points`, and which are in the picture."""
    pixels, size = camera.project(points).nan_to_num(), torch.tensor(camera.size)
    inside = ((pixels >= 0) & (pixels < size)).all(dim=-1) & (
        camera.to_camera(points)[..., 2] > 0.05
    )
    columns, rows = pixels.clamp(min=0).minimum(size - 1).long().unbind(dim=-1)
    return columns, rows, inside


def _compare(depth: Tensor, view: Camera, body: BodyPoints) -> tuple[Tensor, Tensor, Tensor]:
    """Each point's (T, V) log depth behind the plate, its cell, and whether it is in view."""
    view = view[torch.zeros(len(body.points), dtype=torch.long)]
    columns, rows, inside = locate(body.points, view)
    behind = (view.to_camera(body.points)[..., 2].clamp(min=0.05) / depth[rows, columns]).log()
    across, down = shrunk(view.size, _CELLS_ACROSS)
    return behind, rows * down // view.size[1] * across + columns * across // view.size[0], inside


def _gather(values: Tensor, cells: Tensor, used: Tensor, view: Camera, reduce: str) -> Tensor:
    across, down = shrunk(view.size, _CELLS_ACROSS)
    grid = torch.zeros(down * across)
    return grid.scatter_reduce(0, cells[used], values[used], reduce, include_self=False).view(
        down, -1
    )
