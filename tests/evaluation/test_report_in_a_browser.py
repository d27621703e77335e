import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from remove_diffusers.evaluation import evaluate
from remove_diffusers.video import write_video

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")

LONG_NAME = "wan22_ti2v_5b_" + "mesh_and_depth_" * 8


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    for name, frames, step in (("short", 4, 1), (LONG_NAME, 12, 9)):
        greys = np.tile(step * np.arange(frames, dtype=np.uint8)[:, None, None], (32, 32))
        write_video(folder / name / "clip.mp4", greys, 8)
    evaluate([folder / "short", folder / LONG_NAME], folder / "out")
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=flags)
        page = browser.new_page(viewport={"width": 390, "height": 800})
        page.goto((folder / "out" / "report.html").as_uri())
        yield page


def test_a_long_name_leaves_the_figures_in_view_and_the_best_is_marked(page):
    row = page.locator("tr", has_text="Temporal flickering (TF) ↑").first
    assert [cell.get_attribute("class") for cell in row.locator("td").all()] == ["best", None]
    box = row.locator("td").last.bounding_box()
    assert box["x"] + box["width"] <= 390
    assert page.locator("td", has_text="n/a").count() == 0


@pytest.mark.parametrize("started", [0, 1])
def test_both_videos_of_a_pair_play_to_their_ends(page, started):
    page.reload()
    every = "[...document.querySelectorAll('video')].every"
    page.locator("video").nth(started).evaluate(
        "video => new Promise(ready => video.readyState ? ready() : video.onloadeddata = ready)"
    )
    page.locator("video").nth(started).evaluate("video => video.play()")
    page.wait_for_function(f"() => {every}(video => video.ended)")
    times = page.locator("video").evaluate_all("videos => videos.map(video => video.currentTime)")
    assert times == pytest.approx([0.5, 1.5], abs=0.05)
