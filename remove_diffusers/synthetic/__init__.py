"""Clips that the project draws itself, with their truth: for the demo, tests and training."""

from remove_diffusers.synthetic.clip import DrawnClip, draw_clip, front_camera
from remove_diffusers.synthetic.routine import builtin_motion

__all__ = ["DrawnClip", "builtin_motion", "draw_clip", "front_camera"]
