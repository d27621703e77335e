"""Finding the videos to evaluate, and pairing them by name."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from remove_diffusers.errors import InputError
from remove_diffusers.results import is_mid_run
from remove_diffusers.video import VIDEO_SUFFIXES, Video, read_video
from remove_diffusers.video.images import IMAGE_SUFFIXES

MESH_SUFFIX = ".mesh.mp4"


@dataclass(frozen=True)
class Clip:
    path: Path
    mesh: Path | None = None  # the mesh video that guided it
    prompt: str | None = None
    fit_to: Path | None = None  # a video whose size, rate and length it is brought to

    def open(self, fps: float | None = None) -> Video:
        """`fps` is the rate of a folder of frames."""
        video = read_video(self.path, fps)
        if self.fit_to is None:
            return video
        target = read_video(self.fit_to)
        return video.resampled(target.size, target.fps, len(target))


Clips = dict[str, Clip]
"""One row of the table: its videos, by the names that pair them with other rows'."""


def find_sets(sources: Sequence[Path]) -> dict[str, Clips]:
    """A set for each folder of videos, and `coarse` and `guided` for what `generate` wrote."""
    if not sources:
        raise InputError("Give at least one folder of videos.")
    sources = list(dict.fromkeys(map(_existing, sources)))
    single_runs = [source for source in sources if _is_run(source)]
    found = [(single_runs[0], *item) for item in _run_sets(single_runs).items()]
    for source in sources:
        if source in single_runs:
            continue
        if is_mid_run(source):
            raise InputError(f"{source} holds a run that has not finished; run its command again.")
        runs = [path for path in _entries(source) if _is_run(path)] if source.is_dir() else []
        found += [(source, *item) for item in _run_sets(runs).items()]
        if not runs:
            found.append((source.parent, _name(source), find_clips(source)))

    uses = Counter(name for _, name, _ in found)
    sets = {f"{at.name}/{name}" if uses[name] > 1 else name: clips for at, name, clips in found}
    if len(sets) < len(found):
        raise InputError(f"Several folders are named {uses.most_common(1)[0][0]}; rename one.")
    return sets


def find_clips(source: Path) -> Clips:
    """A folder's video files and folders of frames; or the one video that `source` itself is.

    Beside NAME.mp4 may lie its mesh video, NAME.mesh.mp4, and its prompt, NAME.txt.
    """
    source = _existing(source)
    inside = [path for path in _entries(source) if _is_video(path)] if source.is_dir() else []
    if not inside and not _is_video(source):
        raise InputError(f"{source} holds no videos.")
    return _by_name((_name(path), _with_companions(path)) for path in inside or [source])


def _with_companions(path: Path) -> Clip:
    mesh, prompt = (path.with_name(_name(path) + suffix) for suffix in (MESH_SUFFIX, ".txt"))
    text = prompt.read_text(encoding="utf-8-sig", errors="replace") if prompt.is_file() else None
    return Clip(path, mesh if mesh.is_file() else None, text)


def pair(sets: dict[str, Clips], reference: Clips) -> Clips:
    """The reference under the sets' names, once every video is known to match its own."""
    names = {name for clips in sets.values() for name in clips}
    from_generate = any(
        _is_run(clip.path.parent) for clips in sets.values() for clip in clips.values()
    )
    if from_generate and len(names) == len(reference) == 1:  # Its video has no name of its own.
        reference = dict(zip(names, reference.values(), strict=True))
    for clips in sets.values():
        if extra := [str(clip.path) for name, clip in clips.items() if name not in reference]:
            raise InputError(f"The reference has no video to pair with {listed(extra)}.")
    if lacking := [str(clip.path) for name, clip in reference.items() if name not in names]:
        raise InputError(f"There is no video to pair with {listed(lacking)}.")
    return reference


def shared_cases(sets: dict[str, Clips]) -> tuple[dict[str, Clips], dict[str, list[str]]]:
    """The sets with only the names that all have, and each other name with the sets that lack it.

    Sets that have no name in common stay whole.
    """
    names = sorted({name for clips in sets.values() for name in clips})
    lacking = {name: [key for key, clips in sets.items() if name not in clips] for name in names}
    left_out = {name: which for name, which in lacking.items() if which}
    if len(left_out) == len(names):
        return sets, {}
    shared = [name for name in names if name not in left_out]
    return {key: {name: clips[name] for name in shared} for key, clips in sets.items()}, left_out


def check_alike(video: Video, other: Video) -> None:
    if (video.size, len(video)) != (other.size, len(other)):
        ours, theirs = (f"{len(v)} frames of {v.size[0]}x{v.size[1]}" for v in (video, other))
        raise InputError(
            f"{video.name} has {ours}, but {other.name} has {theirs}; they must be equal."
        )


def _existing(path: Path) -> Path:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    return path.resolve() if path.name in ("", "..") else path.absolute()


def _entries(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))


def _name(path: Path) -> str:
    return path.name if path.is_dir() else path.stem


def _is_video(path: Path) -> bool:
    if not path.is_dir():
        return path.suffix.lower() in VIDEO_SUFFIXES and not path.name.endswith(MESH_SUFFIX)
    return sum(entry.suffix.lower() in IMAGE_SUFFIXES for entry in _entries(path)) > 1


def _is_run(path: Path) -> bool:
    made = any((path / name).is_file() for name in ("mesh.mp4", "report.json"))
    return made and (path / "guided.mp4").is_file() and not is_mid_run(path)


def _run_sets(runs: list[Path]) -> dict[str, Clips]:
    coarse, guided = [], []
    for run in runs:
        job, mesh = _job(run), run / "mesh.mp4"
        prompt, given = job.get("prompt"), job.get("coarse_video")
        guided.append(
            (run.name, Clip(run / "guided.mp4", mesh if mesh.is_file() else None, prompt))
        )
        if given and Path(given).exists():
            coarse.append((run.name, Clip(Path(given), prompt=prompt, fit_to=run / "guided.mp4")))
        elif not given and "motion" not in job and (run / "coarse.mp4").is_file():
            coarse.append((run.name, Clip(run / "coarse.mp4", prompt=prompt)))
    sets = {"coarse": _by_name(coarse), "guided": _by_name(guided)}
    return {name: clips for name, clips in sets.items() if clips}


def _job(run: Path) -> dict[str, str]:
    """The text settings with which `generate` made this folder."""
    path = run / "report.json"
    try:
        job = json.loads(path.read_bytes()).get("job", {}) if path.exists() else {}
        return {key: value for key, value in job.items() if isinstance(value, str)}
    except (ValueError, AttributeError, RecursionError):
        raise InputError(f"{path} is not a report of `generate`; remove it.") from None


def _by_name(clips: Iterable[tuple[str, Clip]]) -> Clips:
    named: Clips = {}
    for name, clip in clips:
        if named.setdefault(name, clip) is not clip:
            raise InputError(f"{named[name].path} and {clip.path} are both {name}; rename one.")
    return named


def listed(names: list[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")
