"""Running a job into its folder, so that a run that is stopped loses no finished step."""

import json
import time
from dataclasses import asdict, replace
from pathlib import Path

import torch
from safetensors.torch import save_file

from remove_diffusers.conditions import write_preview
from remove_diffusers.conditions.writing import write_report
from remove_diffusers.errors import InputError
from remove_diffusers.files import atomic_path
from remove_diffusers.pipeline.jobs import LATER_RESULTS, Job, file_stamps
from remove_diffusers.pipeline.plan import announce
from remove_diffusers.pipeline.steps import ReMoVeOutput, ReMoVePipeline
from remove_diffusers.progress import Timings
from remove_diffusers.video import write_video


def run_job(pipe: ReMoVePipeline, job: Job, fingerprint: str, write: bool = True) -> list[Path]:
    """Run a job, saving each result as it arrives. report.json comes last and marks it finished.

    Ranks that share a video with the one that writes pass `write=False`.
    """
    folder, timings = Path(job.out), Timings()
    coarse, receipt = folder / "coarse.mp4", folder / ".coarse-receipt"

    def proof() -> bytes:
        """Says that this job, with these inputs, made the coarse video that is there now."""
        return json.dumps([fingerprint, file_stamps(str(coarse))]).encode()

    remaining, written = job, []
    if receipt.exists() and receipt.read_bytes() == proof():
        announce(f"Going on from {coarse}, which an unfinished run of this job made.")
        remaining, written = replace(job, coarse_video=str(coarse)), [coarse]
    with timings.step("prepare"):
        stages = pipe.stream(**remaining.arguments())
    try:
        start = time.perf_counter()
        for stage, out in stages:
            timings[stage] = round(time.perf_counter() - start, 4)
            if write:
                with timings.step("save_results"):
                    written += _save_stage(pipe, stage, out, folder)
                if stage == "coarse":
                    receipt.write_bytes(proof())
            start = time.perf_counter()
    except (InputError, torch.OutOfMemoryError) as error:
        hint = f" (to try other options from step 2, add --coarse-video {coarse})"
        raise InputError(f"{error}{hint * (coarse in written)}") from error
    if not write:
        return []

    drawn = out["conditions"][0].report
    report = drawn | {
        "seconds": timings,
        "seconds_within_steps_2_to_4": drawn["seconds"],
        "job": asdict(job),
        "files": [path.name for path in written],
        "fingerprint": fingerprint,
    }
    written.append(write_report(folder / "report.json", report))
    receipt.unlink(missing_ok=True)
    return written


def _save_stage(pipe: ReMoVePipeline, stage: str, out: ReMoVeOutput, folder: Path) -> list[Path]:
    if stage in ("coarse", "conditions"):  # An earlier run's results would pass for this one's.
        for name in LATER_RESULTS:
            (folder / name).unlink(missing_ok=True)
    if stage.endswith("_latents"):  # kept until they are decoded, which may run out of memory
        with atomic_path(folder / f"{stage}.safetensors") as partial:
            save_file({"latents": out["latents"].contiguous()}, partial)
    elif stage in ("coarse", "guided"):
        (frames,) = out.frames if stage == "guided" else out.coarse_frames
        path = write_video(folder / f"{stage}.mp4", frames, out["fps"], generated=True)
        (folder / f"{stage}_latents.safetensors").unlink()
        return [path]
    elif stage == "conditions":
        (clip,), (conditions,) = out["clips"], out["conditions"]
        encoding = pipe.control_model.encoding
        paths = conditions.save(folder, encoding)
        return [*paths, write_preview(folder / "preview.mp4", clip.video, conditions, encoding)]
    return []
