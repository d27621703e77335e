"""The `remove-diffusers` command. Each module imports its work when it runs, so help is quick."""

from importlib import import_module

import typer

from remove_diffusers.cli.console import progress_bars, reporting_errors

# Each name is a module of this package that holds a function of the same name.
COMMANDS = [
    "fix",
    "demo",
    "generate",
    "motion",
    "prepare",
    "train",
    "evaluate",
    "conditions",
    "app",
]

commands = typer.Typer(
    help="Repair how a video model's people move, in 3D, and draw the video again.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for name in COMMANDS:
    commands.command(name)(getattr(import_module(f"{__name__}.{name}"), name))


def main(arguments: list[str] | None = None) -> None:
    with reporting_errors(), progress_bars():
        commands(arguments, prog_name="remove-diffusers")
