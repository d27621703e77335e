"""`remove-diffusers app`: the method in a browser."""

from importlib.util import find_spec
from typing import Annotated

from typer import Option

from remove_diffusers.cli.options import DepthModelName, LandmarkModelsName
from remove_diffusers.errors import InputError


def app(
    model: Annotated[
        str | None,
        Option(help="A ReMoVe repo, or a stock base with --adapter.", show_default="the miniature"),
    ] = None,
    adapter: Annotated[str | None, Option(help="The adapter for a stock base.")] = None,
    port: Annotated[
        int | None, Option(min=1, max=65535, help="By default, the first free one from 7860.")
    ] = None,
    depth_model: DepthModelName = None,
    landmark_models: LandmarkModelsName = None,
) -> None:
    """Serve a web app on 127.0.0.1."""
    if not find_spec("gradio"):
        raise InputError("the app needs Gradio; install this package with its [app] extra")
    if adapter and not model:
        raise InputError("--adapter needs the --model that it is for")

    from remove_diffusers.app import Studio, serve
    from remove_diffusers.pipeline import load_pipeline

    pipe = load_pipeline(model, adapter) if model else None
    serve(Studio(pipe, depth_model, landmark_models), port)
