"""Pack a trained adapter with its base into one repo that ReMoVePipeline loads.

python conversion_scripts/pack_adapter.py --base REPO --adapter runs/mesh --out remove-mesh
"""

from pathlib import Path
from typing import Annotated

import typer

from remove_diffusers.cli.console import reporting_errors, summarise
from remove_diffusers.pipeline.loading import pack_repo


def main(
    base: Annotated[str, typer.Option(help="What it was trained on: a folder or Hub repo.")],
    adapter: Annotated[str, typer.Option(help="The adapter: a folder or Hub repo.")],
    out: Annotated[Path, typer.Option(help="The folder to write. It must be new or empty.")],
) -> None:
    """Write a full repo from a base model and an adapter."""
    summarise([pack_repo(base, adapter, out)])


if __name__ == "__main__":
    with reporting_errors():
        typer.run(main)
