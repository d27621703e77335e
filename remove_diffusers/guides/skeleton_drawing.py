"""Drawing keypoints as the skeletons that public control weights were trained on."""

import math
from collections.abc import Iterable, Iterator
from colorsys import hsv_to_rgb
from dataclasses import dataclass
from itertools import compress, pairwise, repeat
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from remove_diffusers.camera import Size
from remove_diffusers.errors import InputError
from remove_diffusers.guides.keypoints import FACE, HANDS, KEYPOINT, KEYPOINTS
from remove_diffusers.video.limits import check_size

Colour = tuple[int, ...]  # red, green, blue and opacity


@dataclass(frozen=True)
class _Style:
    short_side: int | None  # pixels of the sheet that is drawn and then scaled; None: the output's
    multiple: int = 1  # of both sides of that sheet
    hands: bool = True
    face: bool = True
    toes: bool = False
    bgr: bool = False


_STYLES = {
    "fun": _Style(512),
    "vace": _Style(1024, multiple=64, hands=False, bgr=True),
    "animate": _Style(None, face=False, toes=True),
}
POSE_STYLES = tuple(_STYLES)

# OpenPose's 18 points, then the toes. Each is midway between two keypoints, or on one.
_JOINTS = {
    "nose": "nose",
    "neck": "left_shoulder right_shoulder",
    **{
        f"{side}_{part}": f"{side}_{part}"
        for limb in ("shoulder elbow wrist", "hip knee ankle", "eye", "ear")
        for side in ("right", "left")
        for part in limb.split()
    },
    "left_toes": "left_big_toe left_small_toe",
    "right_toes": "right_big_toe right_small_toe",
}
_BETWEEN = [[KEYPOINT[names.split()[end]] for names in _JOINTS.values()] for end in (0, -1)]
# The order gives each limb its colour.
_CHAINS = (
    "neck right_shoulder",
    "neck left_shoulder",
    "right_shoulder right_elbow right_wrist",
    "left_shoulder left_elbow left_wrist",
    "neck right_hip right_knee right_ankle",
    "neck left_hip left_knee left_ankle",
    "neck nose right_eye right_ear",
    "nose left_eye left_ear",
    "left_ankle left_toes",
    "right_ankle right_toes",
)
_LIMBS = [limb for chain in _CHAINS for limb in pairwise(map(list(_JOINTS).index, chain.split()))]
_FINGER_BONES = [(0 if tip % 4 == 1 else tip - 1, tip) for tip in range(1, 21)]
_LIMB_BRIGHTNESS = 0.6
_FACE_RADIUS = 3  # pixels of the sheet


def _rainbow(count: int) -> list[Colour]:
    hues = (hsv_to_rgb(step / count, 1, 255) for step in range(count))
    return [(*map(round, colour), 255) for colour in hues]


_JOINT_COLOURS = [*_rainbow(18), (200, 200, 0, 255), (100, 100, 0, 255)]
_FINGER_COLOURS = _rainbow(len(_FINGER_BONES))
_BLUE, _WHITE = (0, 0, 255, 255), (255, 255, 255, 255)


def check_pose_style(style: str) -> None:
    if style not in _STYLES:
        raise InputError(f"There is no pose style {style!r}; use one of {', '.join(_STYLES)}.")


def draw_pose(
    keypoints: Tensor, size: Size, style: str = "fun", canvas: Tensor | None = None
) -> Tensor:
    """Skeleton frames, uint8 (T, H, W, 3).

    Args:
        keypoints: (T, people, 133, 2) pixels in COCO-WholeBody's order, NaN where not seen. Points
            outside the picture count as not seen. Later people are drawn over earlier ones.
        size: (width, height).
        style: "fun" for Wan2.2-Fun, "vace" for VACE or "animate" for Wan2.2-Animate.
        canvas: uint8 frames (T, H, W, 3) or (T, H, W) to show behind, in place of black.
    """
    check_pose_style(style)
    check_size(size, "The size")
    points = torch.as_tensor(keypoints).detach().cpu().double().numpy()
    if points.ndim != 4 or points.shape[2:] != (KEYPOINTS, 2):
        raise InputError(f"keypoints must be (T, people, {KEYPOINTS}, 2), not {points.shape}.")
    shape = (len(points), size[1], size[0])
    frames = np.zeros((*shape, 3), np.uint8)
    if canvas is not None:
        canvas = torch.as_tensor(canvas).cpu()
        if canvas.dtype != torch.uint8 or canvas.shape not in (shape, frames.shape):
            raise InputError(
                f"canvas must be uint8 {frames.shape}, not {canvas.dtype} {tuple(canvas.shape)}."
            )
        frames[:] = canvas.reshape(*shape, -1).numpy()

    sheet = _Sheet(_STYLES[style], size, transparent=canvas is not None)
    inside = ((points >= 0) & (points < size)).all(-1, keepdims=True)
    for frame, people in zip(frames, np.where(inside, points * sheet.scale, np.nan), strict=True):
        sheet.draw(people, frame)
    return torch.from_numpy(frames)


class _Sheet:
    """The picture at the size that a style is drawn at. Only the parts drawn on are scaled."""

    def __init__(self, style: _Style, size: Size, transparent: bool) -> None:
        self.style, self.size = style, np.array(size)
        scaled = self.size * (style.short_side or min(size)) / min(size)
        width, height = (style.multiple * round(side / style.multiple) for side in scaled)
        self.scale = np.array([width, height]) / self.size
        # Shrinking starts with means of whole blocks, since interpolation alone would skip lines.
        self.block = max(1, int(self.scale.min()))
        rows, columns = (-(-side // self.block) * self.block for side in (height, width))
        self.pixels = np.zeros((rows, columns, 4 if transparent else 3), np.uint8)

        # In the sheet's pixels. A joint's radius is also half of a limb's width.
        if style.short_side:
            self.radius, self.finger_width, self.finger_radius = 4, 2, 4
        else:
            self.radius = max(min(size) // 200 - 1, 1)
            self.finger_width = self.finger_radius = max(self.radius // 2, 1)
        joints = _JOINT_COLOURS[: None if style.toes else 18]
        self.joint_colours = [(*c[2::-1], c[3]) if style.bgr else c for c in joints]
        dimmed = [(*(int(_LIMB_BRIGHTNESS * x) for x in c[:3]), c[3]) for c in self.joint_colours]
        self.limb_colours = dimmed[:-1]

    def draw(self, people: np.ndarray, frame: np.ndarray) -> None:
        """Draw keypoints (people, 133, 2), in the sheet's pixels, into an output frame."""
        parts = [part for person in people for part in self._person(person)]
        boxes = np.concatenate([np.empty((0, 2, 2)), *map(_boxes, parts)])
        reach = self.radius + 2 * max(self.block, 1 / self.scale.min())
        boxes += np.array([[-reach], [reach + 1]])
        if self.pixels.shape[2] == 3:
            self._scale(boxes, frame)
        else:
            layer = np.zeros((*frame.shape[:2], 4), np.uint8)
            self._scale(boxes, layer)
            behind = cv2.cvtColor(255 - cv2.extractChannel(layer, 3), cv2.COLOR_GRAY2RGB)
            behind = cv2.multiply(frame, behind, scale=1 / 255)
            cv2.add(behind, cv2.cvtColor(layer, cv2.COLOR_RGBA2RGB), frame)
        for (left, top), (right, bottom) in boxes.astype(int).clip(0).tolist():
            self.pixels[top:bottom, left:right] = 0

    def _scale(self, boxes: np.ndarray, frame: np.ndarray) -> None:
        pixels, step = self.pixels, 1 / self.block
        if self.block > 1:
            pixels = cv2.resize(pixels, None, fx=step, fy=step, interpolation=cv2.INTER_AREA)
        x, y = self.scale * step
        for (left, top), (right, bottom) in (boxes / self.scale).astype(int).clip(0).tolist():
            part = frame[top:bottom, left:right]
            to_sheet = np.array([[x, 0, x * (left + 0.5) - 0.5], [0, y, y * (top + 0.5) - 0.5]])
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            cv2.warpAffine(pixels, to_sheet, part.shape[1::-1], part, flags)

    def _person(self, points: np.ndarray) -> list[np.ndarray]:
        """Draw one person, and return their parts as groups of points (groups, N, 2)."""
        joints = points[_BETWEEN].mean(0)
        limbs = joints[_LIMBS[: len(self.limb_colours)]]
        for ((x0, y0), (x1, y1)), colour in _seen(limbs, self.limb_colours):
            centre = (int((x0 + x1) / 2), int((y0 + y1) / 2))
            axes = (int(math.hypot(x0 - x1, y0 - y1) / 2), self.radius)
            degrees = int(math.degrees(math.atan2(y0 - y1, x0 - x1)))
            outline = cv2.ellipse2Poly(centre, axes, degrees, 0, 360, 1)
            cv2.fillConvexPoly(self.pixels, np.asarray(outline), colour)
        self._dots(joints, self.radius, self.joint_colours)
        parts = [limbs]
        for hand in (points[span] for span in HANDS if self.style.hands):
            for ((x0, y0), (x1, y1)), colour in _seen(hand[_FINGER_BONES], _FINGER_COLOURS):
                ends = (int(x0), int(y0)), (int(x1), int(y1))
                cv2.line(self.pixels, *ends, colour, self.finger_width)
            self._dots(hand, self.finger_radius, repeat(_BLUE))
            parts.append(hand[None])
        if self.style.face:
            self._dots(points[FACE], _FACE_RADIUS, repeat(_WHITE))
            parts.append(points[None, FACE])
        return parts

    def _dots(self, points: np.ndarray, radius: int, colours: Iterable[Colour]) -> None:
        for (x, y), colour in _seen(points, colours):
            cv2.circle(self.pixels, (int(x), int(y)), radius, colour, cv2.FILLED)


def _seen(shapes: np.ndarray, colours: Iterable[Colour]) -> Iterator[tuple[Any, Colour]]:
    """The points of each shape (N, ..., 2) that has no NaN, with its colour."""
    whole = np.isfinite(shapes).reshape(len(shapes), -1).all(1)
    return compress(zip(shapes.tolist(), colours, strict=False), whole.tolist())


def _boxes(groups: np.ndarray) -> np.ndarray:
    """The two corners (n, 2, 2) of each group of points (groups, N, 2) that is not all NaN."""
    boxes = np.stack([np.fmin.reduce(groups, 1), np.fmax.reduce(groups, 1)], 1)
    return boxes[np.isfinite(boxes[:, 0, 0])]
