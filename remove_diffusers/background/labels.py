"""Text laid over a corner of the picture, which is no part of the scene."""

import cv2
import numpy as np
import torch
from torch import Tensor

_CORNER = (0.4, 0.15)  # shares of the picture's width and height
_HEIGHTS = (0.008, 0.08)  # of a line of text, as shares of the picture's longer side
_CONTRAST = 70  # grey levels between a stroke and what is beside it
_FEWEST_STROKES = 4  # that a row through the text crosses


def find_labels(frames: Tensor) -> Tensor:
    """bool (H, W) from uint8 `frames` (T, H, W, 3): lines of thin strokes that never change."""
    greys = np.stack([cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames.numpy()])
    height, width = greys.shape[1:]
    across = max(height, width)
    stroke = np.ones((1, max(3, across // 100) | 1), np.uint8)
    light = cv2.morphologyEx(greys.min(axis=0), cv2.MORPH_TOPHAT, stroke)
    dark = cv2.morphologyEx(greys.max(axis=0), cv2.MORPH_BLACKHAT, stroke)

    labels = np.zeros((height, width), bool)
    for strokes in (light > _CONTRAST, dark > _CONTRAST):
        gap = np.ones((1, max(3, across // 60) | 1), np.uint8)
        lines = cv2.morphologyEx(strokes.view(np.uint8), cv2.MORPH_CLOSE, gap)
        for x, y, w, h, area in cv2.connectedComponentsWithStats(lines)[2][1:]:
            from_corner = min(x + w, width - x) / width, min(y + h, height - y) / height
            crossed = (np.diff(strokes[y : y + h, x : x + w].view(np.int8)) > 0).sum(axis=1)
            if (
                np.less(from_corner, _CORNER).all()
                and min(x, y, width - x - w, height - y - h) > 0
                and _HEIGHTS[0] < h / across < _HEIGHTS[1]
                and w > 2 * h
                and area > 0.4 * w * h
                and np.median(crossed) + 1 >= _FEWEST_STROKES
            ):
                # Short words and signs that stand apart belong to the line too.
                inked = strokes[y : y + h].any(axis=0)[None].view(np.uint8)
                _, runs = cv2.connectedComponents(cv2.dilate(inked, np.ones((1, 2 * h + 1))))
                columns = runs[0] == runs[0, x + w // 2]
                from_side = np.abs(np.arange(width) - (width if 2 * x > width else 0))
                # The margin holds an outline or a backing box.
                rows = slice(max(0, y - h // 2), y + h + h // 2)
                labels[rows, columns & (from_side < _CORNER[0] * width + h)] = True
    return torch.from_numpy(labels)
