"""`remove-diffusers demo`: the whole method, small enough for a CPU."""

from pathlib import Path
from typing import Annotated

import typer

from remove_diffusers.cli.console import output, summarise


def demo(
    out: Annotated[Path, typer.Option(help="The folder to write into.")] = Path("outputs/demo"),
    motion: Annotated[
        Path | None, typer.Option(help="A motion file whose opening drives the video.")
    ] = None,
) -> None:
    """Mend a built-in clip's faults, and have a miniature model draw it again."""
    from remove_diffusers.demo.run import COMPARISON, run_demo
    from remove_diffusers.motion import describe

    written, report = run_demo(out, motion)
    output.print(describe(report["motion"]), *report["notes"], sep="\n")
    if motion is None:
        output.print(f"Watch {out / COMPARISON} first: it is what `fix` does, with no video model.")
    output.print(
        "guided.mp4 comes from a miniature: a Wan model of 1.8 million weights, at 128x128, that "
        "has seen only clips drawn like this one. The room's depth is known here, not estimated."
    )
    summarise(written)
