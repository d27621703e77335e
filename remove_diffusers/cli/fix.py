"""`remove-diffusers fix`: the same clip, with its people's faults mended."""

from pathlib import Path
from typing import Annotated

import typer

from remove_diffusers.cli.console import output, summarise
from remove_diffusers.cli.options import LandmarkModelsName

_SPAN = "START-END[@PERSON][:PART]"


def fix(
    video: Annotated[Path, typer.Argument(help="A video, or a folder of frames.")],
    out: Annotated[Path, typer.Option(help="The .mp4 to write.")],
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
    from remove_diffusers.faults import describe_faults
    from remove_diffusers.reposing import fix_video
    from remove_diffusers.tracking import LandmarkModels

    report = fix_video(
        video, out, mark or (), keep or (), compare, LandmarkModels(landmark_models), subject
    )
    output.print(describe_faults(report) if report["people"] else "Found nobody in the video.")
    if report["repairs"]:
        output.print("Only the video's own pixels were used; a video model would finish the job.")
    else:
        output.print("The pictures are unchanged.")
    summarise([out] if compare is None else [out, compare])
