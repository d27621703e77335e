"""Draw several people in a room, with a skirt and a ball that no body mesh has."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.spatial import ConvexHull
from torch import Tensor

from remove_diffusers.body import AnnyBody
from remove_diffusers.body.skeleton import JOINT
from remove_diffusers.camera import Camera
from remove_diffusers.motion import Motion
from remove_diffusers.rendering import render_mesh
from remove_diffusers.synthetic.clip import draw_clip
from remove_diffusers.synthetic.routine import builtin_motion
from remove_diffusers.synthetic.wardrobe import dress, random_skin

BALL = 255  # its label
_SKIRT_COLOR, _BALL_COLOR = (190, 40, 70), (250, 220, 20)
_SKIRT = [(0.08, 0.15), (-0.6, 0.4)]  # metres above the pelvis, and the radius there
_BALL_RADIUS = 0.11
_STEP_SECONDS, _STEP_METRES, _PACE = 1.42, 0.32, 2


@dataclass(frozen=True, eq=False)
class DrawnEnsemble:
    frames: Tensor  # (T, H, W, 3) uint8
    labels: Tensor  # (T, H, W) uint8: 0 for the room, people from 1, and `BALL`
    depth: Tensor  # (T, H, W) metres
    background_depth: Tensor  # (T, H, W) metres
    motions: list[Motion]  # with the clip's camera

    @property
    def people(self) -> Tensor:
        return (self.labels > 0) & (self.labels != BALL)


def crossing(frames: int, fps: float) -> list[Motion]:
    """Two people who step sideways past each other, the second a metre behind the first."""
    routine, time = builtin_motion(600, 100), _PACE * torch.arange(frames) / fps
    steps, within = time // _STEP_SECONDS, time % _STEP_SECONDS
    motions = []
    for start, way, z in ((0.0, 1, 0), (2.95, -1, -1)):  # the routine's step out, and its step back
        motion = replace(routine[(100 * (start + within)).round().long()], fps=fps)
        x = way * _STEP_METRES * (steps - (time[-1] / _STEP_SECONDS - 1) / 2)
        motions.append(replace(motion, root=motion.root + torch.stack([x, 0 * x, 0 * x + z], 1)))
    return motions


def draw_ensemble(
    motions: list[Motion], camera: Camera, skirt: bool = False, ball: bool = False, seed: int = 0
) -> DrawnEnsemble:
    """The first person wears the `skirt`, and has the `ball` in their right hand."""
    first, body, rng = (
        draw_clip(motions[0], camera, seed),
        AnnyBody(),
        np.random.default_rng(seed + 1),
    )
    frames, depth, labels = first.frames.clone(), first.depth.clone(), first.mask.byte()

    def add(
        vertices: Tensor, faces: Tensor, colors: Tensor | tuple[int, int, int], label: int
    ) -> None:
        ahead = camera.to_camera(vertices)
        pictures, own = render_mesh(ahead, faces, camera.K, camera.size, colors=colors)
        shows = (own > 0) & (own < depth)
        frames[shows], depth[shows], labels[shows] = pictures[shows], own[shows], label

    for label, motion in enumerate(motions[1:], 2):
        add(body.vertices(motion), body.faces, dress(body, motion, random_skin(rng), rng), label)
    joints = motions[0].joints
    if skirt:
        points = _rings(_SKIRT)
        add(joints[:, :1] + points, _hull(points), _SKIRT_COLOR, 1)
    if ball:
        angles = np.linspace(0.1, np.pi - 0.1, 12)
        points = _BALL_RADIUS * _rings(list(zip(np.cos(angles), np.sin(angles), strict=True)))
        wrist, finger = (joints[:, [JOINT[f"right_{name}"]]] for name in ("wrist", "middle1"))
        add(wrist + 2 * (finger - wrist) + points, _hull(points), _BALL_COLOR, BALL)
    motions = [replace(motion, camera=camera) for motion in motions]
    return DrawnEnsemble(frames, labels, depth, first.background_depth, motions)


def _rings(rings: list[tuple[float, float]]) -> Tensor:
    """Points (V, 3) on level circles, each given by its height and its radius."""
    turns = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    points = [(r * np.cos(turn), y, r * np.sin(turn)) for y, r in rings for turn in turns]
    return torch.tensor(points, dtype=torch.float32)


def _hull(points: Tensor) -> Tensor:
    """The faces (F, 3) around `points`, counter-clockwise from outside."""
    hull = ConvexHull(points.numpy())
    a, b, c = hull.points[hull.simplices].swapaxes(0, 1)
    outward = (np.cross(b - a, c - a) * hull.equations[:, :3]).sum(axis=1, keepdims=True) > 0
    return torch.from_numpy(np.where(outward, hull.simplices, hull.simplices[:, ::-1])).long()
