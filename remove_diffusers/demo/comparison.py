"""The demo's first video: before and after, with each fault outlined and named."""

from collections.abc import Iterable, Iterator
from typing import Any

import cv2
import numpy as np

from remove_diffusers.reposing import side_by_side


def before_and_after(
    frames: Iterable[tuple[np.ndarray, ...]], repairs: list[dict[str, Any]], fps: float
) -> Iterator[np.ndarray]:
    """From each frame before, the frame after and its redraw mask."""
    for number, frame in enumerate(frames):
        now = (number + 0.5) / fps
        said = [x["sentence"].split(",")[0] for x in repairs if x["start"] < now < x["end"]]
        yield titled(side_by_side(*frame), (": ".join(["before", *said]), "after"))


def titled(panels: np.ndarray, titles: tuple[str, ...]) -> np.ndarray:
    """Panels of one width, under a bar with a title for each."""
    bar = np.zeros((24, panels.shape[1], 3), np.uint8)
    for number, title in enumerate(titles):
        corner = (number * panels.shape[1] // len(titles) + 6, 17)
        cv2.putText(bar, title, corner, cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255,) * 3, 1, cv2.LINE_AA)
    return np.vstack([bar, panels])
