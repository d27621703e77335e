"""`RecoveredClip`: a video with its scene, ready to be drawn from any camera."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from remove_diffusers.background.surface import same_view
from remove_diffusers.camera import Camera, Size
from remove_diffusers.camera.moves import CameraSource, parse_camera
from remove_diffusers.conditions.conditions import Conditions, file_names, usual_guides
from remove_diffusers.errors import InputError
from remove_diffusers.files import PathLike
from remove_diffusers.guides import DepthEncoding, Layers, RenderOptions
from remove_diffusers.motion import Motion
from remove_diffusers.results import claim
from remove_diffusers.scene import Scene, check_view, frame_scene, save_scene, with_motion
from remove_diffusers.video import Video
from remove_diffusers.video.limits import check_size


@dataclass(frozen=True, eq=False)
class RecoveredClip:
    """Get one from `ConditionBuilder.recover`. Drawing it runs no network."""

    video: Video
    scene: Scene
    options: RenderOptions

    @property
    def motion(self) -> Motion:
        return self.scene.motion

    @property
    def report(self) -> dict[str, Any]:
        return self.scene.report

    def resampled(self, fps: float, length: int) -> "RecoveredClip":
        video = self.video.resampled(fps=fps, length=length)
        return replace(self, video=video, scene=self.scene.resampled(fps, length))

    def with_motion(self, motion: Motion) -> "RecoveredClip":
        """The same scene with this motion as the subject's."""
        return replace(self, scene=with_motion(self.scene, motion, self.video))

    def save(self, path: PathLike) -> None:
        """Write the scene, for `ConditionBuilder(scene=path)`."""
        save_scene(self.scene, self.video, path)

    def conditions(self, camera: CameraSource = None, size: Size | None = None) -> Conditions:
        """`size` defaults to a given `Camera`'s, or else the video's."""
        move = parse_camera(camera)
        default = move.size if isinstance(move, Camera) else self.scene.size
        size = default if size is None else (size[0], size[1])
        check_size(size, "The size")
        target, windows = frame_scene(self.scene, move, size)
        check_view(self.scene, target, move)
        conditions = Conditions(self.video, self.scene, target, self.options, windows)
        if self.options.training and not same_view(conditions.source_camera, target):
            raise InputError("Training takes faces from the real frames, so it needs their camera.")
        if move is not None:
            conditions.camera_name = "given" if isinstance(move, Camera) else str(move)
        return conditions

    def chunks(self, camera: CameraSource = None, size: Size | None = None) -> Iterator[Layers]:
        """The clip's mesh, depth and mask in order, a few frames at a time."""
        stream = self.conditions(camera, size).stream
        return map(
            Layers,
            stream(lambda view, frames: view.layers(frames).mesh),
            stream(lambda view, frames: view.clothed(frames).depth),
            stream(lambda view, frames: view.layers(frames).mask),
        )


def write_conditions(
    clip: RecoveredClip,
    folder: PathLike,
    camera: CameraSource = None,
    size: Size | None = None,
    encoding: DepthEncoding | None = None,
) -> list[Path]:
    """Write what the `conditions` command writes, in memory that does not grow with the clip."""
    guides = usual_guides(encoding)
    with claim(folder, "conditions", file_names(guides), inputs=[clip.video.name]) as results:
        return results.finish(clip.conditions(camera, size).write(results.staging, guides))
