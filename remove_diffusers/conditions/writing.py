"""Write a clip's conditions to a folder, a few frames at a time."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from remove_diffusers.camera import Size
from remove_diffusers.camera.moves import CameraSource
from remove_diffusers.conditions.clip import RecoveredClip
from remove_diffusers.conditions.encoding import DepthEncoding
from remove_diffusers.conditions.preview import Preview
from remove_diffusers.files import PathLike, atomic_path
from remove_diffusers.progress import Timings
from remove_diffusers.video import VideoWriter

OUTPUT_NAMES = ("motion.npz", "mesh.mp4", "depth.mp4", "preview.mp4", "report.json")
REPORT_VERSION = 1


def write_conditions(
    clip: RecoveredClip,
    folder: PathLike,
    camera: CameraSource = None,
    size: Size | None = None,
    encoding: DepthEncoding | None = None,
) -> list[Path]:
    """Write the files of `OUTPUT_NAMES`, in memory that does not grow with the clip."""
    paths = [Path(folder, name) for name in OUTPUT_NAMES]
    motion_path, mesh_path, depth_path, preview_path, report_path = paths
    encoding, timings, fps = encoding or DepthEncoding(), Timings(), clip.motion.fps
    target = clip.aim(camera, size)
    with timings.step("depth_range"):
        depth_range = encoding.range_of(clip.sample_depth(target))

    preview = Preview(clip.video, target.size, clip.body)
    with (
        VideoWriter(mesh_path, fps) as mesh_file,
        VideoWriter(depth_path, fps, precise=True) as depth_file,
        VideoWriter(preview_path, fps) as preview_file,
    ):
        for chunk in clip.chunks(target, target.size, timings):
            with timings.step("write"):
                grey = encoding.grey(chunk.depth, depth_range)
                mesh_file.write(chunk.mesh)
                depth_file.write(grey)
                preview_file.write(preview.frames(chunk, grey))

    clip.motion.save(motion_path)
    white, black = (round(metres, 4) for metres in depth_range)
    greys = {**asdict(encoding), "white_metres": white, "black_metres": black}
    report = clip.describe(camera, target.size, timings)
    write_report(report_path, report | {"depth_encoding": greys})
    return paths


def write_report(path: Path, report: dict[str, Any]) -> Path:
    text = json.dumps({"format_version": REPORT_VERSION} | report, indent=2)
    with atomic_path(path) as partial:
        partial.write_text(text + "\n", encoding="utf-8")
    return path
