"""The paper's experiment: the base model, then mesh, depth, both, and both along the true motion.

    python examples/paper_experiment.py MODEL cases.json --reference real_videos

cases.json is a list as for `generate --jobs`: [{"out": "dance", "image": ..., "prompt": ...}].
The true motion is a case's "motion" file, or else is recovered from its video in --reference.
A case's "coarse_video" stands as its base video, if you have made that already.
Run it again to go on where it stopped. Rows whose slots the adapter lacks are left out.
"""

import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
import typer

from remove_diffusers import InputError, ReMoVePipeline, evaluation
from remove_diffusers.background import DepthModel
from remove_diffusers.cli.console import parse_size
from remove_diffusers.conditions import ConditionBuilder
from remove_diffusers.evaluation.sets import find_clips
from remove_diffusers.files import atomic_path
from remove_diffusers.jobs import Job, read_jobs
from remove_diffusers.motion import Motion, recover_motion
from remove_diffusers.pipeline import load_pipeline
from remove_diffusers.results import file_stamps, fingerprint
from remove_diffusers.video import read_image, read_video, write_video

ROWS = {"mesh": ["mesh"], "depth": ["depth"], "mesh + depth": ["mesh", "depth"]}


@dataclass
class Case:
    """One image and prompt. Each method makes its file unless an earlier run did."""

    pipe: ReMoVePipeline
    job: Job
    real: Path | None
    fps: float
    depth: DepthModel
    models: list[str]

    @cached_property
    def folder(self) -> Path:
        """Other inputs or settings give another folder, so nothing stale is ever reused."""
        stamps = list(map(file_stamps, [*self.models, self.real, *self.job.files]))
        return Path(self.job.out, fingerprint(self.job, self.models, self.fps, stamps))

    def arguments(self) -> dict[str, Any]:
        """Those of a pass alone. The job's other inputs go into the guides."""
        others = dict.fromkeys(("coarse_video", "motion", "camera", "portrait", "subject"))
        image = self.job.image or read_video(self.job.coarse_video)[0]
        return self.job.arguments() | others | {"image": image}

    def base(self) -> Path:
        path, job, backbone = self.folder / "base.mp4", self.job, self.pipe.backbone
        if path.exists():
            return path
        if job.coarse_video:
            given = read_video(job.coarse_video).resampled(fps=self.fps)
            size = backbone.fit_size((job.width or given.size[0], job.height or given.size[1]))
            frames = given.resampled(size, length=backbone.fit_frames(job.num_frames or len(given)))
        else:
            stages = self.pipe.stream(**self.arguments())
            frames = next(out for stage, out in stages if stage == "coarse").coarse_frames[0]
        return write_video(path, frames, self.fps, generated=True)

    def reference(self) -> Path:
        """The real video at the generated ones' size, rate and length."""
        path, base = self.folder / "reference.mp4", read_video(self.base())
        if not path.exists():
            real = read_video(self.real).resampled(base.size, self.fps)
            if len(real) < len(base):
                raise InputError(f"{self.real} is shorter than the generated videos")
            write_video(path, real[: len(base)], self.fps, precise=True)
        return path

    def guides(self, true_motion: bool) -> Path:
        """A folder with mesh.mp4 and depth.mp4, drawn from the base video or the true motion."""
        folder = self.folder / ("true_guides" if true_motion else "guides")
        if not folder.exists():
            video, motion, models = read_video(self.base()), None, self.pipe.landmark_models
            if true_motion:
                if self.job.motion:
                    motion = Motion.load(self.job.motion)
                else:
                    motion = recover_motion(self.reference(), models=models).motion
                # Of the real video, only its motion may reach the model.
                motion = motion.resampled(video.fps, len(video))
                video = read_video([read_image(self.arguments()["image"])]).resampled(video.size)
            build = ConditionBuilder(
                self.job.camera,
                self.job.portrait,
                motion,
                subject=self.job.subject,
                clothed=self.pipe.control_model.depth_guide.clothed,
                depth_model=self.depth,
                landmark_models=models,
            )
            with atomic_path(folder) as partial:
                build(video).save(partial, self.pipe.control_model.encoding)
        return folder

    def guided(self, row: str, slots: list[str], guides: Path) -> Path:
        path = self.folder / f"{row}.mp4"
        if not path.exists():
            videos = {f"{slot}_video": guides / f"{slot}.mp4" for slot in slots}
            frames = self.pipe(**self.arguments() | videos).frames[0]
            write_video(path, frames, self.fps, generated=True)
        return path

    def run(self) -> dict[str, tuple[Path, Path | None]]:
        """Each row's video, with the mesh video that it should follow."""
        trained = list(self.pipe.control_model.config.trained_slots)
        plans = {row: (slots, False) for row, slots in ROWS.items() if set(slots) <= set(trained)}
        if self.real or self.job.motion:
            plans["true motion"] = trained, True
        videos: dict[str, tuple[Path, Path | None]] = {"base": (self.base(), None)}
        if self.real:
            videos["reference"] = self.reference(), None
        for row, (slots, true_motion) in plans.items():
            guides = self.guides(true_motion)
            videos[row] = self.guided(row, slots, guides), guides / "mesh.mp4"
        return videos


def main(
    model: str,
    cases: Path,
    reference: Path | None = None,
    out: Path = Path("outputs/paper_experiment"),
    adapter: str | None = None,
    size: str | None = None,
    frames: int | None = None,
    fps: float | None = None,
    steps: int | None = None,
    guidance: float | None = None,
    depth_model: str | None = None,
    vgg16: str | None = None,
    i3d: str | None = None,
    resnet3d: str | None = None,
    vbench: str | None = None,
    vbench2: str | None = None,
    vbench2_folder: Path | None = None,
) -> None:
    width, height = parse_size(size) or (None, None)
    shape = {"width": width, "height": height, "num_frames": frames}
    sampling = {"num_inference_steps": steps, "guidance_scale": guidance}
    jobs = read_jobs(cases, Job(out=str(out / "cases"), **shape, **sampling))
    named = {Path(job.out).name: job for job in jobs}
    real = {name: clip.path for name, clip in find_clips(reference).items()} if reference else {}
    if reference and (unpaired := sorted(named.keys() - real.keys())):
        raise typer.BadParameter(f"{reference} has no video for {', '.join(unpaired)}")

    pipe = load_pipeline(model, adapter)
    depth = DepthModel(
        depth_model or pipe.depth_model, "cuda" if torch.cuda.is_available() else "cpu"
    )
    models = [name for name in (model, adapter, depth_model) if name]

    with TemporaryDirectory() as scratch:
        # Copies lay the finished videos out as `evaluate` reads them: one folder for each row.
        rows: dict[str, Path] = {}
        left_out = 0
        for name, job in named.items():
            try:
                videos = Case(
                    pipe, job, real.get(name), fps or pipe.backbone.fps, depth, models
                ).run()
            except InputError as error:
                print(f"{name} is left out of every row: {error}")
                left_out += 1
                continue
            for row, (video, mesh) in videos.items():
                folder = rows.setdefault(row, Path(scratch, row))
                folder.mkdir(exist_ok=True)
                shutil.copyfile(video, folder / f"{name}.mp4")
                (folder / f"{name}.txt").write_text(job.prompt or "", encoding="utf-8")
                if mesh:
                    shutil.copyfile(mesh, folder / f"{name}.mesh.mp4")
        if not rows:
            raise SystemExit("No case could be run.")
        truth = rows.pop("reference", None)
        settings = evaluation.Settings(vgg16, i3d, resnet3d, vbench, vbench2, vbench2_folder)
        print(evaluation.evaluate(list(rows.values()), out, truth, settings).markdown())
    print(f"{len(named) - left_out} of {len(named)} cases were scored. See {out / 'report.html'}.")


if __name__ == "__main__":
    typer.run(main)
