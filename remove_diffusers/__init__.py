"""ReMoVe: recover the motion in a video model's first video, repair it, and draw the video again.

Lengths are metres and times are seconds. The world is right-handed with Y up and the floor at 0.
Cameras follow OpenCV (x right, y down, z forward), depth is camera z, and sizes are
(width, height). Left is the person's left.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that `--help` imports no torch and tracking imports no diffusers.
_EXPORTS = {
    "Camera": "camera",
    "Conditions": "conditions",
    "DepthEncoding": "conditions",
    "InputError": "errors",
    "MeshDepthControlModel": "control",
    "Motion": "motion",
    "draw_pose": "guides",
    "fix_video": "reposing",
    "mend_video": "reposing",
    "fit_joints": "motion",
    "load_motion": "motion",
    "recover_motion": "motion",
    "refine_motion": "motion",
    "ReMoVePipeline": "pipeline",
    "build_conditions": "conditions",
    "render_mesh": "rendering",
}
__all__ = sorted(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_EXPORTS[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *_EXPORTS]
