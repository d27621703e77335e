"""`run_demo`: steps 2 to 5 on a clip that the project draws."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from remove_diffusers.background.filters import resize
from remove_diffusers.conditions import ConditionBuilder, RecoveredClip
from remove_diffusers.conditions.preview import Preview
from remove_diffusers.conditions.writing import write_report
from remove_diffusers.demo import miniature
from remove_diffusers.demo.damage import damaged
from remove_diffusers.demo.staging import still_camera
from remove_diffusers.errors import InputError
from remove_diffusers.files import PathLike, refuse_overwrite
from remove_diffusers.motion import Motion, fit_joints, refine_motion
from remove_diffusers.motion.formats import read_motion_file
from remove_diffusers.progress import Timings
from remove_diffusers.synthetic import DrawnClip, builtin_motion, draw_clip
from remove_diffusers.video import Video, read_video, write_video

NAMES = ("motion.npz", "mesh.mp4", "depth.mp4", "guided.mp4", "preview.mp4", "report.json")
SEED = 0
_SECONDS = miniature.FRAMES / miniature.FPS
_TRACKED_SIZE, _TRACKED_FPS = (512, 512), 30.0  # the landmark models need more than the miniature


def run_demo(out: PathLike, motion: PathLike | None = None) -> tuple[list[Path], dict[str, Any]]:
    """Write the files of `NAMES`, and return their paths and the report.

    With a motion file, its opening takes the place of the built-in clip's recovered motion.
    """
    paths = [Path(out, name) for name in NAMES]
    refuse_overwrite(paths, [motion])
    timings = Timings()
    given = None if motion is None else _opening(motion)
    Path(out).mkdir(parents=True, exist_ok=True)
    clip = _recover_broken_clip(timings) if given is None else _stage(given, timings)
    conditions = clip.conditions(size=miniature.SIZE)
    conditions.save(out)

    with timings.step("guided"):
        made = miniature.load_miniature()(
            image=clip.video.resampled(miniature.SIZE)[0],
            prompt=miniature.PROMPT,
            mesh_video=conditions.mesh,
            depth_video=conditions.depth_video(),
            generator=torch.Generator().manual_seed(SEED),
            **miniature.SETTINGS,
        )
    guided = read_video(made.frames[0], miniature.FPS)
    *_, guided_path, preview_path, report_path = paths
    write_video(guided_path, guided, miniature.FPS, generated=True)
    titles = (
        "broken clip" if given is None else "drawn clip",
        "repaired",
        "mesh",
        "depth",
        "guided",
    )
    write_video(preview_path, _preview(clip, guided, titles), miniature.FPS, generated=True)

    report = {"model": "miniature", **conditions.report}
    report["seconds"] |= timings
    write_report(report_path, report)
    return paths, report


def _recover_broken_clip(timings: Timings) -> RecoveredClip:
    """Only the clip's pixels and its empty room's depth are passed on; the motion is tracked."""
    with timings.step("draw_clip"):
        motion = builtin_motion(round(_SECONDS * _TRACKED_FPS), _TRACKED_FPS)
        drawn = _drawn(damaged(motion), _TRACKED_SIZE)

    def room_depth(picture: Tensor) -> Tensor:
        """Stands in for the depth model, which is a download of 1.4 GB."""
        return resize(drawn.background_depth[0], (picture.shape[1], picture.shape[0]))

    builder = ConditionBuilder(depth_model=room_depth, device="cpu")
    clip = builder.recover(read_video(drawn.frames, _TRACKED_FPS))
    timing: dict[str, Any] = {"fps": miniature.FPS, "length": miniature.FRAMES}
    return replace(
        clip, video=clip.video.resampled(**timing), motion=clip.motion.resampled(**timing)
    )


def _stage(given: Motion, timings: Timings) -> RecoveredClip:
    with timings.step("motion"):
        repaired, report = refine_motion(given)
    with timings.step("draw_clip"):
        drawn = _drawn(repaired.resampled(miniature.FPS, miniature.FRAMES), miniature.DRAWN_SIZE)
    builder = ConditionBuilder(motion=drawn.motion, device="cpu")
    clip = builder.recover(drawn.frames, background_depth=drawn.background_depth[0])
    seconds = len(given) / given.fps
    notes = [f"The motion lasts {seconds:.1f} s, so its last pose holds."] * (
        seconds < _SECONDS - 0.1
    )
    return replace(clip, report=clip.report | {"motion": report, "notes": notes})


def _drawn(motion: Motion, size: tuple[int, int]) -> DrawnClip:
    return draw_clip(motion, still_camera(motion, size), SEED, plain=True)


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


def _preview(clip: RecoveredClip, guided: Video, titles: tuple[str, ...]) -> Iterator[np.ndarray]:
    size = miniature.DRAWN_SIZE
    conditions = clip.conditions(size=size)
    panels = Preview(clip.video, size, clip.body).frames(
        conditions, conditions.depth_video()[..., 0]
    )
    bar = np.zeros((24, size[0] * len(titles), 3), np.uint8)
    for number, title in enumerate(titles):
        corner = (number * size[0] + 6, 17)
        cv2.putText(
            bar, title, corner, cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255), 1, cv2.LINE_AA
        )
    for left, right in zip(panels, guided.resampled(size), strict=True):
        yield np.vstack([bar, np.hstack([left, right])])
