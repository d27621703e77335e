"""One job's settings, and lists of them."""

import json
from pathlib import Path
from typing import Annotated, Any

import torch
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from remove_diffusers.backbones import Backbone
from remove_diffusers.camera.moves import camera_file
from remove_diffusers.control import SLOTS
from remove_diffusers.errors import InputError, explain
from remove_diffusers.pipeline.inputs import open_inputs
from remove_diffusers.pipeline.request import check_ranges

MAX_JOBS_FILE_BYTES = 64 * 2**20
Range = Annotated[tuple[float, float], Field(strict=False)]


class Job(BaseModel):
    """Fields other than `out` and `seed` are the pipeline's arguments of those names."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)

    out: str
    seed: int = 0
    image: str | None = None
    prompt: str | None = None
    negative_prompt: str | None = None
    coarse_video: str | None = None
    motion: str | None = None
    camera: str | None = None
    portrait: str | None = None
    subject: int | None = None
    width: int | None = None
    height: int | None = None
    num_frames: int | None = None
    fps: float | None = None
    num_inference_steps: int | None = None
    guidance_scale: float | None = None
    redraw: str = "all"
    strength: float | None = None
    draft_steps: int | None = None
    draft_scale: float = 1.0
    slots: list[str] | None = None
    mesh_video: str | None = None
    depth_video: str | None = None
    pose_video: str | None = None
    mesh_strength: float = 1.0
    depth_strength: float = 1.0
    pose_strength: float = 1.0
    mesh_range: Range = (0.0, 1.0)
    depth_range: Range = (0.0, 1.0)
    pose_range: Range = (0.0, 1.0)

    @property
    def guide_files(self) -> dict[str, str | None]:
        return {slot: getattr(self, f"{slot}_video") for slot in SLOTS}

    @property
    def files(self) -> list[str | None]:
        """All that it may read."""
        camera, guides = camera_file(self.camera), self.guide_files.values()
        return [self.image, self.coarse_video, self.motion, self.portrait, camera, *guides]

    def arguments(self) -> dict[str, Any]:
        if self.prompt is None and self.coarse_video is None and self.motion is None:
            raise InputError("give a --prompt that describes the video")
        if not 0 <= self.seed < 2**63:
            raise InputError(f"the seed is {self.seed}; it must be from 0 to 2**63 - 1")
        settled = {
            "prompt": self.prompt or "",
            "generator": torch.Generator().manual_seed(self.seed),
            "output_type": "video",
        }
        return self.model_dump(exclude={"out", "seed"}) | settled

    def check(self, backbone: Backbone) -> None:
        """Refuse what can be refused before any large model is loaded."""
        check_ranges(self.arguments())
        open_inputs(self.arguments(), backbone.fps)
        if self.width is not None and self.height is not None:
            backbone.fit_size((self.width, self.height))
        has_source = any([self.coarse_video, self.motion, *self.guide_files.values()])
        if self.num_frames is not None and not has_source:
            backbone.pad_frames(self.num_frames)


def read_jobs(path: Path, defaults: Job) -> list[Job]:
    """A JSON list of objects with `Job`'s fields. Each `out` is a folder inside the default's."""
    if path.stat().st_size > MAX_JOBS_FILE_BYTES:
        raise InputError(f"{path} is over {MAX_JOBS_FILE_BYTES // 2**20} MB; split it")
    try:
        entries = TypeAdapter(list[dict[str, Any]]).validate_python(json.loads(path.read_bytes()))
    except ValidationError:
        entries = []
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON in UTF-8: {error}") from error
    if not entries:
        raise InputError(f"{path} must hold a list with one object for each job")

    jobs: dict[str, Job] = {}
    for number, entry in enumerate(entries, 1):
        where = f"job {number} of {path}"
        try:
            job = Job.model_validate(defaults.model_dump() | {"out": f"{number:04}"} | entry)
        except ValidationError as error:
            raise InputError(f"{where}: {explain(error, Job.model_fields)}") from None
        name = Path(job.out)
        if name.anchor or ".." in name.parts or "\0" in job.out or str(name).casefold() in jobs:
            raise InputError(f"{where} needs an `out` of its own inside {defaults.out}, not {name}")
        jobs[str(name).casefold()] = job.model_copy(update={"out": str(defaults.out / name)})
    return list(jobs.values())
