"""What an evaluation found, as JSON and as Markdown."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from remove_diffusers.evaluation.metrics import METRICS, Score, Scores
from remove_diffusers.evaluation.sets import listed
from remove_diffusers.evaluation.tables import (
    LEGEND,
    Column,
    as_markdown_text,
    columns,
    markdown_table,
    tables,
)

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

    # For each metric that is a mean over videos, how many went into it.
    averaged: dict[str, int] = field(default_factory=dict)

    def measured(self, key: str) -> set[str]:
        """The videos that have a value."""
        return {name for name, scores in self.videos.items() if scores[key].value is not None}

    def average(self, key: str, among: set[str]) -> None:
        """Set `overall[key]` to the mean of these videos' values, or to why there is none."""
        scores = [self.videos[name][key] for name in sorted(among & self.measured(key))]
        self.averaged[key] = len(scores)
        if scores:
            total = sum((score.value or 0) * score.weight for score in scores)
            self.overall[key] = Score(total / sum(score.weight for score in scores))
        elif self.measured(key):
            self.overall[key] = Score(reason="no video has a value in every set")
        else:
            reasons = Counter(video[key].reason for video in self.videos.values())
            self.overall[key] = Score(reason=reasons.most_common(1)[0][0])

    def scored(self, key: str) -> int:
        """How many videos went into a value."""
        return 0 if self.overall[key].value is None else self.averaged.get(key, len(self.videos))

    def count(self, key: str) -> str:
        """What a value was measured on, or nothing if that is simply every video."""
        if key in self.clip_counts:
            return f"{self.clip_counts[key][0]} clips"
        is_partial = 0 < self.scored(key) < len(self.videos)
        return f"{self.scored(key)} of {len(self.videos)}" if is_partial else ""


@dataclass
class Evaluation:
    sets: dict[str, SetResult]
    # The videos that were not scored because some sets lack them, each with those sets.
    left_out: dict[str, list[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # warnings about the videos' frame rates

    @property
    def case_names(self) -> list[str]:
        return sorted({name for result in self.sets.values() for name in result.videos})

    @property
    def video_counts(self) -> dict[str, int]:
        return {name: len(result.videos) for name, result in self.sets.items()}

    @property
    def paired(self) -> bool:
        """Whether every set was scored on videos of the same names."""
        return set(self.video_counts.values()) == {len(self.case_names)}

    def average(self, key: str) -> None:
        """Give each set its mean, over the videos that have a value in all sets that have any."""
        among = set(self.case_names)
        if self.paired:
            among.intersection_update(*filter(None, (r.measured(key) for r in self.sets.values())))
        for result in self.sets.values():
            result.average(key, among)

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
        def entries(scores: Scores) -> dict[str, Any]:
            return {
                "values": {key: score.value for key, score in scores.items()},
                "reasons": {key: score.reason for key, score in scores.items() if score.reason},
            }

        return {
            "format_version": FORMAT_VERSION,
            "protocols": {key: metric.protocol for key, metric in METRICS.items()},
            "left_out": self.left_out,
            "sets": {
                name: {
                    **entries(result.overall),
                    "videos_scored": {key: result.scored(key) for key in METRICS},
                    "clips": {
                        key: {"set": ours, "reference": theirs}
                        for key, (ours, theirs) in result.clip_counts.items()
                    },
                    "videos": {
                        video: {"file": result.files[video], **entries(scores)}
                        for video, scores in result.videos.items()
                    },
                }
                for name, result in self.sets.items()
            },
        }

    @property
    def warnings(self) -> list[str]:
        """What was left out, and what makes a score look better than the videos are."""
        found = list(self.notes)
        if self.left_out:
            which = [f"{name} (not in {', '.join(sets)})" for name, sets in self.left_out.items()]
            scored = len(self.case_names)
            found.append(
                f"The sets are compared on the {scored} of {scored + len(which)} videos that they "
                f"share. Left out: {listed(which, 20)}."
            )
        if not self.paired:
            found.append(
                "No video's name is in every set, so each set is scored on its own videos and no "
                "best is marked. Give the videos that belong together one name."
            )
        for name, result in self.sets.items():
            for key, value, fault in (
                ("frozen", 1, "frozen, which improves most of their scores"),
                ("person_share", 0, "without a person, which improves their anatomy score"),
            ):
                if count := sum(video[key].value == value for video in result.videos.values()):
                    found.append(f"{name}: {count} of {len(result.videos)} videos {fault}.")
        return found

    @property
    def missing(self) -> list[str]:
        """Why each missing value is missing, with each reason given once."""
        labels = defaultdict(list)
        for key, metric in METRICS.items():
            names = defaultdict(list)
            for name, result in self.sets.items():
                if reason := result.overall[key].reason:
                    names[reason].append(name)
            for reason, which in names.items():
                where = "" if len(which) == len(self.sets) else f" for {', '.join(which)}"
                labels[f"{where}: {reason}."].append(metric.label)
        return ["; ".join(which) + why for why, which in labels.items()]

    @property
    def tables(self) -> dict[str, list[Column]]:
        counts = {(name, k): result.count(k) for name, result in self.sets.items() for k in METRICS}
        return tables({name: r.overall for name, r in self.sets.items()}, counts, self.paired)

    def case_table(self, case: str) -> list[Column]:
        """The figures of the videos of one name."""
        scores = {name: r.videos[case] for name, r in self.sets.items() if case in r.videos}
        return columns(METRICS, scores, {}, ranked=True)

    def markdown(self) -> str:
        lines = []
        for title, table in self.tables.items():
            lines += [f"## {title}", "", *markdown_table(table, self.video_counts), ""]
        lines += [LEGEND, ""]
        for title, notes in (("Warnings", self.warnings), ("Not run", self.missing)):
            if notes:
                lines += [f"## {title}", "", *(f"- {as_markdown_text(n)}" for n in notes), ""]
        protocols = "SSIM, LPIPS, PSNR, FVD-16 and FID-VID follow DisCo's protocols."
        return "\n".join([*lines, protocols, NOT_COMPARABLE, ""])
