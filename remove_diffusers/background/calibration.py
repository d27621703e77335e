"""Bring a plate's estimated depth into agreement with the body that was seen in front of it."""

import math

import torch
from torch import Tensor

from remove_diffusers.background.body_points import TOUCHING, BodyPoints, locate
from remove_diffusers.background.filters import blur, dilate, resize, spread
from remove_diffusers.background.surface import shrunk, world_rays
from remove_diffusers.camera import Camera

_FEWEST_CONTACTS = 12
_LARGEST_FLOOR_ERROR = 0.3  # in log depth; more than this is some object, not the floor
_SLACK = 0.06  # in log depth; a body may sink this far into a floor or a seat
_CLEARANCE = 1.08  # nothing is pushed farther off than this many times the body
_FOREGROUND = 0.7  # of the nearest that the body comes
_STEP = 1.15  # in depth, across an outline
_FEWEST_VOTES = 0.2  # points a cell; a stray one is a mask's error
_CELLS_ACROSS = 96  # corrections are smooth, so they are worked out on a coarse grid


def fit_scale(depth: Tensor, view: Camera, body: BodyPoints) -> tuple[float, str]:
    """The factor that takes `depth` (H, W) to the body's metres, and the cue that gave it."""
    behind, _, inside = _compare(depth, view, body)
    sighted = body.shown.any(dim=1, keepdim=True)
    feet = behind[inside & sighted & ~body.covered & body.touching]
    if len(feet) >= _FEWEST_CONTACTS:
        return math.exp(feet.median()), "feet"
    shown = behind[inside & body.shown]
    if len(shown) and (factor := 1.15 * math.exp(shown.quantile(0.9))) > 1:
        return factor, "body in front"
    return 1.0, "depth model"


def meet_feet(depth: Tensor, view: Camera, body: BodyPoints, reach: float) -> Tensor:
    """Bend the floor up or down to the feet, since one factor cannot mend a wrong slope.

    `reach` is how far the bend spreads, as a share of the picture's longer side.
    """
    behind, cells, inside = _compare(depth, view, body)
    used = inside & body.touching & ~body.covered & (behind.abs() < _LARGEST_FLOOR_ERROR)
    # Every spot that was stepped on counts alike, however long the foot stayed.
    stepped_on = _gather(torch.ones_like(behind), cells, used, view, "amax")
    sigma = reach * _CELLS_ACROSS
    lowest = _gather(behind, cells, used, view, "amax")
    change = spread(lowest, stepped_on, sigma, fade=0.3 / (2 * math.pi * sigma**2))
    # Nothing is drawn nearer than the floor, or a wall behind the feet would grow a mound.
    eyes, rays = world_rays(view, view.size)
    floor = (eyes[0, 1] - TOUCHING).clamp(min=0) / (-rays[0, ..., 1]).clamp(min=1e-6)
    return (depth * resize(change, view.size).exp()).maximum(depth.minimum(floor))


def clear_body(depth: Tensor, view: Camera, body: BodyPoints) -> Tensor:
    """Push back whatever the estimate puts in front of a person who was seen there."""
    if not len(body.points):
        return depth
    # Outlines are a few pixels out in both the depth and the masks, which proves nothing.
    behind, cells, inside = _compare(dilate(depth, max(view.size) // 60), view, body)
    buried = inside & (behind > _SLACK)
    # Where the video says nothing, only what stands well in front may hide most of the body.
    depths = _depths(view, body)
    in_front = depths / behind.exp() < _FOREGROUND * depths.mean(dim=1).min()
    doubtful = buried & ~body.covered & ~in_front
    swallowed = doubtful.sum(dim=1, keepdim=True) > 0.6 * inside.sum(dim=1, keepdim=True)
    wrong = buried & body.shown | doubtful & swallowed
    against, agreeing = (
        blur(_gather(torch.ones_like(behind), cells, votes, view, "sum"), 1.5)
        for votes in (wrong, buried & body.covered)
    )
    # What hides a person has an outline. Where the estimate has none, the mask had only lost them.
    outlines = dilate(depth, max(view.size) // 100) > _STEP * depth
    agreeing = agreeing * dilate(resize(outlines, shrunk(view.size, _CELLS_ACROSS)) > 0, 12)
    is_error = against > 2 * agreeing + _FEWEST_VOTES
    # A wide, soft push leaves no outline. It is no larger than the error, so a door frame beside
    # a misjudged wall stays near, and it stops behind the body, so the distance stays as it is.
    error, behind_body = (
        dilate(_gather(values, cells, wrong, view, "amax") * is_error, 12)
        for values in (behind, depths)
    )
    push = blur(error, 6.0) * (1 - blur(agreeing > against + _FEWEST_VOTES, 1.0))
    limit = _CLEARANCE * blur(behind_body, 6.0) / blur(behind_body > 0, 6.0).clamp(min=1e-6)
    return depth.maximum((depth * resize(push, view.size).exp()).minimum(resize(limit, view.size)))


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


def _compare(depth: Tensor, view: Camera, body: BodyPoints) -> tuple[Tensor, Tensor, Tensor]:
    """Each point's (T, V) log depth behind the plate, its cell, and whether it is in view."""
    columns, rows, inside = locate(body.points, view)
    behind = (_depths(view, body) / depth[rows, columns]).log()
    across, down = shrunk(view.size, _CELLS_ACROSS)
    return behind, rows * down // view.size[1] * across + columns * across // view.size[0], inside


def _depths(view: Camera, body: BodyPoints) -> Tensor:
    towards = view.world_to_camera[0, 2]
    return (body.points @ towards[:3] + towards[3]).clamp(min=0.05)


def _gather(values: Tensor, cells: Tensor, used: Tensor, view: Camera, reduce: str) -> Tensor:
    """The coarse grid, with the `used` points' `values` reduced in each cell, and 0 elsewhere."""
    across, down = shrunk(view.size, _CELLS_ACROSS)
    grid = torch.zeros(down, across)
    grid.view(-1).scatter_reduce_(0, cells[used], values[used], reduce, include_self=False)
    return grid
