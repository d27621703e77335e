"""The app's two jobs, as calls of the package's API: recover a clip, and draw it from a camera."""

import secrets
import threading
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch

from remove_diffusers import progress
from remove_diffusers.app.relay import Emit, Updates, relayed
from remove_diffusers.background.surface import shrunk
from remove_diffusers.conditions import RecoveredClip, write_conditions
from remove_diffusers.demo import miniature
from remove_diffusers.demo.run import broken_clip
from remove_diffusers.errors import InputError
from remove_diffusers.files import PathLike, atomic_path
from remove_diffusers.motion.formats import write_bvh
from remove_diffusers.pipeline import ReMoVePipeline
from remove_diffusers.tracking import LandmarkModels
from remove_diffusers.video import read_video, write_video

_SHOWN_ACROSS = 640  # pixels, of the copy of an upload that any browser plays
_MINIATURE_SETTINGS: dict[str, Any] = miniature.SETTINGS | {"prompt": miniature.PROMPT}


@dataclass(frozen=True)
class Order:
    """What a visitor asked for, besides the image or video and the camera."""

    prompt: str = ""
    portrait: Path | None = None
    subject: int = 0
    seed: int = 0


@dataclass(frozen=True)
class Take:
    """All that a change of camera keeps."""

    source: Path
    order: Order
    clip: RecoveredClip
    files: list[Path]  # made on the way, to be downloaded with the rest


class Studio:
    """Runs one job at a time, on `pipe` or else on the miniature.

    `settings` are more arguments for each call of the pipeline, such as `num_inference_steps`.

    `recover` and `draw` take the arguments of their methods below, less `emit`, and give an
    iterator of updates. Each writes to a new folder in `root`. `on_gpu` decorates both, as
    `spaces.GPU` does, and may run them in another process: all that goes in and out can be pickled.
    """

    def __init__(
        self,
        pipe: ReMoVePipeline | None = None,
        depth_model: PathLike | None = None,
        landmark_models: PathLike | None = None,
        settings: dict[str, Any] | None = None,
        on_gpu: Callable[[Any], Any] = lambda job: job,
    ) -> None:
        self.is_miniature = pipe is None
        self.pipe = pipe or miniature.load_miniature()
        self.settings = (_MINIATURE_SETTINGS if pipe is None else {}) | (settings or {})
        self.slots = list(self.pipe.steering.guides)
        if depth_model:
            self.pipe.depth_model = str(depth_model)
        if landmark_models:
            self.pipe.landmark_models = LandmarkModels(landmark_models)
        self.pipe.condition_builder().models.check()
        turn = threading.Lock()

        def job(work: Callable[..., None]) -> Callable[..., Updates]:
            def updates(*arguments: Any) -> Updates:
                yield from relayed(partial(work, *arguments), turn)

            return on_gpu(updates)

        self.recover, self.draw = job(self._recover), job(self._draw)

    def _recover(self, source: Path | None, order: Order, root: Path, emit: Emit) -> None:
        """Steps 1 and 2 and the background, for an image, a video or else the built-in clip."""
        builder = self.pipe.condition_builder(portrait=order.portrait, subject=order.subject)
        folder = _new_folder(root)
        if source is None:
            progress.report("Drawing the built-in clip", 0, 1)
            example = broken_clip()
            source = write_video(folder / "example.mp4", example.frames, example.motion.fps)
        video, files = read_video(source), []
        is_image = len(video) == 1
        if is_image and not (order.prompt.strip() or self.is_miniature):
            raise InputError("An image needs a prompt that says what happens.")

        emit(started=True)
        coarse = folder / "coarse.mp4"
        if is_image:
            stages = self.pipe.stream(**self._arguments(source, order))
            out = next(out for stage, out in stages if stage == "coarse")
            files.append(write_video(coarse, out.coarse_frames[0], out.fps, generated=True))
            video = read_video(coarse)
        else:
            small = video.resampled(shrunk(video.size, _SHOWN_ACROSS))
            write_video(coarse, progress.track(small, "Reading the video", len(small)), video.fps)
        emit(coarse=coarse)

        clip = builder.recover(video)
        write_bvh(clip.motion, folder / "motion.bvh")
        emit(take=Take(source, order, clip, [*files, folder / "motion.bvh"]))

    def _draw(self, take: Take, camera: str | None, root: Path, emit: Emit) -> None:
        """Steps 3 to 5. The conditions are shown at the video's own size and length."""
        if not all(path.exists() for path in (take.source, *take.files)):
            raise InputError("This run's files have been removed; run it again.")
        folder = _new_folder(root)
        emit(mesh=None, depth=None, guided=None, download=None)
        encoding = self.pipe.control_model.encoding
        files = take.files + write_conditions(take.clip, folder, camera, encoding=encoding)
        videos = {slot: folder / f"{slot}.mp4" for slot in ("mesh", "depth")}
        emit(**videos, download=_zipped(folder / "conditions.zip", files))

        arguments = self._arguments(take.source, take.order)
        clip = take.clip
        if length := self.settings.get("num_frames"):  # A shorter clip holds its last frame.
            clip = clip.resampled(self.settings.get("fps", clip.video.fps), length)
        out = self.pipe(coarse_video=clip, camera=camera, **arguments)
        guided = write_video(folder / "guided.mp4", out.frames[0], out.fps, generated=True)
        emit(guided=guided, download=_zipped(folder / "results.zip", [*files, guided]))

    def _arguments(self, source: Path, order: Order) -> dict[str, Any]:
        return {
            "image": read_video(source)[0],
            "prompt": order.prompt,
            "generator": torch.Generator().manual_seed(order.seed),
            **self.settings,
        }


def _new_folder(root: Path) -> Path:
    """Its name cannot be guessed, which is what keeps one visitor's files from another."""
    folder = root / secrets.token_hex(16)
    folder.mkdir()
    return folder


def _zipped(path: Path, files: list[Path]) -> Path:
    with atomic_path(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for file in files:
            archive.write(file, file.name)
    return path
