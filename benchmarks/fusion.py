"""Measure how the body and the estimated scene fit together in real videos.

    python benchmarks/fusion.py VIDEO...

For each video, from its own camera:
  hidden   the share of the body that the scene hides
  feet     how far the lowest pixel of a planted foot is from the depth of the floor to its left and
           right, as a share of it: the median, and the 95th percentile
"""

import sys

import torch

from remove_diffusers import InputError
from remove_diffusers.background.surface import shrunk
from remove_diffusers.body.skeleton import JOINT
from remove_diffusers.conditions import ConditionBuilder, Conditions, RecoveredClip
from remove_diffusers.rendering import BodyRenderer

FEET = [JOINT["left_foot"], JOINT["right_foot"]]


def foot_errors(conditions: Conditions) -> torch.Tensor:
    feet, (width, height) = conditions.motion.joints[:, FEET], conditions.camera.size
    speed = feet.diff(dim=0, prepend=feet[:1]).norm(dim=-1) * conditions.fps
    planted = (feet[..., 1] < 0.05) & (speed < 0.2)
    pixels, errors = conditions.camera.project(feet).long(), []
    for frame, foot in planted.nonzero().tolist():
        (x, y), mask = pixels[frame, foot].tolist(), conditions.mask[frame]
        if not (0 <= x < width and 0 <= y < height and mask[y, x]) or mask[y:, x].all():
            continue
        y += int(mask[y:, x].int().argmin()) - 1
        beside = slice(max(0, x - width // 40), x + width // 40)
        floor = conditions.depth[frame, y, beside][~mask[y, beside]]
        if len(floor):
            errors.append(abs(conditions.depth[frame, y, x] / floor.median() - 1))
    return torch.tensor(errors)


def measure(clip: RecoveredClip) -> str:
    drawn = clip.conditions(size=shrunk(clip.video.size, 640))
    whole = BodyRenderer(clip.options.body, clip.motion, drawn.camera).render()[1] > 0
    figures = f"hidden {1 - (drawn.mask & whole).sum() / whole.sum():.1%}"
    if len(errors := foot_errors(drawn)):
        figures += f", feet {errors.median():.1%} and {errors.quantile(0.95):.1%} of {len(errors)}"
    return figures


if __name__ == "__main__":
    builder = ConditionBuilder()
    for path in sys.argv[1:]:
        try:
            clip = builder.recover(path)
            print(f"{path}: {measure(clip)}", flush=True)
        except InputError as error:
            print(f"{path}: {error}", flush=True)
