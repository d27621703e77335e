"""The report: one HTML file that holds its own videos and plots."""

import base64
import math
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import jinja2
import numpy as np

from remove_diffusers.evaluation.metrics import METRICS, Scores
from remove_diffusers.evaluation.results import NOT_COMPARABLE, Evaluation
from remove_diffusers.evaluation.sets import Clip
from remove_diffusers.evaluation.tables import LEGEND
from remove_diffusers.files import atomic_path
from remove_diffusers.video import Video, VideoWriter

# These keep the file small enough to open and to send.
MOST_CASES, GALLERY_SECONDS, PREVIEW_SIDE, PLOT_POINTS = 12, 120, 480, 400
PLOTTED = (
    *("motion_amount", "limb_length_change", "jerk", "flips", "foot_skate", "floor_penetration"),
    *("mesh_iou", "psnr", "ssim", "lpips"),
)


class Preview:
    """A small copy of a video, up to `GALLERY_SECONDS`."""

    def __init__(self, video: Video, path: Path, stack: ExitStack) -> None:
        scale = min(1, PREVIEW_SIDE / max(video.size))
        self._size = [2 * max(1, round(scale * side / 2)) for side in video.size]
        self._frames_left = max(1, round(GALLERY_SECONDS * video.fps))
        self._writer = stack.enter_context(VideoWriter(path, video.fps))

    def add(self, frame: np.ndarray) -> None:
        if self._frames_left:
            self._frames_left -= 1
            self._writer.write([cv2.resize(frame, self._size, interpolation=cv2.INTER_AREA)])


@dataclass
class Panel:
    preview: Path
    seconds: float
    scores: Scores = field(default_factory=dict)

    def embedded(self) -> str:
        return base64.b64encode(self.preview.read_bytes()).decode()


@dataclass(frozen=True)
class Plot:
    title: str
    low: str
    high: str
    paths: dict[str | None, str]  # each set's SVG path, in a box of 1000 by 100


@dataclass
class Case:
    """The videos of one name, by set. None is the reference."""

    prompt: str | None
    panels: dict[str | None, Panel]

    @property
    def seconds(self) -> float:
        return max(panel.seconds for panel in self.panels.values())

    def plots(self) -> list[Plot]:
        plots = []
        for key in PLOTTED:
            curves = {
                name: panel.scores[key].curve
                for name, panel in self.panels.items()
                if key in panel.scores and panel.scores[key].curve
            }
            if curves:
                every = np.concatenate(list(curves.values()))
                low = float(np.nanmin(every)) if key in ("psnr", "ssim") else 0.0
                high = max(float(np.nanmax(every)), low + 1e-9)
                paths = {
                    name: _path(curve, self.panels[name].seconds / self.seconds, low, high)
                    for name, curve in curves.items()
                }
                metric = METRICS[key]
                plots.append(Plot(metric.heading, metric.show(low), metric.show(high), paths))
        return plots


def _path(curve: list[float], width: float, low: float, high: float) -> str:
    """A line that breaks at NaN. A long curve keeps the peak of each stretch."""
    stretches = np.arange(0, len(curve), math.ceil(len(curve) / PLOT_POINTS))
    heights = 100 * (high - np.fmax.reduceat(curve, stretches)) / (high - low)
    steps, pen = [], "M"
    for x, y in zip(1000 * width * (stretches + 0.5) / len(curve), heights, strict=True):
        if not math.isnan(y):
            steps.append(f"{pen}{x:.0f} {y:.1f}h0")
        pen = "M" if math.isnan(y) else "L"
    return "".join(steps)


@dataclass
class Gallery:
    """The first few cases, kept for the report as their frames are decoded."""

    folder: Path
    cases: dict[str, Case] = field(default_factory=dict)

    def add_case(
        self, name: str, clips: dict[str | None, Clip], videos: dict[Clip, Video], stack: ExitStack
    ) -> dict[Clip, Preview]:
        """The previews to write this case's frames to; none once the gallery is full."""
        seconds = sum(case.seconds for case in self.cases.values())
        if len(self.cases) == MOST_CASES or seconds >= GALLERY_SECONDS:
            return {}
        paths = {clip: self.folder / f"{len(self.cases)}-{n}.mp4" for n, clip in enumerate(videos)}
        prompt = next((clip.prompt for clip in clips.values() if clip.prompt), None)
        panels = {owner: Panel(paths[c], videos[c].duration) for owner, c in clips.items()}
        self.cases[name] = Case(prompt, panels)
        return {clip: Preview(video, paths[clip], stack) for clip, video in videos.items()}

    def add_scores(self, name: str, set_name: str, scores: Scores) -> None:
        if name in self.cases:
            self.cases[name].panels[set_name].scores = scores


def write_report(evaluation: Evaluation, gallery: Gallery, path: Path) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True
    )
    page = environment.get_template("report.html").stream(
        evaluation=evaluation,
        cases=gallery.cases,
        legend=LEGEND,
        colours={name: number % 8 for number, name in enumerate(evaluation.sets)},
        metrics=METRICS,
        not_comparable=NOT_COMPARABLE,
        gallery_seconds=GALLERY_SECONDS,
    )
    with atomic_path(path) as partial:
        page.dump(str(partial), encoding="utf-8", errors="replace")
