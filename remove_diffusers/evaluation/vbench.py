"""The official VBench packages, each run by the Python of its own environment."""

import json
import math
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from remove_diffusers.errors import InputError
from remove_diffusers.evaluation.metrics import Score
from remove_diffusers.evaluation.sets import Clip, Clips
from remove_diffusers.video import Video, write_video

# Our names for each package's dimensions, and its own.
DIMENSIONS = {
    "vbench": {
        name: name
        for name in (
            "subject_consistency",
            "motion_smoothness",
            "dynamic_degree",
            "imaging_quality",
            "background_consistency",
            "aesthetic_quality",
        )
    },
    "vbench2": {"human_anatomy": "Human_Anatomy"},
}
# Their commands drop the exit status or refuse custom videos, so their classes are called. One
# dimension's failure does not stop the others. This code imports nothing of ours.
_DRIVER = """
import importlib, pathlib, sys, torch
package, videos, out, *dimensions = sys.argv[1:]
bench = getattr(importlib.import_module(package), package.replace("vb", "VB"))
for name in dimensions:
    try:
        bench(torch.device("cuda"), "", out).evaluate(
            videos_path=videos, name=name, dimension_list=[name], mode="custom_input"
        )
    except Exception as error:
        pathlib.Path(out, name + ".error").write_text(ascii(error))
"""


@dataclass(frozen=True)
class VBench:
    package: str  # a key of DIMENSIONS
    python: str
    folder: Path | None = None  # to run in; VBench-2.0 finds its configs from its checkout

    def check(self) -> None:
        if self.folder and not self.folder.is_dir():
            raise InputError(f"{self.folder} is not a folder.")
        if failure := self._run(f"import {self.package}"):
            raise InputError(f"{self.python} cannot import {self.package}: {failure}")

    def score(
        self, clips: Clips, opened: dict[Clip, Video]
    ) -> dict[str, tuple[Score, dict[str, float]]]:
        """Each dimension's overall score, and its value for each video."""
        dimensions = DIMENSIONS[self.package]
        with TemporaryDirectory() as videos, TemporaryDirectory() as out:
            # It reads a flat folder of .mp4 files, and takes their names for prompts.
            names = {f"{number:06}.mp4": name for number, name in enumerate(clips)}
            for file, clip in zip(names, clips.values(), strict=True):
                if clip.path.suffix.lower() == ".mp4" and not clip.fit_to:
                    shutil.copyfile(clip.path, Path(videos, file))  # Windows refuses links.
                else:
                    video = opened[clip]
                    write_video(Path(videos, file), video, video.fps, precise=True)
            failure = self._run(_DRIVER, self.package, videos, out, *dimensions.values())
            return {
                key: _read_result(Path(out), dimension, names, failure)
                for key, dimension in dimensions.items()
            }

    def _run(self, code: str, *arguments: str) -> str | None:
        """Run the code, and give the last line of its errors if it fails."""
        if (python := shutil.which(self.python)) is None:
            raise InputError(f"{self.python} is not a program; give an environment's bin/python.")
        done = subprocess.run(
            [Path(python).absolute(), "-c", code, *arguments],
            cwd=self.folder,
            capture_output=True,
            text=True,
            errors="replace",
        )
        last = done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"
        return last if done.returncode else None


def _read_result(
    out: Path, dimension: str, names: dict[str, str], failure: str | None
) -> tuple[Score, dict[str, float]]:
    results, error = out / f"{dimension}_eval_results.json", out / f"{dimension}.error"
    if error.exists() or not results.exists():
        cause = error.read_text() if error.exists() else failure or "it wrote no result"
        return Score(reason=f"VBench failed: {cause[:300]}"), {}
    overall, records = json.loads(results.read_bytes())[dimension]
    # Only this dimension's videos are scored out of 100, while its overall score is out of 1.
    scale = 100 if dimension == "imaging_quality" else 1
    values = {names[Path(r["video_path"]).name]: r["video_results"] / scale for r in records}
    if len(values) < len(names) or not all(map(math.isfinite, [overall, *values.values()])):
        return Score(reason="VBench could not score every video"), {}
    return Score(float(overall)), values
