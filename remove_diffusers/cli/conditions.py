"""`remove-diffusers conditions`: steps 2 to 4."""

from pathlib import Path
from typing import Annotated

import typer

from remove_diffusers.cli.console import output, parse_size, summarise
from remove_diffusers.cli.options import (
    Clothed,
    DepthModelName,
    LandmarkModelsName,
    Refine,
    Subject,
)


def conditions(
    video: Annotated[Path, typer.Argument(help="A video, or a folder of frames.")],
    out: Annotated[Path, typer.Option(help="The folder to write into.")],
    family: Annotated[
        str,
        typer.Option("--for", help="Encode the guides for these weights: fun, vace or animate."),
    ] = "fun",
    only: Annotated[
        str | None,
        typer.Option(metavar="NAME,...", help="Make just these files, as in pose,depth,plate."),
    ] = None,
    camera: Annotated[
        str | None,
        typer.Option(
            help="still, follow, orbit_ truck_ or pan_ left or right, dolly_ or zoom_ in or out, "
            "crane_ or tilt_ up or down, with an optional amount (orbit_left:45) and "
            "+follow, or a file.",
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
    start: Annotated[float, typer.Option(help="Seconds to leave out at the beginning.")] = 0.0,
    frames: Annotated[int | None, typer.Option(help="The most frames to draw.")] = None,
    fps: Annotated[
        float | None, typer.Option(help="The rate to draw at.", show_default="the video's own")
    ] = None,
    clothed: Clothed = True,
    inverse_depth: Annotated[
        bool, typer.Option("--inverse-depth", help="Give near things more greys than far ones.")
    ] = False,
    scene: Annotated[
        Path | None,
        typer.Option(help="The video's scene.safetensors from an earlier run, so no network runs."),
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
    """Make a video's guides and masks, from its own camera or a new one."""
    arguments, pixels = dict(locals()), parse_size(size)

    from remove_diffusers.body import load_body
    from remove_diffusers.camera.moves import camera_file
    from remove_diffusers.conditions import ConditionBuilder, Outputs
    from remove_diffusers.conditions.conditions import MOTION_FILES, SCENE_FILE
    from remove_diffusers.motion import describe
    from remove_diffusers.results import claim, file_stamps, saving_steps
    from remove_diffusers.video import read_video
    from remove_diffusers.video.limits import check_size

    if pixels:
        check_size(pixels, "--size")
    outputs = Outputs(family, None if only is None else only.split(","), inverse_depth)
    if scene is not None:
        outputs.chosen.pop(SCENE_FILE, None)
    source = read_video(video, fps)
    builder = ConditionBuilder(
        camera,
        portrait,
        motion,
        subject=subject,
        refine=refine,
        clothed=clothed,
        scene=scene,
        start=start,
        frames=frames,
        fps=fps,
        body=load_body(body, smplx_model, flame),
        rasterizer=rasterizer,
        depth_model=depth_model,
        landmark_models=landmark_models,
        guides=outputs.chosen,
    )
    inputs = [video, camera_file(camera), portrait, motion, scene]
    stamps = list(map(file_stamps, [*inputs, smplx_model, flame, depth_model, landmark_models]))
    # Runs that differ only in `only` are one run, so each adds its files to the others'.
    settings = [arguments | {"out": None, "only": None}, stamps]
    names = [*outputs.files, *(MOTION_FILES if "motion" in outputs.chosen else ())]
    with claim(out, "conditions", names, settings, inputs) as results:
        if results.finished and {out / name for name in outputs.files} <= set(results.paths):
            output.print(f"Skipping {out}, which is finished.")
            return
        results.refuse_to_replace(outputs.files)
        builder.check_motion(source, pixels)
        with saving_steps(results.steps):
            clip = builder.recover(source)
        if SCENE_FILE in outputs.chosen:  # first, so that a camera that is refused costs no work
            clip.save(results.staging / SCENE_FILE)
        if "motion" in outputs.chosen:
            clip.motion.save(results.staging / "motion.npz")
            results.publish()
        report = outputs.write(clip.conditions(builder.camera, pixels), results.staging)
        written = results.finish(report if "report" in outputs.chosen else None)
    if motion is None:
        output.print(describe(report["motion"]))
    for note in report["notes"]:
        output.print(note)
    summarise(written)
