"""What an evaluation found, as JSON and as Markdown."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from remove_diffusers.evaluation.metrics import METRICS, TABLES, Score, Scores

FORMAT_VERSION = 1
NOT_COMPARABLE = (
    "The ReMoVe paper names no test set, so its figures and these do not compare directly."
)


@dataclass
class SetResult:
    """One row of the tables."""

    videos: dict[str, Scores] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    overall: Scores = field(default_factory=dict)
    # For each Fréchet distance, the 16-frame clips of this set and of the reference.
    clip_counts: dict[str, tuple[int, int]] = field(default_factory=dict)

    def average(self, key: str) -> Score:
        """The mean over the videos that have a value, or else their commonest reason."""
        scores = [video[key] for video in self.videos.values()]
        known = [(score.value, score.weight) for score in scores if score.value is not None]
        if not known:
            return Score(reason=Counter(score.reason for score in scores).most_common(1)[0][0])
        return Score(sum(value * weight for value, weight in known) / sum(w for _, w in known))

    def scored(self, key: str) -> int:
        """How many videos stand behind a value."""
        lacking = sum(key in video and video[key].value is None for video in self.videos.values())
        return 0 if self.overall[key].value is None else len(self.videos) - lacking

    def cell(self, key: str) -> str:
        text = METRICS[key].show(self.overall[key].value)
        if key in self.clip_counts:
            return f"{text} ({self.clip_counts[key][0]} clips)"
        partial = 0 < self.scored(key) < len(self.videos)
        return f"{text} ({self.scored(key)} of {len(self.videos)})" if partial else text


@dataclass
class Evaluation:
    sets: dict[str, SetResult]

    @property
    def metrics(self) -> dict[str, dict[str, float | None]]:
        """Each set's plain numbers, None where a metric did not run."""
        return {
            name: {key: result.overall[key].value for key in METRICS}
            | {f"{key}_clips": counts[0] for key, counts in result.clip_counts.items()}
            | {"videos": len(result.videos)}
            for name, result in self.sets.items()
        }

    @property
    def details(self) -> dict[str, Any]:
        def listed(scores: Scores) -> dict[str, Any]:
            return {
                "values": {key: score.value for key, score in scores.items()},
                "reasons": {key: score.reason for key, score in scores.items() if score.reason},
            }

        return {
            "format_version": FORMAT_VERSION,
            "protocols": {key: metric.protocol for key, metric in METRICS.items()},
            "sets": {
                name: {
                    **listed(result.overall),
                    "videos_scored": {key: result.scored(key) for key in METRICS},
                    "clips": {
                        key: {"set": ours, "reference": theirs}
                        for key, (ours, theirs) in result.clip_counts.items()
                    },
                    "videos": {
                        video: {"file": result.files[video], **listed(scores)}
                        for video, scores in result.videos.items()
                    },
                }
                for name, result in self.sets.items()
            },
        }

    @property
    def warnings(self) -> list[str]:
        """What would otherwise pass for a good score."""
        found = []
        for name, result in self.sets.items():
            for key, value, fault in (
                ("frozen", 1, "frozen, which flatters consistency, smoothness and flickering"),
                ("person_share", 0, "without a person, which flatters anatomy"),
            ):
                if count := sum(video[key].value == value for video in result.videos.values()):
                    found.append(f"{name}: {count} of {len(result.videos)} videos {fault}.")
        return found

    @property
    def missing(self) -> list[str]:
        """Why each n/a is there, with each reason given once."""
        labels = defaultdict(list)
        for key, metric in METRICS.items():
            names = defaultdict(list)
            for name, result in self.sets.items():
                if reason := result.overall[key].reason:
                    names[reason].append(name)
            for reason, which in names.items():
                where = "" if len(which) == len(self.sets) else f" for {', '.join(which)}"
                labels[f"{where}: {reason}."].append(metric.label)
        return [", ".join(which) + why for why, which in labels.items()]

    @property
    def tables(self) -> dict[str, list[list[str]]]:
        """Each table's rows of text, headings first."""
        return {
            title: [
                ["", *(METRICS[key].label for key in keys)],
                *([name, *map(result.cell, keys)] for name, result in self.sets.items()),
            ]
            for title, keys in TABLES.items()
        }

    def markdown(self) -> str:
        lines = []
        for title, (headings, *rows) in self.tables.items():
            rule = ["---", *["---:"] * (len(headings) - 1)]
            cells = [headings, rule, *([_as_text(name), *values] for name, *values in rows)]
            lines += [f"## {title}", "", *(f"| {' | '.join(row)} |" for row in cells), ""]
        for title, notes in (("Warnings", self.warnings), ("Not run", self.missing)):
            if notes:
                lines += [f"## {title}", "", *(f"- {_as_text(note)}" for note in notes), ""]
        protocols = "SSIM, LPIPS, PSNR, FVD-16 and FID-VID follow DisCo's protocols."
        return "\n".join([*lines, protocols, NOT_COMPARABLE, ""])


def _as_text(text: str) -> str:
    """Text that Markdown shows as it is, on one line."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable)
