"""Measure how the body and the estimated scene fit together in real videos.

    python benchmarks/fusion.py VIDEO...

For each video, from its own camera:
  covered  the share of the tracker's mask of people that the mesh covers, the median over frames
  hidden   the share of the body that the scene hides
  feet     how far the lowest pixel of a planted foot is from the depth of the floor to its left and
           right, as a share of it: the median, and the 95th percentile
  flicker  the most that the background's depth changes between frames, if the camera is still
"""

import sys

import torch

from remove_diffusers import InputError
from remove_diffusers.background.surface import same_view, shrunk
from remove_diffusers.body.skeleton import JOINT
from remove_diffusers.conditions import ConditionBuilder, Conditions, RecoveredClip
from remove_diffusers.rendering import BodyRenderer
from remove_diffusers.tracking import Tracking, track_people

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


def measure(clip: RecoveredClip, tracking: Tracking) -> str:
    drawn = clip.conditions(size=shrunk(clip.video.size, 640))
    whole = BodyRenderer(clip.options.body, clip.motion, drawn.camera).render()[1] > 0
    people = torch.stack([tracking.mask(t, drawn.camera.size) for t in range(len(drawn))])
    covered = (drawn.mask & people).sum(dim=(1, 2)) / people.sum(dim=(1, 2))
    figures = f"covered {covered.nanmedian():.0%}, hidden {1 - drawn.mask.sum() / whole.sum():.1%}"
    if len(errors := foot_errors(drawn)):
        figures += f", feet {errors.median():.1%} and {errors.quantile(0.95):.1%} of {len(errors)}"
    if same_view(drawn.camera[:1], drawn.camera):
        change = drawn.depth.diff(dim=0).abs_().masked_fill_(drawn.mask[1:] | drawn.mask[:-1], 0)
        figures += f", flicker {change.max():g} m"
    return figures


if __name__ == "__main__":
    builder = ConditionBuilder()
    for path in sys.argv[1:]:
        try:
            clip = builder.recover(path)
            print(f"{path}: {measure(clip, track_people(clip.video))}", flush=True)
        except InputError as error:
            print(f"{path}: {error}", flush=True)
