"""The web app. It needs the `app` extra."""

from remove_diffusers.app.server import serve
from remove_diffusers.app.studio import Studio

__all__ = ["Studio", "serve"]
