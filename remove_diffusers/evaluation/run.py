"""`evaluate`: check everything, measure each video once, then write the results."""

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from remove_diffusers import progress
from remove_diffusers.errors import InputError
from remove_diffusers.evaluation.distribution import (
    ClipFeatures,
    FeatureStatistics,
    frechet_distance,
)
from remove_diffusers.evaluation.metrics import METRICS, Score
from remove_diffusers.evaluation.networks import I3D, Lpips, ResNet3D
from remove_diffusers.evaluation.report import Gallery, write_report
from remove_diffusers.evaluation.results import Evaluation, SetResult
from remove_diffusers.evaluation.sets import (
    Clip,
    Clips,
    check_alike,
    find_clips,
    find_sets,
    listed,
    pair,
    shared_cases,
)
from remove_diffusers.evaluation.vbench import DIMENSIONS, VBench
from remove_diffusers.evaluation.video_metrics import Networks, VideoMetrics
from remove_diffusers.files import PathLike
from remove_diffusers.results import claim
from remove_diffusers.tracking import LandmarkModels
from remove_diffusers.video import Video, read_video
from remove_diffusers.video.reading import DEFAULT_FPS

OUTPUT_NAMES = ("metrics.json", "details.json", "table.md", "report.html")
_PER_VIDEO_REASONS = {
    "temporal_flickering": "there is only one frame",
    "ssim": "the frames are too small",
    "lpips": "the frames are too small",
    "mesh_iou": "no mesh video lies beside the videos",
}


@dataclass(frozen=True)
class Settings:
    """Where the optional networks are. Weights are a file, a folder or a Hub repo."""

    vgg16: str | None = None  # for LPIPS
    i3d: str | None = None  # for FVD-16
    resnet3d: str | None = None  # for FID-VID
    vbench: str | None = None  # the Python of VBench's environment
    vbench2: str | None = None  # the Python of VBench-2.0's
    vbench2_folder: Path | None = None  # the VBench-2.0 folder of its checkout
    landmark_models: str | None = None
    fps: float | None = None  # of folders of frames, which state none


@torch.no_grad()
def evaluate(
    videos: PathLike | Sequence[PathLike],
    out: PathLike,
    reference: PathLike | None = None,
    settings: Settings | None = None,
) -> Evaluation:
    """Measure folders of videos, or what `generate` wrote, and write `OUTPUT_NAMES` into `out`."""
    settings = settings or Settings()
    folders = [videos] if isinstance(videos, str) or not isinstance(videos, Sequence) else videos
    sets = find_sets([Path(folder) for folder in folders])
    truths = {} if reference is None else pair(sets, find_clips(Path(reference)))
    sets, left_out = shared_cases(sets)
    opened = _open_all(sets, truths, settings.fps)
    benches = _check_benches(settings)
    networks = _load_networks(settings, has_reference=bool(truths))

    with claim(out, "evaluate", OUTPUT_NAMES) as results, TemporaryDirectory() as scratch:
        run = _Run(sets, truths, opened, networks, Gallery(Path(scratch)))
        names = sorted({name for clips in sets.values() for name in clips})
        for name in progress.track(names, "Evaluating", len(names)):
            run.measure(name)
        evaluation = run.finish(_not_asked_for(settings, has_reference=bool(truths)), benches)
        evaluation.left_out = left_out
        evaluation.notes = _rate_notes(sets, opened, assumed=settings.fps is None)
        metrics, details, table, report = (results.staging / name for name in OUTPUT_NAMES)
        write_report(evaluation, run.gallery, report)
        table.write_text(evaluation.markdown(), encoding="utf-8")
        for path, content in ((details, evaluation.details), (metrics, evaluation.metrics)):
            path.write_text(json.dumps(content, indent=2, allow_nan=False) + "\n", encoding="utf-8")
        results.finish()
    return evaluation


def _open_all(sets: dict[str, Clips], truths: Clips, fps: float | None) -> dict[Clip, Video]:
    opened = {clip: clip.open(fps) for clips in (truths, *sets.values()) for clip in clips.values()}
    for clips in sets.values():
        for name, clip in clips.items():
            if truths:
                check_alike(opened[clip], opened[truths[name]])
            if clip.mesh:
                check_alike(opened[clip], read_video(clip.mesh))
    return opened


def _rate_notes(sets: dict[str, Clips], opened: dict[Clip, Video], assumed: bool) -> list[str]:
    rates = defaultdict(set)
    for clips in sets.values():
        for name, clip in clips.items():
            rates[name].add(round(opened[clip].fps))
    notes = []
    if assumed and any(clip.path.is_dir() for clips in sets.values() for clip in clips.values()):
        notes.append(f"Frames state no rate, so {DEFAULT_FPS:g} fps was assumed; --fps sets it.")
    if unlike := [name for name in rates if len(rates[name]) > 1]:
        notes.append(
            f"The sets have different frame rates for {listed(unlike)}, which changes flickering "
            "and jerk; resample them to one rate."
        )
    return notes


def _check_benches(settings: Settings) -> list[VBench]:
    if bool(settings.vbench2) != bool(settings.vbench2_folder):
        raise InputError("VBench-2.0 needs both --vbench2 and --vbench2-folder.")
    named = [
        ("vbench", settings.vbench, None),
        ("vbench2", settings.vbench2, settings.vbench2_folder),
    ]
    benches = [VBench(package, python, folder) for package, python, folder in named if python]
    for bench in benches:
        bench.check()
    return benches


def _load_networks(settings: Settings, has_reference: bool) -> Networks:
    if (settings.vgg16 or settings.i3d or settings.resnet3d) and not has_reference:
        raise InputError("LPIPS, FVD-16 and FID-VID compare with real videos; give a --reference.")
    landmarks = LandmarkModels(settings.landmark_models)
    landmarks.path("pose_detection")  # Fetched once here, not by several threads at a time.
    named = [("fvd_16", I3D, settings.i3d), ("fid_vid", ResNet3D, settings.resnet3d)]
    networks = {key: network.load(source) for key, network, source in named if source}
    return Networks(landmarks, Lpips(settings.vgg16) if settings.vgg16 else None, networks)


def _not_asked_for(settings: Settings, has_reference: bool) -> dict[str, str]:
    """The reason for each metric that these settings leave out."""
    needs = {"lpips": "vgg16", "fvd_16": "i3d", "fid_vid": "resnet3d"}
    needs |= {key: package for package, keys in DIMENSIONS.items() for key in keys}
    reasons = {key: f"needs --{need}" for key, need in needs.items() if not getattr(settings, need)}
    if not has_reference:
        reasons |= dict.fromkeys(
            ("ssim", "lpips", "psnr", "fvd_16", "fid_vid"), "needs --reference"
        )
    return reasons


@dataclass
class _Run:
    sets: dict[str, Clips]
    truths: Clips
    opened: dict[Clip, Video]
    networks: Networks
    gallery: Gallery

    def __post_init__(self) -> None:
        self.results = {name: SetResult() for name in self.sets}
        # By metric and set, where None is the reference.
        self.statistics: dict[tuple[str, str | None], FeatureStatistics]
        self.statistics = defaultdict(FeatureStatistics)

    def measure(self, name: str) -> None:
        """Decode the videos of one name in step, so that their reference too is decoded once."""
        clips = {set_name: clips[name] for set_name, clips in self.sets.items() if name in clips}
        truth = self.truths.get(name)
        owners: dict[str | None, Clip] = {None: truth} if truth else {}
        owners.update(clips.items())
        videos = {clip: self.opened[clip] for clip in owners.values()}
        nets = self.networks.clip_networks
        features = {(key, clip): ClipFeatures(nets[key]) for key in nets for clip in videos}
        with ExitStack() as stack:
            meters = {c: VideoMetrics(videos[c], self.networks, stack) for c in set(clips.values())}
            previews = self.gallery.add_case(name, owners, videos, stack)
            steps = zip_longest(*videos.values())
            for step in progress.track(steps, "Frames", max(map(len, videos.values()))):
                frames = {
                    c: frame for c, frame in zip(videos, step, strict=True) if frame is not None
                }
                for clip in frames.keys() & meters:
                    meters[clip].add(frames[clip], frames[truth] if truth else None)
                for clip in frames.keys() & previews:
                    previews[clip].add(frames[clip])
                for (_, clip), windows in features.items():
                    windows.add(frames[clip])

        for owner, clip in owners.items():
            for key in nets:
                if found := features[key, clip].features:
                    self.statistics[key, owner].add(torch.stack(found))
        for set_name, clip in clips.items():
            scores = meters[clip].scores(read_video(clip.mesh) if clip.mesh else None)
            self.gallery.add_scores(name, set_name, scores)
            self.results[set_name].videos[name] = {
                k: replace(s, curve=[]) for k, s in scores.items()
            }
            self.results[set_name].files[name] = str(clip.path.resolve())

    def finish(self, not_asked: dict[str, str], benches: list[VBench]) -> Evaluation:
        for name, result in self.results.items():
            overall = {key: Score(reason=reason) for key, reason in not_asked.items()}
            for key in self.networks.clip_networks:
                ours, real = self.statistics[key, name], self.statistics[key, None]
                result.clip_counts[key] = ours.count, real.count
                too_few = Score(reason="needs two 16-frame clips or more")
                overall[key] = Score(frechet_distance(ours, real)) if ours.count > 1 else too_few
            for bench in progress.track(benches, f"VBench on {name}", len(benches)):
                for key, (score, values) in bench.score(self.sets[name], self.opened).items():
                    overall[key] = score
                    for video, value in values.items():
                        result.videos[video][key] = Score(value)
            result.overall = overall
        evaluation = Evaluation(self.results)
        for key in [key for key in METRICS if key not in overall]:
            for result in self.results.values():
                for scores in result.videos.values():
                    scores.setdefault(key, Score(reason=_PER_VIDEO_REASONS.get(key)))
            evaluation.average(key)
        return evaluation
