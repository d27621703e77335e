"""A still person who talks, with the mouth's opening known."""

import cv2
import numpy as np
import torch
from torch import Tensor

from remove_diffusers.body import AnnyBody
from remove_diffusers.body.skeleton import JOINT
from remove_diffusers.camera import Camera
from remove_diffusers.synthetic.clip import draw_clip
from remove_diffusers.synthetic.routine import builtin_motion

_MOUTH_CORNERS = [31, 37]  # of iBUG's inner 51 landmarks
_WIDEST = 0.45  # the opening, in widths of the mouth
_INSIDE = (45, 15, 15)


def talking_clip(
    frames: int, fps: float = 24, height: float = 0.9, side: int = 512, seed: int = 1
) -> tuple[Tensor, Tensor]:
    """Square uint8 frames that are `height` metres high at the person, and the mouth's opening
    (T,) from 0 to 1, at about four syllables a second."""
    motion, body = builtin_motion(1), AnnyBody()
    head = motion.joints[:, JOINT["head"]]
    eye, target = head + torch.tensor([0, 0, 1.6]), head - torch.tensor([0, height / 4, 0])
    camera = Camera.looking_at(eye, target, 1.6 * side / height, (side, side))
    picture = draw_clip(motion, camera, seed).frames[0].numpy()
    corners = body.face_landmarks(body.vertices(motion)[0])[None, _MOUTH_CORNERS]
    right, left = camera.project(corners)[0].numpy()
    (x, y), width = (left + right) / 2, float(np.hypot(*(left - right)))

    turns = 2 * torch.pi * torch.arange(frames) / fps
    openings = (0.5 + 0.35 * (3.7 * turns).sin() + 0.25 * (1.3 * turns).sin()).clamp(0, 1)
    rows, columns = np.indices((side, side), np.float32)
    jaw = (rows > y) * np.exp(-(((columns - x) / width / 0.7) ** 4) - ((rows - y) / width / 2) ** 2)
    drawn = []
    for gap in (_WIDEST * width * openings).tolist():
        frame = cv2.remap(picture, columns, (rows - gap * jaw).astype(np.float32), cv2.INTER_LINEAR)
        box = ((float(x), float(y + gap / 2)), (0.85 * width, gap), 0.0)
        drawn.append(cv2.ellipse(frame, box, _INSIDE, cv2.FILLED, cv2.LINE_AA))
    return torch.from_numpy(np.stack(drawn)), openings
