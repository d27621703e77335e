"""`remove-diffusers generate`: all five steps, for one video or a list of them."""

from functools import cache
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from remove_diffusers.cli.console import errors, output, parse_size, summarise
from remove_diffusers.cli.options import DepthModelName, LandmarkModelsName, RedrawStrength, Subject
from remove_diffusers.errors import InputError

Text = str | None
Count = int | None
GuideVideo = Annotated[Text, Option(help="A ready-made guide, in place of the drawn one.")]
Strength = Annotated[float, Option(help="Scales this guide's signal.")]
Range = Annotated[tuple[float, float], Option(help="The part of the steps in which it steers.")]


def generate(
    out: Annotated[str, Option(help="The folder for each step's result.")],
    model: Annotated[
        Text, Option(help="A ReMoVe repo or a stock base.", show_default="Wan with Fun-Control")
    ] = None,
    image: Annotated[Text, Option(help="The first frame.")] = None,
    prompt: Annotated[Text, Option(help="What happens in the video.")] = None,
    negative_prompt: Annotated[Text, Option(help="What to steer away from.")] = None,
    size: Annotated[Text, Option(metavar="WxH", help="By default, the model's own.")] = None,
    frames: Annotated[Count, Option(help="The video's length.")] = None,
    fps: Annotated[float | None, Option(help="Its frame rate.")] = None,
    steps: Annotated[Count, Option(help="Denoising steps in each pass.")] = None,
    guidance: Annotated[float | None, Option(help="The guidance scale.")] = None,
    seed: Annotated[int, Option(help="The same seed gives the same video.")] = 0,
    coarse_video: Annotated[Text, Option(help="Repair this video instead of making one.")] = None,
    motion: Annotated[Text, Option(help="Follow this motion file.")] = None,
    camera: Annotated[Text, Option(help="A path such as orbit_left, or a camera file.")] = None,
    portrait: Annotated[Text, Option(help="A picture of the face to draw.")] = None,
    subject: Subject = None,
    redraw: Annotated[str, Option(help='"all", or "faults" to keep what was sound.')] = "all",
    strength: RedrawStrength = None,
    draft_steps: Annotated[Count, Option(help="Fewer steps for the coarse pass.")] = None,
    draft_scale: Annotated[float, Option(help="A fraction of the size, for that pass.")] = 1.0,
    slots: Annotated[Text, Option(metavar="NAME,...", help="The guides that steer.")] = None,
    mesh_video: GuideVideo = None,
    depth_video: GuideVideo = None,
    pose_video: GuideVideo = None,
    mesh_strength: Strength = 1.0,
    depth_strength: Strength = 1.0,
    pose_strength: Strength = 1.0,
    mesh_range: Range = (0.0, 1.0),
    depth_range: Range = (0.0, 1.0),
    pose_range: Range = (0.0, 1.0),
    adapter: Annotated[Text, Option(help="An adapter or Fun-Control: a folder or repo.")] = None,
    depth_model: DepthModelName = None,
    landmark_models: LandmarkModelsName = None,
    jobs: Annotated[
        Path | None, Option(help="A JSON list of videos to make; finished ones are skipped.")
    ] = None,
) -> None:
    """Make a video, repair its motion in 3D, and draw it again along that motion.

    Under `accelerate launch`, the processes share a list of jobs, or else the one video.
    """
    options = dict(locals())
    width, height = parse_size(size) or (None, None)
    options |= {"width": width, "height": height, "slots": slots.split(",") if slots else None}
    options |= {"num_frames": frames, "num_inference_steps": steps, "guidance_scale": guidance}

    import torch
    from accelerate import PartialState
    from diffusers import ContextParallelConfig

    from remove_diffusers.backbones import load_backbone
    from remove_diffusers.hub.repos import repo_version
    from remove_diffusers.jobs import Job, read_jobs, run_job
    from remove_diffusers.pipeline.loading import load_pipeline, with_defaults
    from remove_diffusers.results import file_stamps
    from remove_diffusers.tracking import LandmarkModels

    single = Job(**{name: options[name] for name in Job.model_fields})
    state = PartialState(cpu=not torch.accelerator.is_available())
    share_video = not jobs and state.num_processes > 1
    if share_video and state.device.type != "cuda":
        raise InputError("processes can share one video on GPUs only; give them a list of --jobs")
    mine = read_jobs(jobs, single)[state.process_index :: state.num_processes] if jobs else [single]
    model, adapter = with_defaults(model, adapter)
    backbone = load_backbone(model)
    models: list[Any] = [repo_version(repo) for repo in (model, adapter) if repo]
    models += [(name, file_stamps(name)) for name in (depth_model, landmark_models)]

    @cache
    def load() -> Any:
        pipe = load_pipeline(model, adapter, state.device)
        pipe.depth_model = depth_model or pipe.depth_model
        if landmark_models:
            pipe.landmark_models = LandmarkModels(landmark_models)
        if share_video:
            pipe.enable_parallelism(ContextParallelConfig(ulysses_degree=state.num_processes))
        output.print(f"Running {model} on {state.device} ({pipe.memory_plan}).")
        return pipe

    failures = 0
    for job in mine:
        try:
            job.check(backbone)
            if written := run_job(job, models, load, state.process_index if share_video else None):
                summarise(written)
            elif not share_video or state.is_main_process:
                output.print(f"Skipping {job.out}, which is finished.")
        except InputError as error:
            if not jobs:
                raise
            errors.print(f"{job.out}:", *str(error).split())
            failures += 1
    if failures:
        raise InputError(f"{failures} of {len(mine)} jobs failed; the others are finished")
