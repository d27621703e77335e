"""`remove-diffusers motion`: step 2 alone."""

from pathlib import Path
from typing import Annotated

import typer

from remove_diffusers.cli.console import output, summarise
from remove_diffusers.cli.options import LandmarkModelsName, Refine, Subject
from remove_diffusers.errors import InputError
from remove_diffusers.files import refuse_overwrite


def motion(
    source: Annotated[Path, typer.Argument(help="A video, a folder of frames or a motion file.")],
    out: Annotated[Path, typer.Option(help="The file to write: .npz, or .bvh for Blender.")],
    refine: Refine = True,
    subject: Subject = None,
    landmark_models: LandmarkModelsName = None,
) -> None:
    """Recover a person's 3D motion from a video, or import it from a file, and repair it."""
    if out.suffix.lower() not in (".npz", ".bvh"):
        raise InputError(f"--out is {out}; its name must end in .npz or .bvh")
    refuse_overwrite([out], [source])

    from remove_diffusers.motion import describe, load_motion, recover_motion
    from remove_diffusers.motion.formats import MOTION_SUFFIXES, write_bvh
    from remove_diffusers.tracking import LandmarkModels

    if source.suffix.lower() in MOTION_SUFFIXES:
        if subject:
            raise InputError(f"--subject chooses a person in a video; {source} is a motion file")
        result, report = load_motion(source, refine=refine)
    else:
        models = LandmarkModels(landmark_models)
        recovery = recover_motion(source, refine=refine, subject=subject, models=models)
        result, report = recovery.motion, recovery.report

    if out.suffix.lower() == ".bvh":
        write_bvh(result, out)
    else:
        result.save(out)
    output.print(describe(report))
    summarise([out])
