"""`remove-diffusers fix`: the same clip, with its people's faults mended."""

from pathlib import Path
from typing import Annotated, Any

import typer

from remove_diffusers.cli.console import output, parse_size, summarise
from remove_diffusers.cli.options import LandmarkModelsName, RedrawStrength
from remove_diffusers.errors import InputError

_SPAN = "START-END[@PERSON][:PART]"


def fix(
    video: Annotated[Path, typer.Argument(help="A video, or a folder of frames.")],
    out: Annotated[Path, typer.Option(help="The .mp4 to write.")],
    model: Annotated[
        str | None, typer.Option(help="A Wan, VACE or CogVideoX repo, to redraw what was mended.")
    ] = None,
    prompt: Annotated[str | None, typer.Option(help="What happens in the video.")] = None,
    adapter: Annotated[str | None, typer.Option(help="Control weights for that model.")] = None,
    size: Annotated[str | None, typer.Option(metavar="WxH", help="The size it works at.")] = None,
    steps: Annotated[int | None, typer.Option(help="Its denoising steps.")] = None,
    strength: RedrawStrength = None,
    seed: Annotated[int | None, typer.Option(min=0, max=2**63 - 1, help="0 by default.")] = None,
    mark: Annotated[
        list[str] | None,
        typer.Option(
            metavar=_SPAN,
            help="Mend these seconds too, as in 1.2-1.5 or 1.2-1.5@1:left-leg. Repeatable.",
        ),
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar=_SPAN, help="Leave these seconds alone. Repeatable."),
    ] = None,
    compare: Annotated[
        Path | None, typer.Option(help="Also write before and after, side by side, to this .mp4.")
    ] = None,
    subject: Annotated[
        int | None, typer.Option(min=0, help="Mend only this person; 0 is the largest.")
    ] = None,
    landmark_models: LandmarkModelsName = None,
) -> None:
    """Mend limbs that jump, vanish, double or stretch, bodies that flip and feet that slide."""
    for_model = {"prompt": prompt, "adapter": adapter, "size": size, "steps": steps}
    for name, value in (for_model | {"strength": strength, "seed": seed}).items():
        if model is None and value is not None:
            raise InputError(f"--{name} would have no effect without --model")
    width, height = parse_size(size) or (None, None)

    from remove_diffusers.faults import describe_faults
    from remove_diffusers.reposing import fix_video
    from remove_diffusers.tracking import LandmarkModels

    models = LandmarkModels(landmark_models)
    options = (mark or (), keep or (), compare, models, subject)
    if model is None:
        report = fix_video(video, out, *options)
    else:
        import torch

        from remove_diffusers.backbones import load_backbone
        from remove_diffusers.jobs import fix_with_model
        from remove_diffusers.pipeline import load_pipeline

        def load() -> Any:
            pipe = load_pipeline(model, adapter)
            pipe.landmark_models = models if landmark_models else pipe.landmark_models
            output.print(f"Running {model} on {pipe.execution_device} ({pipe.memory_plan}).")
            return pipe

        load_backbone(model)  # A wrong name is refused before the video is tracked.
        call: dict[str, Any] = {"prompt": prompt or "", "width": width, "height": height}
        call |= {"num_inference_steps": steps, "strength": strength}
        call["generator"] = torch.Generator().manual_seed(seed or 0)
        report = fix_with_model(video, out, load, *options, **call)

    output.print(describe_faults(report) if report["people"] else "Found nobody in the video.")
    if report.get("guided_by"):
        frames, guides = sum(b - a for a, b in report["windows"]), " and ".join(report["guided_by"])
        output.print(f"The model drew {frames} frames, guided by the {guides} video.")
    elif report["repairs"]:
        output.print("Only the video's own pixels were used; a video model would finish the job.")
    else:
        output.print("The pictures are unchanged.")
    summarise([out] if compare is None else [out, compare])
