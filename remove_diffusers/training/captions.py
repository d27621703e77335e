"""Captions: a text file beside each video, or a metadata file as the Hub's video folders have."""

import csv
import io
import json
import posixpath
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from remove_diffusers.errors import InputError

METADATA_NAMES = ("metadata.csv", "metadata.jsonl")
CAPTION_COLUMNS = ("text", "caption", "prompt")
MAX_BYTES = 1_000_000_000

Row = tuple[int, list[tuple[str, Any]]]
"""A line number, and that line's values with the names of their columns."""


def read_text(path: Path) -> str:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES // 10**9} GB")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8; save it as UTF-8 (in Excel, CSV UTF-8)") from None
    if "\0" in text:
        raise InputError(f"{path} holds zero bytes, as UTF-16 does; save it as UTF-8")
    return unicodedata.normalize("NFC", text)


def tidy(caption: str) -> str:
    """One line with single spaces."""
    return " ".join(caption.split())


def read_metadata(path: Path) -> dict[str, str]:
    """Captions by their video's path from the metadata file's folder, with forward slashes."""
    captions: dict[str, str] = {}
    for line, row in _csv_rows(path) if path.suffix.lower() == ".csv" else _json_rows(path):
        name = _value(row, ("file_name",), f"{path}, line {line}").strip()
        caption = tidy(_value(row, CAPTION_COLUMNS, f"{path}, line {line}"))
        if not name:
            raise InputError(f"{path}, line {line} has an empty file_name")
        name = posixpath.normpath(name.replace("\\", "/"))
        if captions.setdefault(name, caption) != caption:
            raise InputError(f"{path}, line {line} gives {name} a second caption; keep one")
    return captions


def _value(row: list[tuple[str, Any]], columns: tuple[str, ...], where: str) -> str:
    found = [value for column, value in row if _column(column) in columns]
    if len(found) != 1:
        raise InputError(f"{where} needs exactly one column named {' or '.join(columns)}")
    if not isinstance(found[0], str | None):
        raise InputError(f"{where} has {found[0]!r} where text is needed")
    if re.search("[\ud800-\udfff]", found[0] or ""):  # JSON can escape one; UTF-8 cannot hold it.
        raise InputError(f"{where} has half of a character pair, such as a cut emoji; remove it")
    return found[0] or ""


def _column(heading: str) -> str:
    return re.sub(r"[\s-]+", "_", heading.strip().lower())


def _csv_rows(path: Path) -> Iterator[Row]:
    lines = io.StringIO(read_text(path)).readlines()
    # Spreadsheets put titles above the header, and take their separator from the locale.
    headers = (
        (number, separator)
        for number, line in enumerate(lines)
        for separator in ",;\t|"
        if "file_name" in [_column(cell).strip('"') for cell in line.split(separator)]
    )
    if (found := next(headers, None)) is None:
        raise InputError(f"{path} has no header with a file_name column")
    above, separator = found
    reader = csv.reader(lines[above:], delimiter=separator, skipinitialspace=True, strict=True)
    try:
        header = next(reader)
        width = max(index for index, name in enumerate(header, 1) if name.strip())
        for cells in reader:
            line = above + reader.line_num
            if any(cell.strip() for cell in cells[width:]):
                raise InputError(
                    f"{path}, line {line} has more cells than the header; "
                    f"put quotes around a caption that holds {separator!r}"
                )
            if any(cell.strip() for cell in cells) and cells != header:
                yield line, list(zip(header, cells + [""] * len(header), strict=False))
    except csv.Error as error:
        raise InputError(f"{path}, line {above + reader.line_num} is not CSV: {error}") from None


def _json_rows(path: Path) -> Iterator[Row]:
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if not line.strip():
            continue
        try:
            row = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}, line {number} is not JSON: {error}") from None
        if not isinstance(row, dict):
            raise InputError(f"{path}, line {number} is not a JSON object")
        yield number, list(row.items())
