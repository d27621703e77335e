"""`remove-diffusers generate`: all five steps, for one video or a list of them."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from remove_diffusers.cli.console import errors, output, parse_size, summarise
from remove_diffusers.cli.options import DepthModelName, LandmarkModelsName, Subject
from remove_diffusers.errors import InputError

Text = str | None
Count = int | None


def generate(
    model: Annotated[str, Option(help="A ReMoVe repo, or a stock base with --adapter.")],
    out: Annotated[str, Option(help="The folder for each step's result.")],
    image: Annotated[Text, Option(help="The first frame.")] = None,
    prompt: Annotated[Text, Option(help="What happens in the video.")] = None,
    negative_prompt: Annotated[Text, Option(help="What to steer away from.")] = None,
    size: Annotated[Text, Option(metavar="WxH", help="By default, the model's own.")] = None,
    frames: Annotated[Count, Option(help="The video's length.")] = None,
    steps: Annotated[Count, Option(help="Denoising steps in each pass; 50 by default.")] = None,
    guidance: Annotated[float | None, Option(help="The guidance scale.")] = None,
    seed: Annotated[int, Option(help="The same seed gives the same video.")] = 0,
    coarse_video: Annotated[Text, Option(help="Repair this video instead of making one.")] = None,
    motion: Annotated[Text, Option(help="Follow this motion file.")] = None,
    camera: Annotated[Text, Option(help="A path such as orbit_left, or a camera file.")] = None,
    portrait: Annotated[Text, Option(help="A picture of the face to draw.")] = None,
    subject: Subject = None,
    draft_steps: Annotated[Count, Option(help="Fewer steps for the coarse pass.")] = None,
    draft_scale: Annotated[float, Option(help="A fraction of the size, for that pass.")] = 1.0,
    adapter: Annotated[Text, Option(help="A control adapter: a folder or Hub repo.")] = None,
    depth_model: DepthModelName = None,
    landmark_models: LandmarkModelsName = None,
    jobs: Annotated[
        Path | None, Option(help="A JSON list of videos to make; finished ones are skipped.")
    ] = None,
) -> None:
    """Make a video, repair its motion in 3D, and draw it again along that motion.

    Under `accelerate launch`, the processes share a list of jobs, or else the one video.
    """
    width, height = parse_size(size) or (None, None)

    import torch
    from accelerate import PartialState

    from remove_diffusers.backbones import load_backbone
    from remove_diffusers.hub.repos import local_folder
    from remove_diffusers.pipeline.jobs import Job, read_jobs
    from remove_diffusers.pipeline.running import run_job

    single = Job(
        out=out,
        image=image,
        prompt=prompt,
        negative_prompt=negative_prompt,
        coarse_video=coarse_video,
        motion=motion,
        camera=camera,
        portrait=portrait,
        subject=subject,
        width=width,
        height=height,
        num_frames=frames,
        num_inference_steps=steps,
        guidance_scale=guidance,
        draft_steps=draft_steps,
        draft_scale=draft_scale,
        seed=seed,
    )
    state = PartialState(cpu=not torch.accelerator.is_available())
    share_video = not jobs and state.num_processes > 1
    if share_video and state.device.type != "cuda":
        raise InputError("processes can share one video on GPUs only; give them a list of --jobs")
    mine = read_jobs(jobs, single)[state.process_index :: state.num_processes] if jobs else [single]
    backbone = load_backbone(model)
    for job in mine:
        job.check(backbone)

    # A Hub repo's snapshot folder is named after its commit, which is all a fingerprint needs.
    repos = [repo for repo in (model, adapter) if repo]
    models = [
        r if Path(r).is_dir() else local_folder(r, allow_patterns="*.json").name for r in repos
    ]
    models += [name for name in (depth_model, landmark_models) if name]
    pending = {job: job.fingerprint(models) for job in mine}
    for job in [job for job in mine if jobs and job.is_finished(pending[job])]:
        output.print(f"Skipping {job.out}, which is finished.")
        del pending[job]
    if not pending:
        return

    pipe = _load(model, adapter, depth_model, landmark_models, state, share_video)
    failures = 0
    for job, fingerprint in pending.items():
        try:
            if written := run_job(pipe, job, fingerprint, not share_video or state.is_main_process):
                summarise(written)
        except InputError as error:
            if not jobs:
                raise
            errors.print(f"{job.out}:", *str(error).split())
            failures += 1
    if failures:
        raise InputError(f"{failures} of {len(pending)} jobs failed; the others are finished")


def _load(
    model: str,
    adapter: Text,
    depth_model: Text,
    landmark_models: Text,
    state: Any,
    share_video: bool,
) -> Any:
    import diffusers

    from remove_diffusers.pipeline import load_pipeline
    from remove_diffusers.tracking import LandmarkModels

    pipe = load_pipeline(model, adapter, state.device)
    pipe.depth_model = depth_model or pipe.depth_model
    if landmark_models:
        pipe.landmark_models = LandmarkModels(landmark_models)
    if share_video:
        pipe.enable_parallelism(diffusers.ContextParallelConfig(ulysses_degree=state.num_processes))
    plan = pipe.fit_to_device(state.device)
    output.print(f"Running {model} on {state.device} ({plan.replace('_', ' ')}).")
    return pipe
