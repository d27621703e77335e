"""`remove-diffusers evaluate`: the metrics of folders of videos."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from remove_diffusers.cli.console import output, summarise
from remove_diffusers.cli.options import LandmarkModelsName

Text = str | None


def evaluate(
    videos: Annotated[list[Path], Argument(help="Folders of videos, or what generate wrote.")],
    out: Annotated[Path, Option(help="The folder for the metrics and the report.")],
    reference: Annotated[Path | None, Option(help="Real videos with the same names.")] = None,
    vgg16: Annotated[Text, Option(help="Weights for LPIPS, such as timm/vgg16.tv_in1k.")] = None,
    i3d: Annotated[Text, Option(help="i3d_pretrained_400.pt or its repo, for FVD-16.")] = None,
    resnet3d: Annotated[Text, Option(help="resnet-50-kinetics.pth or its repo: FID-VID.")] = None,
    vbench: Annotated[Text, Option(help="The Python of an environment with VBench.")] = None,
    vbench2: Annotated[Text, Option(help="The Python of one with VBench-2.0.")] = None,
    vbench2_folder: Annotated[Path | None, Option(help="VBench-2.0's checked-out folder.")] = None,
    fps: Annotated[float | None, Option(help="The rate of folders of frames.")] = None,
    landmark_models: LandmarkModelsName = None,
) -> None:
    """Measure videos' motion and quality, and write the paper's table and a report."""
    from remove_diffusers import evaluation

    settings = evaluation.Settings(
        vgg16, i3d, resnet3d, vbench, vbench2, vbench2_folder, landmark_models, fps
    )
    output.print(evaluation.evaluate(videos, out, reference, settings).markdown())
    summarise(out / name for name in evaluation.OUTPUT_NAMES)
