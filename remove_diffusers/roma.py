"""The roma library, loaded on first use.

It imports torch's compiler, which takes as long as torch itself. Opening, checking and tracking a
video need none of it.
"""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    if name.startswith("__"):  # the import system asks for these
        raise AttributeError(name)
    return getattr(import_module("roma"), name)
