"""Running a script of the repository in the manner of the command."""

import sys
from collections.abc import Callable

import typer

from remove_diffusers.cli.console import errors
from remove_diffusers.errors import InputError


def run_script(main: Callable[..., None]) -> None:
    script = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    script.command()(main)
    try:
        script()
    except (InputError, OSError) as error:
        errors.print("error:", *str(error).split())
        sys.exit(1)
