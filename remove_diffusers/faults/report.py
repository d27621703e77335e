"""How reports list faults, and how commands print them."""

from collections.abc import Iterable
from typing import Any

from remove_diffusers.faults.fault import Fault

# What is said of a part: of one, and of a pair.
_WORDS = {
    "jump": ("jumps out of place", "jump out of place"),
    "vanish": ("vanishes", "vanish"),
    "extra": ("is doubled", "are doubled"),
    "flip": ("flips round", "flip round"),
    "stretch": ("changes length", "change length"),
    "skate": ("slides", "slide"),
    "break": ("changes abruptly", "change abruptly"),
    "gap": ("cannot be seen", "cannot be seen"),
    "unclear": ("is hard to make out", "are hard to make out"),
    "marked": ("was marked as broken", "were marked as broken"),
    "swap": ("changes sides", "change sides"),
    "outlier": ("is far out of place", "are far out of place"),
    "jitter": ("shakes", "shake"),
    "float": ("floats above the floor", "float above the floor"),
    "sink": ("sinks into the floor", "sink into the floor"),
    "joint limit": ("bends further than a joint can", "bend further than a joint can"),
    "self-intersection": ("passes through itself", "pass through each other"),
}
_PAIRS = ("feet", "legs", "arms")
_MOST_LINES = 20


def sentence(kind: str, part: str, start: float, end: float, sure: bool = True) -> str:
    """Such as "the right foot slides, 1.2 to 1.8 s"."""
    digits = 1 if round(start, 1) < round(end, 1) else 2
    doubt = "" if sure or kind in ("gap", "unclear", "break") else "perhaps "
    words = _WORDS[kind][part in _PAIRS]
    return f"{doubt}the {part} {words}, {start:.{digits}f} to {end:.{digits}f} s"


def entry(
    kind: str, part: str, start: float, end: float, person: int = 0, sure: bool = True
) -> dict[str, Any]:
    """One item of a report's "repairs" or "unsure". Times are seconds."""
    start, end = round(start, 2), round(end, 2)
    said = {"person": person, "sentence": sentence(kind, part, start, end, sure)}
    return {"fault": kind, "part": part, "start": start, "end": end, **said}


def listed(faults: Iterable[Fault], fps: float) -> dict[str, list[dict[str, Any]]]:
    """A report's "repairs" and "unsure"."""
    lists: dict[str, list[dict[str, Any]]] = {"repairs": [], "unsure": []}
    for f in faults:
        item = entry(f.kind, f.part, f.start / fps, f.stop / fps, f.person, f.sure)
        lists["repairs" if f.sure else "unsure"].append(item)
    return lists


def later(item: dict[str, Any], seconds: float, sure: bool) -> dict[str, Any]:
    """A shot's item, in the time of a video in which the shot starts at `seconds`."""
    start, end = item["start"] + seconds, item["end"] + seconds
    return item | entry(item["fault"], item["part"], start, end, item["person"], sure)


def describe_faults(report: dict[str, Any]) -> str:
    """A report's lists, one sentence a line."""
    repairs, lines = report["repairs"], []
    groups = {
        "Repaired:": [item for item in repairs if item.get("mended", True)],
        "Too broken to mend without a model:": [i for i in repairs if not i.get("mended", True)],
        "Unsure, and left alone:": report.get("unsure", []),
    }
    for heading, items in groups.items():
        lines += [heading] if items else []
        for item in items[:_MOST_LINES]:
            whose = f"person {item['person']}: " if report.get("people", 1) > 1 else ""
            lines.append(f"  {whose}{item['sentence']}")
        lines += [f"  and {len(items) - _MOST_LINES} more"] if len(items) > _MOST_LINES else []
    return "\n".join(lines if repairs else ["Found nothing to repair.", *lines])
