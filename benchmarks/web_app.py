"""Time a video's conditions, and a change of camera, through the app and through Python.

    python benchmarks/web_app.py [VIDEO] [--runs 2]

The app's time runs from a click in headless Chromium until the mesh video is on the page. Python's
is that of `ConditionBuilder.recover` and `write_conditions`. Each is the best of `--runs` after a
run that loads the models. Without VIDEO, the app's built-in clip is used.
"""

import argparse
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import sync_playwright

from remove_diffusers.conditions import ConditionBuilder, write_conditions
from remove_diffusers.demo.run import broken_clip
from remove_diffusers.video import write_video

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "app"))
from visitor import CHROMIUM_FLAGS, Visitor, running_app

Seconds = Iterator[tuple[float, float]]  # for each run: the conditions, and the change of camera


def through_python(video: Path, runs: int, folder: Path) -> Seconds:
    builder = ConditionBuilder()
    for _ in range(runs):
        start = time.perf_counter()
        clip = builder.recover(video)
        write_conditions(clip, folder)
        middle = time.perf_counter()
        write_conditions(clip, folder, "orbit_left")
        yield middle - start, time.perf_counter() - middle


def through_the_app(video: Path, runs: int) -> Seconds:
    with running_app() as url, sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS
        )
        for _ in range(runs):
            visitor = Visitor(browser, url)
            visitor.upload(video)
            first = until_the_mesh(visitor, "Run")
            visitor.choose_camera("orbit left")
            yield first, until_the_mesh(visitor, "Redraw from this camera")
            visitor.page.close()


def until_the_mesh(visitor: Visitor, button: str) -> float:
    source = "document.querySelector('#mesh video')?.src"
    old = visitor.page.evaluate(source) or ""
    start = time.perf_counter()
    visitor.press(button)
    visitor.page.wait_for_function(f"old => ({source} || old) != old", arg=old, polling=50)
    seconds = time.perf_counter() - start
    visitor.finish()
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", nargs="?", type=Path)
    parser.add_argument("--runs", type=int, default=2)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        video = options.video or write_video(Path(scratch, "a.mp4"), broken_clip().frames, 30)
        for name, seconds in {
            "Python": through_python(video, options.runs + 1, Path(scratch)),
            "app": through_the_app(video, options.runs + 1),
        }.items():
            _, *warm = seconds
            conditions, camera = map(min, zip(*warm, strict=True))
            print(f"{name}: conditions {conditions:.1f} s, camera {camera:.1f} s", flush=True)


if __name__ == "__main__":
    main()
