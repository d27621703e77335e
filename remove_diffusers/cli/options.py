"""Options that mean the same in several commands."""

from typing import Annotated

from typer import Option

Subject = Annotated[int | None, Option(help="Whom to follow: 0 is the largest person, 1 the next.")]
Clothed = Annotated[bool, Option(help="Put clothes, hair and things that move in the depth.")]
Refine = Annotated[bool, Option(help="Repair the motion's faults.")]
DepthModelName = Annotated[str | None, Option(help="A folder or Hub repo of a metric depth model.")]
LandmarkModelsName = Annotated[
    str | None, Option(help="A folder or Hub repo with MediaPipe's .tflite files.")
]
RedrawStrength = Annotated[
    float | None,
    Option(help="With no control weights, how much is redrawn, from above 0 to 1."),
]
