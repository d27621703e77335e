"""`run_demo`: `fix`, and then steps 3 to 5, on a clip that the project draws."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from remove_diffusers.background.filters import resize
from remove_diffusers.conditions import RecoveredClip, file_names, usual_guides
from remove_diffusers.conditions.preview import Preview
from remove_diffusers.demo import miniature
from remove_diffusers.demo.comparison import before_and_after, titled
from remove_diffusers.demo.damage import broken_clip
from remove_diffusers.demo.staging import still_camera
from remove_diffusers.errors import InputError
from remove_diffusers.files import PathLike
from remove_diffusers.motion import Motion, fit_joints, refine_motion
from remove_diffusers.motion.formats import read_motion_file
from remove_diffusers.results import claim
from remove_diffusers.synthetic import draw_clip
from remove_diffusers.video import Video, read_video, write_video

COMPARISON = "before_after.mp4"
NAMES = (COMPARISON, "broken.mp4", *(*file_names(usual_guides()), "guided.mp4"))
SEED = 0
_SECONDS = miniature.FRAMES / miniature.FPS


def run_demo(out: PathLike, motion: PathLike | None = None) -> tuple[list[Path], dict[str, Any]]:
    """Write the files of `NAMES`, and return their paths and the report.

    With a motion file, its opening takes the place of the built-in clip's recovered motion.
    """
    opening = None if motion is None else _opening(motion)
    with claim(out, "demo", NAMES, inputs=[motion]) as results:
        report: dict[str, Any] = {"model": "miniature"}
        if opening is None:
            drawn = broken_clip()
        else:
            given, report["motion"] = refine_motion(opening)
            if (seconds := len(given) / given.fps) < _SECONDS - 0.1:
                report["notes"] = [f"The motion lasts {seconds:.1f} s, so its last pose holds."]
            given = given.resampled(miniature.FPS, miniature.FRAMES)
            drawn = draw_clip(given, still_camera(given, miniature.DRAWN_SIZE), SEED, plain=True)

        pipe = miniature.load_miniature()
        # The empty room's true depth stands in for the depth model, a download of 1.4 GB.
        pipe.depth_model = lambda picture: resize(drawn.background_depth[0], picture.shape[1::-1])
        builder = pipe.condition_builder(motion=drawn.motion if motion else None)
        clip = builder.recover(read_video(drawn.frames, drawn.motion.fps))
        if opening is None:
            _write_fix(clip, results.staging)
        made = pipe(
            coarse_video=clip.resampled(miniature.FPS, miniature.FRAMES),
            prompt=miniature.PROMPT,
            generator=torch.Generator().manual_seed(SEED),
            **miniature.SETTINGS,
        )
        folder, guided = results.staging, read_video(made.frames[0], made.fps)
        report = made.conditions[0].write(folder, usual_guides(), preview=False) | report
        write_video(folder / "guided.mp4", guided, made.fps, generated=True)
        panels = _preview(made.clips[0], guided, "drawn clip" if motion else "broken clip")
        write_video(folder / "preview.mp4", panels, made.fps, generated=True)
        return results.finish(report), report


def _write_fix(clip: RecoveredClip, folder: Path) -> None:
    """At the clip's own size and rate, with no video model."""
    fixed, repairs = clip.conditions(), clip.report["motion"]["repairs"]
    frames = zip(clip.video, fixed.reposed.numpy(), fixed.redraw_mask.numpy(), strict=True)
    write_video(folder / COMPARISON, before_and_after(frames, repairs, fixed.fps), fixed.fps)
    write_video(folder / "broken.mp4", clip.video, fixed.fps)


def _opening(path: PathLike) -> Motion:
    """As much of a motion file as the miniature holds, from when the person first shows."""
    source = read_motion_file(path)
    present = source.present if isinstance(source, Motion) else source.joints.isfinite().any((1, 2))
    if not present.any():
        raise InputError(f"{path} shows nobody in any frame")
    start = int(present.int().argmax())
    frames = slice(start, start + max(1, round(_SECONDS * source.fps)))
    if isinstance(source, Motion):
        return source[frames]
    return fit_joints(source.joints[frames], source.joint_names, source.fps)


def _preview(clip: RecoveredClip, guided: Video, source: str) -> Iterator[np.ndarray]:
    size, titles = miniature.DRAWN_SIZE, (source, "repaired", "mesh", "depth", "guided")
    conditions = clip.conditions(size=size)
    guides = [conditions.mesh, conditions.depth_video()]
    panels = Preview(conditions).frames(len(conditions), guides)
    for left, right in zip(panels, guided.resampled(size), strict=True):
        yield titled(np.hstack([left, right]), titles)
