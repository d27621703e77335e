"""`remove-diffusers conditions`: steps 2 to 4."""

from pathlib import Path
from typing import Annotated

import typer

from remove_diffusers.cli.console import output, parse_size, summarise
from remove_diffusers.cli.options import DepthModelName, LandmarkModelsName, Refine, Subject
from remove_diffusers.files import refuse_overwrite


def conditions(
    video: Annotated[Path, typer.Argument(help="A video, or a folder of frames.")],
    out: Annotated[Path, typer.Option(help="The folder to write into.")],
    camera: Annotated[
        str | None,
        typer.Option(
            help="still, follow, orbit_ truck_ or pan_ left or right, dolly_ or zoom_ in or out, "
            "crane_ or tilt_ up or down, with an optional amount (orbit_left:45), or a file.",
            show_default="the video's own",
        ),
    ] = None,
    portrait: Annotated[Path | None, typer.Option(help="A picture of the face to draw.")] = None,
    motion: Annotated[
        Path | None, typer.Option(help="A motion file to draw in place of the video's motion.")
    ] = None,
    size: Annotated[
        str | None, typer.Option(metavar="WxH", help="Scale and crop the results to this size.")
    ] = None,
    subject: Subject = None,
    refine: Refine = True,
    body: Annotated[
        str, typer.Option(help="anny, or smplx with your own licensed files.")
    ] = "anny",
    smplx_model: Annotated[
        Path | None, typer.Option(help="SMPLX_NEUTRAL.npz or its folder, for --body smplx.")
    ] = None,
    flame: Annotated[
        Path | None, typer.Option(help="A folder with FLAME's UV layout, for --body smplx.")
    ] = None,
    rasterizer: Annotated[str, typer.Option(help="warp, or pytorch3d if installed.")] = "warp",
    depth_model: DepthModelName = None,
    landmark_models: LandmarkModelsName = None,
) -> None:
    """Make a video's mesh and depth videos, from its own camera or a new one."""
    pixels = parse_size(size)

    from remove_diffusers.body import load_body
    from remove_diffusers.conditions import OUTPUT_NAMES, ConditionBuilder, write_conditions
    from remove_diffusers.motion import describe
    from remove_diffusers.video import read_video
    from remove_diffusers.video.limits import check_size

    refuse_overwrite([out / name for name in OUTPUT_NAMES], [video, camera, portrait, motion])
    if pixels:
        check_size(pixels, "--size")
    source = read_video(video)
    builder = ConditionBuilder(
        camera,
        portrait,
        motion,
        subject=subject,
        refine=refine,
        body=load_body(body, smplx_model, flame),
        rasterizer=rasterizer,
        depth_model=depth_model,
        landmark_models=landmark_models,
    )
    out.mkdir(parents=True, exist_ok=True)
    clip = builder.recover(source)
    written = write_conditions(clip, out, builder.camera, pixels)
    if motion is None:
        output.print(describe(clip.report["motion"]))
    for note in clip.report["notes"]:
        output.print(note)
    summarise(written)
