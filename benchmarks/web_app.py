"""Time the app's two jobs on a video, beside the Python calls that they make.

    python benchmarks/web_app.py VIDEO [--runs 2] [--jobs fix redraw]

The app's wall time runs from a click in headless Chromium until the page says that the job is done.
Its CPU time is the server's. Each is the best of `--runs`, after a run that loads the models.
"""

import argparse
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import psutil
from playwright.sync_api import sync_playwright

from remove_diffusers import fix_video
from remove_diffusers.conditions import write_conditions
from remove_diffusers.demo import miniature
from remove_diffusers.tracking import LandmarkModels
from remove_diffusers.video import write_video

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "app"))
from visitor import CHROMIUM_FLAGS, Visitor, running_app

BUTTONS = {"fix": "Fix the clip", "redraw": "Redraw"}


def timed(process: psutil.Process, work: Callable[..., object], *arguments: object) -> list[float]:
    """Wall and CPU seconds."""
    wall, cpu = time.perf_counter(), sum(process.cpu_times()[:2])
    work(*arguments)
    return [time.perf_counter() - wall, sum(process.cpu_times()[:2]) - cpu]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("--runs", type=int, default=2)
    parser.add_argument("--jobs", nargs="+", choices=BUTTONS, default=list(BUTTONS))
    options = parser.parse_args()
    pipe, models = miniature.load_miniature(), LandmarkModels()

    def fix(folder: Path) -> None:
        fix_video(options.video, folder / "fixed.mp4", models=models)

    def redraw(folder: Path) -> None:
        clip = pipe.condition_builder().recover(options.video)
        write_conditions(clip, folder / "conditions")
        clip = clip.resampled(miniature.FPS, miniature.FRAMES)
        out = pipe(coarse_video=clip, prompt=miniature.PROMPT, **miniature.SETTINGS)
        write_video(folder / "guided.mp4", out.frames[0], out.fps)

    with running_app() as url, sync_playwright() as playwright:
        (server,) = (p for p in psutil.Process().children() if p.cmdline()[-1] == "app")
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS
        )
        for job in options.jobs:
            python, app = [], []
            for _ in range(options.runs + 1):
                with tempfile.TemporaryDirectory() as folder:
                    call = {"fix": fix, "redraw": redraw}[job]
                    python.append(timed(psutil.Process(), call, Path(folder)))
                visitor = Visitor(browser, url)  # a new one, so that no step is used again
                visitor.upload(options.video)
                app.append(timed(server, visitor.run, BUTTONS[job]))
                assert visitor.status.inner_text().startswith("Done")
                visitor.page.close()
            for index, clock in enumerate(("wall", "CPU")):
                a, b = (min(run[index] for run in runs[1:]) for runs in (python, app))
                print(f"{job}, {clock}: Python {a:.1f} s, app {b:.1f} s, {b / a:.2f} times")


if __name__ == "__main__":
    main()
