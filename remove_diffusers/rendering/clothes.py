"""A body with its clothes and hair: the filmed outline, made a solid around the skeleton."""

from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np
import torch
from torch import Tensor

from remove_diffusers.body import Body
from remove_diffusers.body.skeleton import JOINT
from remove_diffusers.camera import Size
from remove_diffusers.motion import Motion
from remove_diffusers.rendering.limbs import ARMS, CARRIERS, RADII, Limbs
from remove_diffusers.rendering.silhouettes import Inflated, Silhouettes, both_sides, steps_inside
from remove_diffusers.video.video import cover

Mesh = tuple[np.ndarray, np.ndarray]
"""Vertices (V, 3) in the world, and faces (F, 3)."""

# Metres.
_BLEND = 0.03  # over which tight cloth passes from one limb to the next
_SLEEVE = 0.12  # cloth farther than this from an arm hangs from the trunk or the legs
_LOOSE = 0.05  # cloth farther than this from every limb
_DRAPE = 0.2  # over which loose cloth makes its surroundings round
_TUCK = (0.12, 0.3)  # a body this far outside its outline is pulled in wholly, and not at all
_SLACK = 0.01  # from the body; each lets an edge stretch by one more cell before it tears
_TEAR = 3.0  # cells
# From the middle of each limb to its clothes. At the head it is less, so that the face shows.
THICKNESS = RADII + np.where(JOINT["head"] == CARRIERS, -0.02, 0.025).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Outlines:
    """One person's outline in each filmed frame."""

    motion: Motion  # as it was filmed, with its camera
    filmed: Silhouettes
    mended: Silhouettes  # without broken parts, and with those that something hid
    worn: int | None = None  # the one frame whose outline another motion wears throughout

    def mask(self, frame: int, size: Size) -> Tensor:
        """bool (H, W): the person as filmed, scaled and cropped to `size`."""
        assert self.motion.camera is not None
        mask = self.filmed.mask(min(frame, len(self.motion) - 1), self.motion.camera.size)
        return torch.from_numpy(cover(mask * np.uint8(255), size) > 127)

    def for_another_motion(self) -> "Outlines":
        return replace(self, worn=self.worn or int((self.mended.squares[:, 2] > 0).argmax()))


@dataclass(frozen=True, eq=False)
class _Shell:
    middle: np.ndarray  # (V, 3) in the world
    front: np.ndarray  # (V, 3) from the middle
    back: np.ndarray  # likewise
    weights: np.ndarray  # (B, V) of each limb
    longest: np.ndarray  # (V,) metres that an edge at this point may have
    faces: np.ndarray  # (F, 3)
    tuck: np.ndarray  # (S, S, 2) the way into the outline, in widths of the picture


class ClothedBody:
    """The mesh of one person in each frame of `motion`. Without `outlines` it is the bare body."""

    def __init__(self, body: Body, motion: Motion, outlines: Outlines | None) -> None:
        self.body, self.motion, self.outlines = body, motion, outlines
        self._faces = body.faces.int().numpy()
        self._shell = lru_cache(maxsize=2)(self._make_shell)

    def meshes(self, frames: Tensor, worn: int | None = None) -> list[Mesh | None]:
        """None while the person is away. `worn` is a filmed frame whose outline they all wear."""
        posed = self.body.vertices(_Poses(self.motion, frames)).numpy()
        return [
            self._dressed(vertices, frame, worn) if self.motion.present[frame] else None
            for vertices, frame in zip(posed, frames.tolist(), strict=True)
        ]

    def _dressed(self, vertices: np.ndarray, frame: int, worn: int | None) -> Mesh:
        if self.outlines is None:
            return vertices, self._faces
        filmed, worn = self.outlines.motion, self.outlines.worn if worn is None else worn
        now = min(round(frame * filmed.fps / self.motion.fps), len(filmed) - 1)
        source = now if worn is None else worn
        if (shell := self._shell(source)) is None:
            return vertices, self._faces

        moved = not torch.allclose(self.motion.joints[frame], filmed.joints[source], atol=1e-3)
        if worn is None:
            then = _Poses(filmed, torch.tensor([source]))
            as_filmed = self.body.vertices(then)[0].numpy() if moved else vertices
            vertices = vertices + self._tucked(as_filmed, source, shell)
        middle, front, back = shell.middle, shell.front, shell.back
        if moved:
            change = joint_poses(self.motion, frame) @ np.linalg.inv(joint_poses(filmed, source))
            blended = (shell.weights.T @ change[CARRIERS, :3].reshape(-1, 12)).reshape(-1, 3, 4)
            middle, front, back = (
                np.einsum("vij,vj->vi", blended[..., :3], x) for x in (middle, front, back)
            )
            middle += blended[..., 3]

        # Limbs that only touched in the picture must not be joined by a web.
        a, b, c = (middle[corner] for corner in shell.faces.T)
        longest = np.maximum.reduce([np.einsum("fi,fi->f", e, e) for e in (a - b, b - c, c - a)])
        torn = np.zeros(len(middle), np.uint8)
        torn[shell.faces[longest > shell.longest[shell.faces[:, 0]] ** 2]] = 1
        faces = shell.faces[~torn[shell.faces].all(axis=1)]  # with no rungs left across a tear
        return (
            np.concatenate([vertices, middle + front, middle + back]),
            np.concatenate([self._faces, both_sides(faces, len(middle)) + len(vertices)]),
        )

    def _make_shell(self, frame: int) -> _Shell | None:
        assert self.outlines is not None
        motion, (*corner, side) = self.outlines.motion, self.outlines.mended.squares[frame]
        distances = self.outlines.mended.distances(frame)
        if not (side and distances.max() > 0):
            return None
        solid, limbs = Inflated.of(distances), Limbs.of(motion, frame)
        places = np.float32(corner) + side * solid.points
        gaps, depths = limbs.beside(places)
        gap = gaps.min(axis=0)
        scale = side / limbs.focal  # metres across the square, for each of depth
        cell = scale * float(depths[0].mean()) / len(distances)
        loose = (4 * _around(gap > _LOOSE, solid, _DRAPE / cell) - 0.5).clip(0, 1)

        # Loose cloth hangs between the trunk and the legs, and sleeves stay on their arms.
        pulls = RADII[:, None] ** 2 / (gaps + gap + _BLEND) ** 6
        pulls[ARMS] /= 1 + (gaps[ARMS] / _SLEEVE) ** 6
        weights = pulls / pulls.sum(axis=0)
        hanging = weights[~ARMS].sum(axis=0)
        pulls = RADII[~ARMS, None] ** 2 / (gaps[~ARMS] + gap + _BLEND + _DRAPE * loose) ** 6
        weights[~ARMS] = pulls * (hanging / pulls.sum(axis=0))
        depth = (weights * depths).sum(axis=0)

        # Tight clothes are little thicker than the limb in them, and loose ones are round.
        round_, tight = solid.heights * scale * depth, _around(THICKNESS @ weights, solid, 2)
        flat = round_ * tight / (round_**4 + tight**4) ** 0.25
        half = np.minimum(flat + loose * (round_ - flat), 0.4 * depth)

        eye, rays = rays_through(motion, frame, places)
        # A hem lies lower in the picture than the feet because it is nearer, not under the floor.
        floor = min(0.0, float(motion.joints[frame, :, 1].min()) - 0.03)
        to_floor = max(eye[1] - floor, 0) / np.maximum(-rays[:, 1], 1e-6)
        limit = np.maximum(to_floor, 0.8 * depth) if eye[1] > floor else np.inf
        middle = np.minimum(depth, limit)
        front, back = (np.minimum(middle + way * half, limit) - middle for way in (-1, 1))
        return _Shell(
            eye + middle[:, None] * rays,
            front[:, None] * rays,
            back[:, None] * rays,
            weights,
            cell * (_TEAR + (gap + _DRAPE * loose * hanging**4) / _SLACK),
            solid.faces,
            steps_inside(distances) * (side / len(distances)),
        )

    def _tucked(self, vertices: np.ndarray, frame: int, shell: _Shell) -> np.ndarray:
        """Moves (V, 3) that bring a body inside its outline, where the fit is a little off."""
        assert self.outlines is not None and self.outlines.motion.camera is not None
        camera = self.outlines.motion.camera
        (width, height), (*corner, side) = camera.size, self.outlines.mended.squares[frame]
        projection = (camera.K[frame] @ camera.world_to_camera[frame, :3]).numpy()
        x, y, depth = projection[:, :3] @ vertices.T + projection[:, 3:]
        x, y = (value / depth.clip(min=0.05) / width for value in (x, y))
        columns, rows = (
            ((value - start) * (len(shell.tuck) / side) - 0.5)[None]
            for value, start in zip((x, y), corner, strict=True)
        )
        steps = cv2.remap(shell.tuck, columns, rows, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        moves = np.linalg.inv(projection[:, :3])[:, :2] @ steps[0].T * (width * depth)
        share = ((_TUCK[1] - np.sqrt((moves**2).sum(axis=0))) / (_TUCK[1] - _TUCK[0])).clip(0, 1)
        return (moves * share * ((x > 0) & (x < 1) & (y > 0) & (y < height / width))).T


def _around(values: np.ndarray, solid: Inflated, reach: float) -> np.ndarray:
    """The mean of `values` (V,) within about `reach` cells of each of a solid's points."""
    rows, columns = solid.cells
    sums = np.zeros((rows.max() + 1, columns.max() + 1, 2), np.float32)
    sums[solid.cells] = np.stack([values, np.ones_like(values)], axis=1)
    for _ in range(2):
        box = (2 * min(round(reach), len(sums)) + 1,) * 2
        sums = cv2.blur(sums, box, borderType=cv2.BORDER_CONSTANT)
    total, count = sums[solid.cells].T
    return total / count


class _Poses:
    """Some frames of a motion, which reuse the joints that it has already worked out."""

    def __init__(self, motion: Motion, frames: Tensor) -> None:
        self.rotations, self.root = motion.rotations[frames], motion.root[frames]
        self.offsets, self.shape, self.head_scale = motion.offsets, motion.shape, motion.head_scale
        self.posed = motion.posed[0][frames], motion.posed[1][frames]


def joint_poses(motion: Motion, frame: int) -> np.ndarray:
    """(52, 4, 4) from each joint's axes to the world's."""
    orientations, positions = (part[frame].numpy() for part in motion.posed)
    poses = np.tile(np.eye(4, dtype=np.float32), (len(positions), 1, 1))
    poses[:, :3, :3], poses[:, :3, 3] = orientations, positions
    return poses


def rays_through(motion: Motion, frame: int, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The camera's eye (3,), and rays (N, 3) of unit depth through `places` (N, 2)."""
    assert motion.camera is not None
    to_world = np.linalg.inv(motion.camera.world_to_camera[frame].numpy())
    through = to_world[:3, :3] @ np.linalg.inv(motion.camera.K[frame].numpy())
    return to_world[:3, 3], motion.camera.size[0] * places @ through[:, :2].T + through[:, 2]
