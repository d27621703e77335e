"""`remove-diffusers train`: a control adapter from prepared data."""

from pathlib import Path
from statistics import fmean
from typing import Annotated

import typer

from remove_diffusers.cli.console import output, summarise

STEPS_PER_LINE = 50


def train(
    recipe: Annotated[
        str, typer.Argument(help="A TOML file, or one of wan, wan-fun, cogvideox and miniature.")
    ],
    data: Annotated[Path | None, typer.Option(help="The folder that `prepare` wrote.")] = None,
    out: Annotated[Path | None, typer.Option(help="The folder to write, or to go on in.")] = None,
    model: Annotated[str | None, typer.Option(help="The base model, or a converted repo.")] = None,
    steps: Annotated[int | None, typer.Option(help="How many steps in all.")] = None,
) -> None:
    """Train a control model and its LoRA. Options override the recipe. Run again to resume."""
    from remove_diffusers.training import Trainer, read_config

    config = read_config(recipe, data=data, out=out, model=model, steps=steps)
    trainer = Trainer(config)
    speaks = trainer.accelerator.is_main_process
    if speaks and trainer.losses:
        output.print(f"Going on from step {len(trainer.losses)}.")
    for _ in trainer.run():
        step = len(trainer.losses)
        if speaks and (step % STEPS_PER_LINE == 0 or step == config.steps):
            loss = fmean(trainer.losses[-STEPS_PER_LINE:])
            output.print(f"Step {step} of {config.steps}: loss {loss:.4f}")
    if speaks:
        summarise(sorted(config.out.glob("[!.]*")))
