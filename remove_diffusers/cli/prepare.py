"""`remove-diffusers prepare`: training data from a folder of videos."""

from pathlib import Path
from typing import Annotated

import typer

from remove_diffusers.cli.console import output, parse_size, summarise
from remove_diffusers.cli.options import Clothed, DepthModelName, LandmarkModelsName

SKIPS_SHOWN = 20


def prepare(
    videos: Annotated[Path, typer.Argument(help="A folder of videos and their captions.")],
    model: Annotated[str, typer.Option(help="The base model, or a converted repo.")],
    out: Annotated[Path, typer.Option(help="The folder to write, or to go on in.")],
    size: Annotated[str | None, typer.Option(help="WxH; the base's own by default.")] = None,
    frames: Annotated[int | None, typer.Option(help="Frames in each clip.")] = None,
    fps: Annotated[float | None, typer.Option(help="The frame rate to resample to.")] = None,
    text_tokens: Annotated[
        int | None, typer.Option(help="Cut or pad captions to this `max_sequence_length`.")
    ] = None,
    clothed: Clothed = True,
    slots: Annotated[
        str, typer.Option(metavar="NAME,...", help="The guides to draw: mesh, depth, pose.")
    ] = "mesh,depth",
    depth_model: DepthModelName = None,
    landmark_models: LandmarkModelsName = None,
) -> None:
    """Cut videos into clips, draw their conditions, and cache what `train` reads."""
    wanted = parse_size(size)

    from accelerate import PartialState

    from remove_diffusers import training

    data = training.prepare(
        videos,
        out,
        model,
        size=wanted,
        frames=frames,
        fps=fps,
        text_tokens=text_tokens,
        clothed=clothed,
        slots=slots.split(","),
        depth_model=depth_model,
        landmark_models=landmark_models,
    )
    if PartialState().is_main_process:
        shapes = sorted({(*clip.size, clip.frames) for clip in data.clips})
        listed = ", ".join(f"{width}x{height}x{length}" for width, height, length in shapes)
        output.print(f"Clips ready: {len(data.clips)} ({listed}). Skipped: {len(data.skipped)}.")
        for skipped in data.skipped[:SKIPS_SHOWN]:
            output.print(f"  {skipped.video}: {skipped.reason}")
        summarise([out / "latents", out / "prompts", out / "report.json"])
