"""Running a job into its folder, so that a run that is stopped loses no finished step."""

import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import broadcast_object_list
from safetensors.torch import save_file

from remove_diffusers.conditions import file_names, usual_guides
from remove_diffusers.errors import InputError
from remove_diffusers.files import atomic_path
from remove_diffusers.guides import GUIDES, Guide
from remove_diffusers.jobs.job import Job
from remove_diffusers.pipeline import ReMoVePipeline
from remove_diffusers.progress import Timings
from remove_diffusers.results import Results, claim, file_stamps, saving_steps
from remove_diffusers.video import write_video

_LATENTS = ["coarse_latents.safetensors", "guided_latents.safetensors"]


def run_job(
    job: Job, models: Any, load: Callable[[], ReMoVePipeline], rank: int | None = None
) -> list[Path]:
    """Run a job unless it is finished, and return what it wrote.

    `models` changes whenever the models do. `load` is called only if there is work. Where several
    processes share the video, each gives its `rank`, and the first one writes.
    """
    names = [*file_names(GUIDES["fun"]), "guided.mp4", *_LATENTS]
    names += ["coarse.mp4"] * (job.coarse_video is None)
    settings = [job.model_dump(exclude={"out"}), models, list(map(file_stamps, job.files))]
    with ExitStack() as stack:
        results = None
        if not rank:
            results = stack.enter_context(claim(job.out, "generate", names, settings, job.files))
        steps = results.steps if results and not results.finished else None
        if rank is not None:
            (steps,) = broadcast_object_list([steps])
        if steps is None:
            return []
        stack.enter_context(saving_steps(steps, write=not rank))
        if results:
            return _write_stages(load(), job, results)
        deque(load().stream(**job.arguments()), maxlen=0)
        return []


def _write_stages(pipe: ReMoVePipeline, job: Job, results: Results) -> list[Path]:
    timings, folder, report = Timings(), results.staging, dict[str, Any]()
    with timings.step("prepare"):
        stages = pipe.stream(**job.arguments())
    try:
        start = time.perf_counter()
        for stage, out in stages:
            timings[stage] = round(timings.get(stage, 0) + time.perf_counter() - start, 4)
            with timings.step("save_results"):
                if stage.endswith("_latents"):  # for `pipe.decode`, in case decoding fails
                    with atomic_path(folder / f"{stage}.safetensors") as partial:
                        save_file({"latents": out.latents.contiguous()}, partial)
                elif stage in ("coarse", "guided"):
                    (frames,) = out.frames if stage == "guided" else out.coarse_frames
                    sound = out.coarse_frames[0] if job.coarse_video else None
                    write_video(folder / f"{stage}.mp4", frames, out.fps, True, sound=sound)
                elif stage == "conditions":
                    report = out.conditions[0].write(folder, _guides(pipe, job, out.slots))
                results.publish()
            start = time.perf_counter()
    except (InputError, torch.OutOfMemoryError) as error:
        coarse = results.folder / "coarse.mp4"
        ours = "coarse" in timings and not (folder / coarse.name).exists()
        hint = f" (to try other options from step 2, add --coarse-video {coarse})"
        raise InputError(f"{error}{hint * ours}") from error
    report |= {"seconds": timings, "seconds_within_steps_2_to_4": report.get("seconds", {})}
    report |= {"guided_by": out.slots, "windows": out.windows[0]}
    return results.finish(report | {"job": job.model_dump()}, drop=_LATENTS)


def _guides(pipe: ReMoVePipeline, job: Job, slots: list[str]) -> dict[str, Guide]:
    """Those that are drawn to steer, and those that show what was done."""
    steering = pipe.steering
    shown = {name: steering.guides.get(name, guide) for name, guide in usual_guides().items()}
    if job.redraw == "faults":
        shown = {name: GUIDES["fun"][name] for name in ("reposed", "redraw_mask")}
    drawn = [slot for slot in slots if not job.guide_files.get(slot)]
    return shown | steering.guides_for(drawn, job.camera is not None)
