"""Skin, clothes, hair and a face, painted on a body's vertices."""

import colorsys

import numpy as np
import torch
from torch import Tensor

from remove_diffusers.body import Body
from remove_diffusers.body.skeleton import JOINT, rest_joints
from remove_diffusers.motion import Motion
from remove_diffusers.rendering.head import Head, smoothstep
from remove_diffusers.tracking.face import FEATURES

Color = tuple[int, int, int]

_LIGHT_SKIN, _DARK_SKIN = np.array([246, 205, 178]), np.array([124, 80, 56])
_HAIR = ((28, 22, 20), (62, 40, 26), (110, 66, 34), (150, 70, 36), (196, 160, 96), (150, 148, 146))


def random_color(
    rng: np.random.Generator,
    saturation: tuple[float, float],
    value: tuple[float, float],
    hue: tuple[float, float] = (0, 1),
) -> Color:
    channels = colorsys.hsv_to_rgb(rng.uniform(*hue), rng.uniform(*saturation), rng.uniform(*value))
    red, green, blue = (round(255 * channel) for channel in channels)
    return red, green, blue


def random_skin(rng: np.random.Generator) -> Color:
    red, green, blue = (
        (_LIGHT_SKIN + rng.random() * (_DARK_SKIN - _LIGHT_SKIN)).astype(int).tolist()
    )
    return red, green, blue


def dress(body: Body, motion: Motion, skin: Color, rng: np.random.Generator) -> Tensor:
    """RGB (V, 3) for a random outfit."""
    colors = torch.tensor(skin).float().repeat(len(body.skin_weights), 1)
    head = Head.of(body, motion)
    for cover, color in _clothes(body, motion, rng) + _features(head, skin, rng):
        colors.lerp_(torch.tensor(color).float(), cover.float()[:, None])
    return colors


def _clothes(body: Body, motion: Motion, rng: np.random.Generator) -> list[tuple[Tensor, Color]]:
    """Layers, each as the vertices (V,) that it covers and its colour."""
    x, y, _ = body.rest_vertices(motion).abs().T
    joints = dict(zip(JOINT, rest_joints(motion.offsets), strict=True))

    def between(first: str, second: str, axis: int, least: float) -> Tensor:
        return joints[first][axis].lerp(joints[second][axis], rng.uniform(least, 0.95))

    def past(distance: Tensor) -> Tensor:
        return smoothstep(0.5 + distance / 0.03)

    waist = past(y - joints["pelvis"][1] + 0.02)
    neckline = past(joints["neck"][1] - 0.04 + 0.5 * x.clamp(max=0.12) - y)
    top = waist * neckline * past(between("left_shoulder", "left_wrist", 0, 0.2) - x)
    trousers = (1 - waist) * past(y - between("left_hip", "left_ankle", 1, 0.4))
    band = past(rng.uniform(0.02, 0.06) - (y - joints["spine3"][1] + 0.02).abs())
    return [
        (top, random_color(rng, (0.55, 0.85), (0.5, 0.9))),
        (top * band * (rng.random() < 0.5), random_color(rng, (0.5, 0.9), (0.3, 1))),
        (trousers, random_color(rng, (0.2, 0.8), (0.2, 0.6))),
        (past(joints["left_ankle"][1] + 0.02 - y), random_color(rng, (0, 0.6), (0.1, 0.45))),
    ]


def _features(head: Head, skin: Color, rng: np.random.Generator) -> list[tuple[Tensor, Color]]:
    """Hair, brows, eyes and lips, without which a face detector has little to find."""
    hair = _HAIR[rng.integers(len(_HAIR))]
    sizes = [len(landmarks) for landmarks in FEATURES.values()]
    marks = dict(zip(FEATURES, head.landmarks.split(sizes), strict=True))
    _, y, z = head.vertices.T

    def near(points: Tensor, radius: float) -> Tensor:
        return smoothstep(3 - 2.5 * torch.cdist(head.vertices, points).amin(1) / radius)

    def oval(outline: Tensor) -> Tensor:
        low, high = outline.aminmax(dim=0)
        offset = (2 * head.vertices - low - high)[:, :2] / (high - low)[:2]
        return (offset.norm(dim=1) < 1) & (z > 0)

    hairline = torch.minimum(0.15 + 1.1 * z, torch.tensor(rng.uniform(0.7, 0.85))).clamp(
        min=rng.uniform(-0.7, -0.3)
    )
    pupils = torch.stack([marks["right_eye"].mean(0), marks["left_eye"].mean(0)])
    brows = marks["brows"].view(2, -1, 3)
    brows = torch.cat([brows, (brows[:, 1:] + brows[:, :-1]) / 2], dim=1).flatten(0, 1)
    red, green, blue = skin
    return [
        (smoothstep((y - hairline) / 0.1) * (head.weights > 0.2), hair),
        (0.8 * near(brows, 0.06), _HAIR[1]),
        (oval(marks["right_eye"]) | oval(marks["left_eye"]), (225, 220, 215)),
        (near(pupils, 0.06), _HAIR[1]),
        (oval(marks["lips"]), (int(0.85 * red), int(0.55 * green), int(0.62 * blue))),
    ]
