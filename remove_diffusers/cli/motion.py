"""`remove-diffusers motion`: step 2 alone."""

from pathlib import Path
from typing import Annotated

import typer

from remove_diffusers.cli.console import output, summarise
from remove_diffusers.cli.options import LandmarkModelsName, Refine, Subject
from remove_diffusers.errors import InputError
from remove_diffusers.files import refuse_overwrite

# The formats that can be written, and what each holds for frames in which nobody was seen.
_WHILE_ABSENT = {
    ".npz": "The file marks those frames as not present, and no body is drawn in them.",
    ".bvh": "BVH cannot hide a body, so its poses at those times are made up; .npz marks them.",
    ".glb": "The body is hidden at those times.",
}


def motion(
    source: Annotated[Path, typer.Argument(help="A video, a folder of frames or a motion file.")],
    out: Annotated[Path, typer.Option(help="The file: .npz, or .glb or .bvh for Blender.")],
    refine: Refine = True,
    subject: Subject = None,
    fps: Annotated[
        float | None, typer.Option(help="The rate of a source that states none.")
    ] = None,
    landmark_models: LandmarkModelsName = None,
) -> None:
    """Recover a person's 3D motion from a video, or import it from a file, and repair it."""
    if out.suffix.lower() not in _WHILE_ABSENT:
        raise InputError(f"--out is {out}; its name must end in .npz, .glb or .bvh")
    refuse_overwrite([out], [source])

    from remove_diffusers.motion import describe, load_motion, recover_motion, recover_people
    from remove_diffusers.motion.absence import describe_absence
    from remove_diffusers.motion.formats import is_motion_file, write_bvh
    from remove_diffusers.tracking import LandmarkModels
    from remove_diffusers.video import read_video

    if is_motion_file(source):
        if subject:
            raise InputError(f"--subject chooses a person in a video; {source} is a motion file")
        result, report = load_motion(source, refine=refine, fps=fps)
        notes, people = list(result.notes), {0: result}
    else:
        video = read_video(source, fps)
        notes = []
        if source.is_dir() and fps is None:
            notes.append(f"Frames state no rate, so {video.fps:g} fps was assumed; --fps sets it.")
        elif fps not in (None, video.fps):
            notes.append(f"{source.name} states {video.fps:g} fps, so --fps was not used.")
        models = LandmarkModels(landmark_models)
        if out.suffix.lower() == ".glb":  # the one format that holds several people
            found = dict(enumerate(recover_people(video, refine, subject, models)))
        else:
            found = {subject or 0: recover_motion(video, refine, subject, models)}
        people = {number: each.motion for number, each in found.items()}
        result, report = people[subject or 0], found[subject or 0].report

    if out.suffix.lower() == ".bvh":
        write_bvh(result, out)
    elif out.suffix.lower() == ".glb":
        from remove_diffusers.export import Figure, write_glb

        figures = [Figure(f"person_{number}", each) for number, each in people.items()]
        write_glb(out, figures, result.camera)
    else:
        result.save(out)
    lead = "The subject was not seen" if report.get("people", 1) > 1 else "Nobody was seen"
    if absence := describe_absence(result, lead):
        notes += [absence, _WHILE_ABSENT[out.suffix.lower()]]
    output.print(describe(report), *notes, sep="\n")
    summarise([out])
