"""Turn Wan2.2-TI2V-5B and Wan2.2-Fun-5B-Control into one repo, to publish or to train from.

    python conversion_scripts/convert_wan_fun_control.py --out remove-wan \\
        --base Wan-AI/Wan2.2-TI2V-5B-Diffusers --control alibaba-pai/Wan2.2-Fun-5B-Control

Running the two needs no conversion: `load_control_adapter` takes the public repo as it is.
"""

from pathlib import Path
from typing import Annotated

import typer

from remove_diffusers.cli.console import reporting_errors, summarise
from remove_diffusers.pipeline.loading import pack_repo


def main(
    base: Annotated[str, typer.Option(help="Wan2.2-TI2V-5B for diffusers: a folder or Hub repo.")],
    control: Annotated[str, typer.Option(help="Wan2.2-Fun-5B-Control: a folder or Hub repo.")],
    out: Annotated[Path, typer.Option(help="The folder to write. It must be new or empty.")],
) -> None:
    """Write the base and the public control weights as one ReMoVe repo."""
    summarise([pack_repo(base, control, out)])


if __name__ == "__main__":
    with reporting_errors():
        typer.run(main)
