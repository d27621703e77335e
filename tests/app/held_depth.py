"""The command line, with a flat wall for a depth model. It waits while $HOLD_DEPTH exists."""

import os
import time
from pathlib import Path

import torch

from remove_diffusers.background import DepthModel
from remove_diffusers.cli import main


def wall(_, picture):
    while Path(os.environ["HOLD_DEPTH"]).exists():
        time.sleep(0.02)
    return torch.full(picture.shape[:2], 6.0)


if __name__ == "__main__":
    DepthModel.check, DepthModel.__call__ = lambda _: None, wall
    main()
