"""Figures laid out for reading: only the columns that have any, with the best of each marked."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from remove_diffusers.evaluation.metrics import GUARDS, METRICS, TABLES, Metric, Scores

LEGEND = "↑ higher is better, ↓ lower is better. The best value of each measure is in bold."


@dataclass(frozen=True)
class Cell:
    text: str
    best: bool = False
    count: str = ""  # what it was measured on, where that is not simply every video


@dataclass(frozen=True)
class Column:
    metric: Metric
    cells: dict[str, Cell]  # by set


def columns(
    keys: Iterable[str],
    scores: dict[str, Scores],
    counts: dict[tuple[str, str], str],
    ranked: bool,
) -> list[Column]:
    """A column for each key that has a value in any set. `counts` are by set and key."""
    found = []
    for key in keys:
        metric = METRICS[key]
        texts = {
            name: metric.show(row[key].value if key in row else None)
            for name, row in scores.items()
        }
        # Ranked as shown, so that two figures that look equal are treated alike.
        merits = {name: metric.better * float(t) for name, t in texts.items() if t != "n/a"}
        top = max(merits.values()) if ranked and len(set(merits.values())) > 1 else None
        cells = {
            name: Cell(text, name in merits and merits[name] == top, counts.get((name, key), ""))
            for name, text in texts.items()
        }
        if merits:
            found.append(Column(metric, cells))
    return found


def tables(
    scores: dict[str, Scores], counts: dict[tuple[str, str], str], ranked: bool
) -> dict[str, list[Column]]:
    """The tables that have figures, by title, the fullest first. Each ends with the guards."""
    own = {title: columns(keys, scores, counts, ranked) for title, keys in TABLES.items()}
    order = sorted(own, key=lambda title: -len(own[title]) / len(TABLES[title]))
    guards = columns(GUARDS, scores, counts, ranked)
    return {title: own[title] + guards for title in order if own[title]} or {"Motion": guards}


def markdown_table(table: list[Column], videos: dict[str, int]) -> list[str]:
    def written(cell: Cell) -> str:
        text = f"**{cell.text}**" if cell.best else cell.text
        return f"{text} ({cell.count})" if cell.count else text

    rows = [
        ["", *(column.metric.heading for column in table), "Videos"],
        ["---", *["---:"] * (len(table) + 1)],
        *(
            [as_markdown_text(name), *(written(column.cells[name]) for column in table), str(count)]
            for name, count in videos.items()
        ),
    ]
    return [f"| {' | '.join(row)} |" for row in rows]


def as_markdown_text(text: str) -> str:
    """Text that Markdown shows as it is, on one line."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable)
