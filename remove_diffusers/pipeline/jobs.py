"""Jobs: calls of the pipeline whose inputs are files, and lists of them."""

import hashlib
import json
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any, get_type_hints

import torch

from remove_diffusers.backbones import Backbone
from remove_diffusers.conditions import OUTPUT_NAMES
from remove_diffusers.errors import InputError
from remove_diffusers.files import refuse_overwrite
from remove_diffusers.pipeline.arguments import Arguments
from remove_diffusers.pipeline.shots import read_shots

MAX_JOBS_FILE_BYTES = 64 * 2**20
LATER_RESULTS = [*OUTPUT_NAMES, "guided.mp4"]  # all but step 1's
_FILE_FIELDS = ("image", "coarse_video", "motion", "portrait", "camera")


@dataclass(frozen=True)
class Job:
    """Fields other than `out` and `seed` are the pipeline's arguments of those names."""

    out: str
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
    num_inference_steps: int | None = None
    guidance_scale: float | int | None = None
    draft_steps: int | None = None
    draft_scale: float | int = 1.0
    seed: int = 0

    def arguments(self) -> dict[str, Any]:
        if self.prompt is None and self.coarse_video is None and self.motion is None:
            raise InputError("give a --prompt that describes the video")
        if not 0 <= self.seed < 2**63:
            raise InputError(f"the seed is {self.seed}; it must be from 0 to 2**63 - 1")
        given = {key: value for key, value in asdict(self).items() if key not in ("out", "seed")}
        generator = torch.Generator().manual_seed(self.seed)
        return given | {"prompt": self.prompt or "", "generator": generator}

    def check(self, backbone: Backbone) -> None:
        """Refuse what can be refused before any large model is loaded."""
        names = LATER_RESULTS + ["coarse.mp4"] * (self.coarse_video is None)
        inputs = [getattr(self, name) for name in _FILE_FIELDS]
        refuse_overwrite([Path(self.out, name) for name in names], inputs)
        read_shots(Arguments(**self.arguments()), backbone.fps)
        if self.width is not None and self.height is not None:
            backbone.fit_size((self.width, self.height))
        if self.num_frames is not None:
            backbone.fit_frames(self.num_frames)
        Path(self.out).mkdir(parents=True, exist_ok=True)

    def fingerprint(self, models: list[str]) -> str:
        """Changes with any setting, any input file, or any file of the `models` folders."""
        sources = [*models, *(getattr(self, name) or "" for name in _FILE_FIELDS)]
        facts = [asdict(replace(self, out="")), models, [file_stamps(source) for source in sources]]
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()

    def is_finished(self, fingerprint: str) -> bool:
        try:
            report = json.loads(Path(self.out, "report.json").read_bytes())
            whole = all(Path(self.out, name).exists() for name in report["files"])
            return whole and report["fingerprint"] == fingerprint
        except (OSError, ValueError, KeyError, TypeError):
            return False


def file_stamps(source: str) -> list[tuple[str, int, int]]:
    """Name, size and time of each file of a path. A camera's may end in `:options`."""
    paths = [Path(source.rsplit(":", cuts)[0]) for cuts in range(3) if source]
    files = sorted({file for path in paths for file in [path, *path.rglob("*")] if file.is_file()})
    return [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]


def read_jobs(path: Path, defaults: Job) -> list[Job]:
    """A JSON list of objects with `Job`'s fields. Each `out` is a folder inside the default's."""
    if path.stat().st_size > MAX_JOBS_FILE_BYTES:
        raise InputError(f"{path} is over {MAX_JOBS_FILE_BYTES // 2**20} MB; split it")
    try:
        entries = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON in UTF-8: {error}") from error
    if not (isinstance(entries, list) and entries and all(isinstance(e, dict) for e in entries)):
        raise InputError(f"{path} must hold a list with one object for each job")

    types, jobs = get_type_hints(Job), {}
    for number, entry in enumerate(entries, 1):
        where = f"job {number} of {path}"
        for key, value in entry.items():
            if key not in types:
                known = ", ".join(each.name for each in fields(Job))
                raise InputError(f"{where} has the unknown key {key!r}; the keys are {known}")
            if isinstance(value, bool) or not isinstance(value, types[key]):
                raise InputError(f"{where} has {value!r} as its {key}, which is of the wrong type")
        name = Path(entry.get("out", f"{number:04}"))
        if name.anchor or ".." in name.parts or "\0" in str(name) or str(name).casefold() in jobs:
            raise InputError(f"{where} needs an `out` of its own inside {defaults.out}, not {name}")
        jobs[str(name).casefold()] = replace(defaults, **entry | {"out": str(defaults.out / name)})
    return list(jobs.values())
