"""The app's jobs, as calls of the package's API."""

import secrets
import zipfile
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from remove_diffusers import progress
from remove_diffusers.app.previews import numbered_people, playable
from remove_diffusers.app.relay import Emit, Updates, relayed
from remove_diffusers.conditions import RecoveredClip, write_conditions
from remove_diffusers.demo import miniature
from remove_diffusers.demo.damage import broken_clip
from remove_diffusers.errors import InputError, NobodyFound
from remove_diffusers.files import PathLike, atomic_path
from remove_diffusers.motion import Motion
from remove_diffusers.motion.formats import write_bvh
from remove_diffusers.motion.recover import check_subject
from remove_diffusers.pipeline import ReMoVePipeline
from remove_diffusers.reposing import mend_video
from remove_diffusers.tracking import LandmarkModels, track_people
from remove_diffusers.video import Video, read_video, write_video

EXAMPLE = Path("example", "built-in clip.mp4")  # in the app's folder; drawn when first asked for
_MINIATURE_SETTINGS: dict[str, Any] = miniature.SETTINGS | {"prompt": miniature.PROMPT}
_NOBODY_DRAWN = {
    True: "The miniature drew nobody to follow, as it knows only drawn figures. Give a video, "
    "try the built-in clip, or start the app with --model.",
    False: "The model's first video shows nobody to follow. Try another seed or prompt.",
}


@dataclass(frozen=True)
class Order:
    """What a visitor asks for."""

    source: Path  # a video or an image
    prompt: str = ""
    portrait: Path | None = None
    person: int | None = None  # None for everyone
    seed: int = 0
    camera: str | None = None  # None for the video's own


@dataclass(frozen=True)
class Take:
    """The steps of an order that are finished, which the next order may use again."""

    order: Order
    coarse: Path | None = None  # generated from an image
    clip: RecoveredClip | None = None

    def kept_for(self, order: Order) -> "Take":
        """Without what `order` changes."""
        old = self.order
        same_video = order.source == old.source
        if self.coarse:
            same_video &= (order.prompt, order.seed) == (old.prompt, old.seed)
            same_video &= self.coarse.exists()
        if not same_video:
            return Take(order)
        same_scene = (order.person, order.portrait) == (old.person, old.portrait)
        return Take(order, self.coarse, self.clip if same_scene else None)


class Studio:
    """The jobs `fix`, `redraw` and `find_people`, on `pipe` or else on the miniature.

    `settings` are more arguments for each call of the pipeline, such as `num_inference_steps`.
    Each job gives an iterator of updates, and writes to a new folder in `root`. `on_gpu` decorates
    the two halves of `redraw`, as `spaces.GPU` does, and may run them in another process: all that
    goes in and out can be pickled.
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
        self.landmark_models = self.pipe.condition_builder().models.landmarks
        self.landmark_models.path("pose_detection")  # a first download, before any visitor waits

        def job(work: Callable[..., None]) -> Callable[..., Updates]:
            def updates(*arguments: Any) -> Updates:
                yield from relayed(partial(work, *arguments))

            return updates

        self.fix, self.find_people = job(self._fix), job(self._find_people)
        self._show_again = job(self._recover)  # of a take that has its clip, so with no GPU
        self._halves = on_gpu(job(self._recover)), on_gpu(job(self._draw))

    def redraw(self, order: Order, root: Path, earlier: Take | None = None) -> Updates:
        """The five steps, less those of `earlier` that `order` leaves as they were."""
        take, folder = earlier.kept_for(order) if earlier else Take(order), _new_folder(root)
        recover, draw = self._halves
        for half in (self._show_again if take.clip else recover, draw):
            with closing(half(take, root, folder)) as updates:
                for update in updates:
                    yield update
                    take = update.get("take", take)
                    if "error" in update:
                        return

    def _find_people(self, order: Order, root: Path, emit: Emit) -> None:
        video = _open(order, root)
        tracking = track_people(video, self.landmark_models)
        check_subject(0, len(tracking.people), video.name)
        emit(people=numbered_people(video, tracking, _new_folder(root) / "people.jpg"))

    def _fix(self, order: Order, root: Path, emit: Emit) -> None:
        video, folder = _open(order, root), _new_folder(root)
        if video.is_picture:
            raise InputError("Only a video can be fixed. Press Redraw to make one from this image.")
        fixed = folder / f"{order.source.stem[:40]} fixed.mp4"
        mended = mend_video(order.source, models=self.landmark_models, subject=order.person)
        check_subject(0, mended.people, video.name)
        mended.write(fixed)
        before = playable(order.source, folder / "before.mp4")
        after = playable(fixed, folder / "after.mp4")
        emit(before=before, after=after, faults=mended.report, download=fixed)

    def _recover(self, take: Take, root: Path, folder: Path, emit: Emit) -> None:
        """Steps 1 and 2, and the background."""
        order, video = take.order, _open(take.order, root)
        builder = self.pipe.condition_builder(portrait=order.portrait, subject=order.person)
        builder.check()
        image = video if video.is_picture else None
        if image and not take.coarse:
            if not (order.prompt.strip() or self.is_miniature):
                raise InputError("An image needs a prompt that says what happens.")
            stages = self.pipe.stream(**self._arguments(order))
            out = next(out for stage, out in stages if stage == "coarse")
            coarse = write_video(folder / "coarse.mp4", out.coarse_frames[0], out.fps, True)
            take = replace(take, coarse=coarse)
        emit(take=take, coarse=playable(take.coarse or order.source, folder / "shown.mp4"))
        video = read_video(take.coarse) if take.coarse else video

        def offer(motion: Motion) -> None:
            if len(motion) == len(video):  # or else it is only one shot's
                motion.save(folder / "motion.npz")
                write_bvh(motion, folder / "motion.bvh")
                files = [take.coarse, folder / "motion.npz", folder / "motion.bvh"]
                emit(motion=motion, download=_zipped(folder / "motion.zip", files))

        try:
            with progress.receiving(offer):
                clip = take.clip or builder.recover(video, first_frame=image)
        except NobodyFound:
            if image is None:
                raise
            raise InputError(_NOBODY_DRAWN[self.is_miniature]) from None
        offer(clip.motion)
        faults = clip.report["motion"] | {"notes": clip.report["notes"]}
        emit(take=replace(take, clip=clip), faults=faults)

    def _draw(self, take: Take, root: Path, folder: Path, emit: Emit) -> None:
        """Steps 3 to 5. The conditions are shown at the video's own size and length."""
        order, clip = take.order, take.clip
        assert clip is not None
        encoding = self.pipe.control_model and self.pipe.control_model.encoding
        files = write_conditions(clip, folder / "conditions", order.camera, encoding=encoding)
        shown = {
            name: playable(folder / "conditions" / f"{name}.mp4", folder / f"{name}.mp4")
            for name in ("mesh", "depth")
        }
        made = [take.coarse, folder / "motion.bvh", *files]
        emit(**shown, download=_zipped(folder / "conditions.zip", made))

        if length := self.settings.get("num_frames"):  # A shorter clip holds its last frame.
            clip = clip.resampled(self.settings.get("fps", clip.video.fps), length)
        out = self.pipe(coarse_video=clip, camera=order.camera, **self._arguments(order))
        guided = write_video(folder / "guided.mp4", out.frames[0], out.fps, generated=True)
        emit(guided=guided, download=_zipped(folder / "results.zip", [*made, guided]))

    def _arguments(self, order: Order) -> dict[str, Any]:
        return {
            "image": read_video(order.source)[0],
            "prompt": order.prompt,
            "generator": torch.Generator().manual_seed(order.seed),
            **self.settings,
        }


def _open(order: Order, root: Path) -> Video:
    if order.source == root / EXAMPLE and not order.source.exists():
        progress.report("Drawing the built-in clip", 0, 1)
        example = broken_clip()
        write_video(order.source, example.frames, example.motion.fps)
    if not all(path.exists() for path in (order.source, order.portrait) if path):
        raise InputError("The server has removed your files; give them again.")
    return read_video(order.source)


def _new_folder(root: Path) -> Path:
    """Its name cannot be guessed, which is what keeps one visitor's files from another."""
    folder = root / secrets.token_hex(16)
    folder.mkdir()
    return folder


def _zipped(path: Path, files: list[Path | None]) -> Path:
    with atomic_path(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for file in filter(None, files):
            archive.write(file, file.name)
    return path
