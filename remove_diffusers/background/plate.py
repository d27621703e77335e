"""Background plates: the scene without its people, from as few viewpoints as cover the clip."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from remove_diffusers.background.filters import dilate, inpaint
from remove_diffusers.background.surface import same_view, world_rays
from remove_diffusers.camera import Camera

MAX_PLATES = 4  # each costs a run of the depth network
_COVERAGE = 0.93  # of what the clip shows; the rest is filled as holes are
_MOST_TURN = 0.4  # of the picture's size, between a plate's view and a frame laid over it
_MOST_PARALLAX = 0.006  # likewise; more would smear the median


@dataclass(frozen=True, eq=False)
class Plate:
    picture: Tensor  # (H, W, 3) uint8
    seen: Tensor  # (H, W) bool, false where the picture is inpainted
    camera: Camera  # of one frame; wider than the source's if that turns


def choose_views(camera: Camera, distance: float, mosaic: bool = True) -> list[tuple[int, Tensor]]:
    """Frames to make plates from, each with the frames (N,) that a turn alone lays over it.

    `distance` is a guess at the background's, in metres. Without `mosaic`, a frame stands alone.
    """
    count, size = len(camera), torch.tensor(camera.size)
    eyes, rays = world_rays(camera, (9, 9))
    rays = rays.reshape(count, -1, 3) * 0.98 + 0.02 * rays[:, 4, 4, None]  # just inside the edges
    to_floor = (-eyes[:, None, 1] / rays[..., 1]).nan_to_num(distance)
    reach = torch.where(to_floor > 0, to_floor, distance).clamp(max=distance)
    points = (eyes[:, None] + reach[..., None] * rays).reshape(1, -1, 3).expand(count, -1, -1)
    pixels = camera.project(points)
    shows = ((pixels > 0) & (pixels < size)).all(dim=-1) & (camera.to_camera(points)[..., 2] > 0)

    headings = camera.world_to_camera[:, None, :3, :3] @ camera.world_to_camera[:, 2, :3, None]
    focals = camera.K[:, None, [0, 1], [0, 1]]
    turn = (headings[..., :2, 0] / headings[..., 2:, 0].clamp(min=1e-3) * focals / size).abs()
    parallax = (eyes[:, None] - eyes).norm(dim=-1) / distance * focals[..., 0] / size.max()
    joins = (turn.amax(dim=-1) < _MOST_TURN) & (parallax < _MOST_PARALLAX)
    plate_shows = joins.float() @ shows.float() > 0 if mosaic else shows
    off_centre = (turn.amax(dim=-1) * joins).amax(dim=1)

    views: list[tuple[int, Tensor]] = []
    missing = torch.ones(points.shape[1], dtype=torch.bool)
    while len(views) < MAX_PLATES and missing.float().mean() > 1 - _COVERAGE:
        key = int(((plate_shows & missing).sum(dim=1) - off_centre).argmax())
        views.append((key, joins[key].nonzero()[:, 0]))
        missing &= ~plate_shows[key]
    return views


def make_plate(frames: Tensor, people: Tensor, camera: Camera, view: Camera) -> Plate:
    """The median of `frames` (T, H, W, 3) outside `people` (T, H, W), turned to face as `view`."""
    covered = torch.stack([dilate(mask, _margin(mask)) for mask in people])
    if not same_view(view, camera):
        view = _widened(view, camera)
        warps = homographies(camera, view)
        frames = warp(frames, warps, view, outside=0)
        covered = warp(covered.to(torch.uint8), warps, view, outside=1) > 0

    # A pixel that is nearly always covered was most likely glimpsed only when the mask failed.
    clear = (~covered).sum(dim=0)
    seen = clear >= max(1, round(0.1 * len(frames)))
    seen = ~dilate(~seen, 2)
    return Plate(inpaint(masked_median(frames, covered), seen), seen, view)


def masked_median(frames: Tensor, covered: Tensor) -> Tensor:
    """Each pixel's lower median (H, W, 3) over the frames where it is not `covered`; else 255."""
    ordered = np.ascontiguousarray(frames.masked_fill(covered[..., None], 255).movedim(0, -1))
    ordered.sort(kind="stable")  # a radix sort, for bytes
    middle = ((~covered).sum(dim=0) - 1).clamp(min=0) // 2
    return torch.from_numpy(ordered).take_along_dim(middle[..., None, None], dim=-1)[..., 0]


def _margin(mask: Tensor) -> int:
    """Pixels to grow a person's mask by, for hair, blur and what the mask missed."""
    return round(0.008 * max(mask.shape) + 0.09 * float(mask.count_nonzero()) ** 0.5)


def homographies(camera: Camera, view: Camera) -> Tensor:
    """(T, 3, 3) from each frame's pixels to the view's."""
    turns = view.world_to_camera[:, :3, :3] @ camera.world_to_camera[:, :3, :3].mT
    return view.K @ turns @ camera.K.inverse()


def _widened(view: Camera, camera: Camera) -> Camera:
    """`view` with its picture grown to hold what each frame of `camera` shows."""
    width, height = view.size
    edges = torch.tensor([[0, 0.5, 1], [1, 0.5, 1], [0.5, 0, 1], [0.5, 1, 1]])
    reached = edges * torch.tensor([width, height, 1]) @ homographies(camera, view).mT
    reached = (reached[..., :2] / reached[..., 2:].clamp(min=1e-3)).reshape(-1, 2)
    size = torch.tensor([width, height])
    low, high = reached.amin(dim=0).maximum(-size / 2), reached.amax(dim=0).minimum(size * 1.5)
    K = view.K.clone()
    K[:, :2, 2] -= low.round()
    return Camera(K, view.world_to_camera, tuple((high.round() - low.round()).int().tolist()))


def warp(images: Tensor, turns: Tensor, view: Camera, outside: int) -> Tensor:
    """`images` (T, H, W, ...) through the homographies `turns` (T, 3, 3), at `view`'s size."""
    to_centres = torch.tensor([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])  # OpenCV's are whole numbers
    warps = (to_centres.inverse() @ turns @ to_centres).numpy()
    warped = [
        cv2.warpPerspective(image, matrix, view.size, borderValue=outside)
        for image, matrix in zip(images.numpy(), warps, strict=True)
    ]
    return torch.from_numpy(np.stack(warped))
