"""The error that a user can act on."""

import tokenize
import zipfile
import zlib
from collections.abc import Collection
from difflib import get_close_matches
from typing import Any

# What zipfile and NumPy raise on a damaged .npy or .npz.
ARRAY_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, tokenize.TokenError, SyntaxError, TypeError),
    *(ValueError, OverflowError, EOFError, OSError, RuntimeError, MemoryError),
)


class InputError(ValueError):
    """A file or argument cannot be used. The message is one line that names the cause."""


class NobodyFound(InputError):
    """A video shows no person."""


def explain(error: Any, settings: Collection[str]) -> str:
    """A pydantic `ValidationError` in one line."""

    def sentence(fault: Any) -> str:
        key = ".".join(map(str, fault["loc"]))
        if fault["type"] == "extra_forbidden":
            near = get_close_matches(key, settings, n=1)
            return f"{key} is not a setting" + (f" (is it {near[0]}?)" if near else "")
        if fault["type"] == "missing":
            return f"{key} is missing"
        if not key:
            return str(fault["ctx"]["error"])
        return f"{key} is {fault['input']!r}, but {fault['msg'][0].lower()}{fault['msg'][1:]}"

    return "; ".join(map(sentence, error.errors()))
