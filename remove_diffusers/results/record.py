"""The record of which files in a folder are ours, and how to tell in a folder from 0.1.0."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal
from zipfile import BadZipFile, ZipFile

from pydantic import BaseModel, StringConstraints, ValidationError

from remove_diffusers.errors import InputError
from remove_diffusers.results.fingerprints import digest

# Scores have a record of their own, so that they may lie beside the run that they score.
RUN, SCORES, RECORD = ".remove-diffusers", ".remove-diffusers-scores", "record.json"
FileName = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$")]

_GUIDES = ["motion.npz", "mesh.mp4", "depth.mp4"]
_CONDITIONS = [*_GUIDES, "preview.mp4", "report.json"]
_EVALUATION = ["metrics.json", "details.json", "table.md", "report.html"]
_ADAPTER = ["config.json", "README.md"]
_ADAPTER += ["diffusion_pytorch_model.safetensors", "pytorch_lora_weights.safetensors"]
_LATENTS = ["coarse_latents.safetensors", "guided_latents.safetensors"]
_EDIT_SECONDS = 60  # a file that is this much newer than its run's last one was changed by a user


class Record(BaseModel):
    format_version: Literal[1] = 1
    command: str
    run: FileName = "unknown"  # its fingerprint
    finished: bool = False
    files: dict[FileName, str | None] = {}  # the digest of each file of this run
    # The digests of the files that were here before, until this run's have all been moved in.
    replacing: dict[FileName, str | None] | None = None


def read_record(folder: Path, state: str) -> Record | None:
    """None if no run of ours has written in `folder`."""
    if not (path := folder / state / RECORD).exists():
        return _infer_record(folder, state)
    try:
        return Record.model_validate_json(path.read_bytes())
    except ValidationError:
        raise InputError(f"{path} is damaged or too new; use another folder") from None


def _infer_record(folder: Path, state: str) -> Record | None:
    """0.1.0 kept no record, so its folders are known by the content of their files."""

    def record(command: str, names: list[str], last: str | None = None) -> Record:
        newest = (folder / last).stat().st_mtime + _EDIT_SECONDS if last else float("inf")
        paths = [folder / name for name in names if (folder / name).is_file()]
        files = {path.name: digest(path) for path in paths if path.stat().st_mtime <= newest}
        return Record(command=command, finished=bool(last), files=files)

    if state == SCORES:
        ours = "protocols" in _versioned_json(folder / "details.json")
        return record("evaluate", _EVALUATION, "details.json") if ours else None
    report = _versioned_json(folder / "report.json")
    if report.keys() >= {"job", "files", "fingerprint"}:
        coarse = ["coarse.mp4"] * ("coarse.mp4" in str(report["files"]))
        return record("generate", [*coarse, *_CONDITIONS, "guided.mp4"], "report.json")
    if report.get("model") == "miniature":
        return record("demo", [*_CONDITIONS, "guided.mp4"], "report.json")
    if report.keys() >= {"seconds", "depth_encoding"}:
        return record("conditions", _CONDITIONS, "report.json")
    if (folder / ".coarse-receipt").exists():
        return record("generate", ["coarse.mp4", *_CONDITIONS[:-1], "guided.mp4", *_LATENTS])
    if any(re.fullmatch(r"[0-9a-f]{24}", p.stem) for p in folder.glob("prompts/*.safetensors")):
        return record("prepare", ["report.json"] * ("vae" in report))
    if any(re.fullmatch(r"step-\d{10}", p.stem) for p in folder.glob("checkpoints/*.safetensors")):
        done = "trained_slots" in _versioned_json(folder / "config.json")
        return record("train", _ADAPTER * done, "config.json" if done else None)
    if all((folder / name).is_file() for name in _GUIDES):  # from `Conditions.save`
        with suppress(BadZipFile), ZipFile(folder / "motion.npz") as motion:
            if "format_version.npy" in motion.namelist():
                return record("conditions", _GUIDES, "depth.mp4")
    return None


def _versioned_json(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, RecursionError, AttributeError):
        if (content := json.loads(path.read_bytes())).get("format_version") == 1:
            return content
    return {}
