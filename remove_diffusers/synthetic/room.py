"""A furnished room around a motion: textured rectangles, so its depth is exact."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from remove_diffusers.camera import Camera
from remove_diffusers.motion import Motion
from remove_diffusers.rendering import Decal, render_mesh
from remove_diffusers.synthetic.wardrobe import random_color

# The atlas is a column of square tiles: the floor, the ceiling, four walls, then the furniture's.
_FLOOR, _CEILING, _WALLS, _FURNITURE = 0, 1, (2, 3, 4, 5), (6, 7, 8)
_PIECES_PER_WALL = 4
_SQUARE = np.array([(0, 0), (0, 1), (1, 1), (1, 0)])  # across and down, anticlockwise on screen
_TRIANGLES = np.array([(0, 1, 2), (0, 2, 3)])


@dataclass(frozen=True, eq=False)
class Room:
    vertices: Tensor  # (V, 3) in the world
    faces: Tensor  # (F, 3)
    texture: Decal

    @classmethod
    def around(
        cls, motion: Motion, camera: Camera, rng: np.random.Generator, plain: bool
    ) -> "Room":
        """Walls stand about 5 m from the person, and further only where the camera needs it."""
        eyes = camera.world_to_camera.inverse()[:, :3, 3].numpy()
        path, clearance = motion.root.numpy(), rng.uniform(5, 6, (2, 3))
        low = np.minimum(path.min(0) - clearance[0], eyes.min(0) - 1)
        high = np.maximum(path.max(0) + clearance[1], eyes.max(0) + 1)
        low[1], high[1] = (
            0,
            max(rng.uniform(3.2, 4), path[:, 1].max() + 1.5, eyes[:, 1].max() + 0.3),
        )

        rectangles = [side[::-1] for side in _box(low, high)]
        tiles = [_FLOOR, _CEILING, *_WALLS]
        for corners in _furniture(low, high, rng):
            rectangles += _box(*corners)[1:]
            tiles += [_FURNITURE[-1]] + 4 * [rng.choice(_FURNITURE[:-1])]

        # About one texel to a pixel on a far wall: any finer would shimmer as the camera moves.
        side = int(np.clip(1.5 * camera.K[0, 0, 0].item(), 48, 1024))
        inset = (_SQUARE * (side - 1) + 0.5) / side
        uvs = (inset + np.array(tiles)[:, None, None] * (0, 1)) / (1, _FURNITURE[-1] + 1)
        uvs[: len(_WALLS) + 2] = uvs[: len(_WALLS) + 2, ::-1]
        faces = 4 * np.arange(len(tiles))[:, None, None] + _TRIANGLES
        vertices = torch.from_numpy(np.concatenate(rectangles)).float()
        atlas = torch.from_numpy((_plain_atlas if plain else _atlas)(side, rng))
        texture = Decal(
            atlas, torch.ones(len(vertices)), torch.from_numpy(uvs[:, _TRIANGLES]).flatten(0, 1)
        )
        return cls(vertices, torch.from_numpy(faces).flatten(0, 1), texture)

    def render(self, camera: Camera) -> tuple[Tensor, Tensor]:
        """uint8 frames (T, H, W, 3) and depth (T, H, W) in metres."""
        vertices = camera.to_camera(self.vertices.expand(len(camera), -1, -1))
        return render_mesh(vertices, self.faces, camera.K, camera.size, decal=self.texture)


def _box(low: np.ndarray, high: np.ndarray) -> list[np.ndarray]:
    """A box's bottom, top and four sides, each (4, 3) in the order of `_SQUARE` from outside."""
    sides = (
        "001 000 100 101",
        "010 011 111 110",
        "011 001 101 111",
        "111 101 100 110",
        "110 100 000 010",
        "010 000 001 011",
    )
    return [
        np.where([[bit == "1" for bit in corner] for corner in side.split()], high, low)
        for side in sides
    ]


def _furniture(
    low: np.ndarray, high: np.ndarray, rng: np.random.Generator
) -> list[tuple[np.ndarray, np.ndarray]]:
    """The lowest and highest corners of cabinets that stand along each wall."""
    pieces = []
    for along, across in ((0, 2), (2, 0)):
        for wall, inward in ((low, 1), (high, -1)):
            for slot in range(_PIECES_PER_WALL):
                ends = (slot + rng.uniform((0.05, 0.6), (0.4, 0.95))) / _PIECES_PER_WALL
                corners = np.zeros((2, 3))
                corners[:, along] = low[along] + ends * (high - low)[along]
                corners[:, across] = wall[across], wall[across] + inward * rng.uniform(0.4, 0.9)
                corners[1, 1] = rng.uniform(0.45, 1.3)
                pieces.append((corners.min(0), corners.max(0)))
    return pieces


def _atlas(side: int, rng: np.random.Generator) -> np.ndarray:
    """Pale colours, so that the person stands out."""
    paint = np.array(random_color(rng, (0.03, 0.18), (0.8, 0.95)))
    woods = [np.array(random_color(rng, (0.05, 0.25), (0.6, 0.8))) for _ in _FURNITURE]
    tiles = [
        _patchwork(
            side,
            (rng.integers(10, 16), rng.integers(24, 40)),
            np.array(random_color(rng, (0.05, 0.2), (0.75, 0.85), hue=(0.08, 0.14))),
            rng,
        ),
        _patchwork(side, (6, 6), np.full(3, 215), rng),
        *(_wall(side, paint * light, rng) for light in (0.9, 0.82, 1, 0.86)),
        *(_patchwork(side, (3, 2), wood, rng) for wood in woods),
    ]
    atlas = np.concatenate(tiles)
    mottle = rng.integers(0, 14, (48 * len(tiles), 48), np.uint8).repeat(3, 1).reshape(-1, 48, 3)
    return cv2.blur(cv2.subtract(atlas, cv2.resize(mottle, atlas.shape[1::-1])), (2, 2))


def _plain_atlas(side: int, rng: np.random.Generator) -> np.ndarray:
    """Bare, pale surfaces in hues that no skin has."""
    floor, paint, *woods = (
        np.array(random_color(rng, (0.05, 0.25), (0.78, 0.95), hue=(0.22, 0.75))) for _ in range(5)
    )
    flat = [np.full(3, 225), *(paint * light for light in (0.95, 0.9, 1, 0.92)), *woods]
    planks = _patchwork(side, (rng.integers(8, 14), rng.integers(8, 24)), 0.8 * floor, rng)
    tiles = [0.3 * planks + 0.7 * floor, *(np.broadcast_to(color, planks.shape) for color in flat)]
    return np.concatenate(tiles).astype(np.uint8)


def _patchwork(side: int, cells: tuple, color: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Planks, ceiling panels or drawers: a grid of shades of one colour."""
    shades = (rng.uniform(0.8, 1.15, (*cells, 1)) * color).astype(np.uint8)
    return cv2.resize(shades, (side, side), interpolation=cv2.INTER_NEAREST_EXACT)


def _wall(side: int, paint: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Paint with a skirting board and a row of framed pictures."""
    wall = np.empty((side, side, 3), np.uint8)
    wall[:] = paint
    wall[round(0.96 * side) :] = 0.6 * paint
    for slot in range(6):
        left, right = (side * (slot + rng.uniform((0.1, 0.65), (0.35, 0.9))) / 6).astype(int)
        top, bottom = (side * rng.uniform((0.2, 0.5), (0.35, 0.6))).astype(int)
        wall[top:bottom, left:right] = 0.3 * paint
        canvas = wall[
            top + side // 80 : bottom - side // 80, left + side // 240 : right - side // 240
        ]
        colors = np.array([random_color(rng, (0.1, 0.6), (0.5, 1)) for _ in range(9)], np.uint8)
        canvas[:] = cv2.resize(
            colors.reshape(3, 3, 3), canvas.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT
        )
    return wall
