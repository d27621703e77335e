"""`fix_with_model`: a clip's faults mended with its own pixels, and then redrawn by a model."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from remove_diffusers.faults import Spans
from remove_diffusers.pipeline import ReMoVePipeline
from remove_diffusers.pipeline.request import check_ranges
from remove_diffusers.reposing import mend_video
from remove_diffusers.reposing.fixing import fixed_writers
from remove_diffusers.tracking import LandmarkModels
from remove_diffusers.video import VideoSource, read_video


def fix_with_model(
    video: VideoSource,
    out: Path,
    load: Callable[[], ReMoVePipeline],
    mark: Spans = (),
    keep: Spans = (),
    compare: Path | None = None,
    models: LandmarkModels | None = None,
    subject: int | None = None,
    **arguments: Any,
) -> dict[str, Any]:
    """As `fix_video`. `arguments` are the pipeline's, and `load` is called only for a fault.

    The report adds "guided_by" and "windows".
    """
    check_ranges(arguments)
    source = read_video(video, exact=True)
    fixed_writers(source, out, compare)
    mended = mend_video(source, mark, keep, models, subject)
    report: dict[str, Any] = mended.report | {"guided_by": [], "windows": []}
    redrawn = None
    if report["repairs"]:
        pipe = load()
        guides = pipe.steering.guides_for(pipe.steering.default_slots(False), False)
        options = {"mark": mark, "keep": keep, "subject": subject, "guides": guides}
        clip = pipe.condition_builder(**options).recover(source)
        made = pipe(coarse_video=clip, redraw="faults", output_type="video", **arguments)
        if made.windows[0]:
            report |= {"guided_by": made.slots, "windows": made.windows[0]}
            report["repairs"] = [item | {"mended": True} for item in report["repairs"]]
            redrawn = made.frames[0]
    mended.write(out, compare, redrawn)
    return report
