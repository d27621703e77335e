"""`remove-diffusers app`, used through a real Chromium."""

import json
import shutil
import stat
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from visitor import CHROMIUM_FLAGS, VIDEOS, Visitor, running_app

from remove_diffusers import Motion
from remove_diffusers.app import limits
from remove_diffusers.demo import miniature
from remove_diffusers.synthetic import builtin_motion, draw_clip, front_camera
from remove_diffusers.video import read_video, write_video

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")

SIZE, FPS = (320, 256), 16


@pytest.fixture(scope="module")
def server_temp(tmp_path_factory):
    return tmp_path_factory.mktemp("server")


@pytest.fixture(scope="module")
def url(tiny_depth_model, server_temp):
    with running_app("--depth-model", tiny_depth_model, TMPDIR=str(server_temp)) as address:
        yield address
    assert not list(server_temp.glob("remove-diffusers-app-*")), "visitors' files outlived the app"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=CHROMIUM_FLAGS)


@pytest.fixture
def arrive(browser, url):
    yield lambda **options: Visitor(browser, url, **options)
    for context in browser.contexts:
        context.close()


def film(path, frames, seed=1):
    motion = builtin_motion(frames, FPS)
    return write_video(path, draw_clip(motion, front_camera(motion, SIZE), seed).frames, FPS)


def said(statuses, words):
    return any(words in status for status in statuses)


def test_a_visit_from_upload_to_a_new_camera(arrive, url, tmp_path):
    visitor = arrive()
    page = visitor.page
    assert "A video of 1.5 s" in visitor.upload(film(tmp_path / "мой клип 1.mp4", 24))
    assert "miniature" in page.locator("#header").inner_text()
    visitor.press("Run")
    page.locator(".status progress").wait_for()
    statuses = visitor.finish()
    assert said(statuses, "Tracking people") and statuses[-1].startswith("Done")
    expected = [[*SIZE, 1.5]] * 3 + [[*miniature.SIZE, miniature.FRAMES / miniature.FPS]]
    assert np.allclose([visitor.watch(name) for name in VIDEOS], expected, atol=0.01)

    first = visitor.download(tmp_path / "first")
    names = "depth.mp4 guided.mp4 mesh.mp4 motion.bvh motion.npz preview.mp4 report.json"
    assert sorted(path.name for path in first.iterdir()) == names.split()
    repairs = json.loads((first / "report.json").read_bytes())["motion"]["repairs"]
    faults = page.locator("#repairs td:first-child").all_inner_texts()
    assert faults == [repair["fault"] for repair in repairs]

    visitor.press("Pause")
    page.get_by_role("button", name="Play", exact=True).wait_for()
    canvas, picture = page.locator("#viewer canvas"), "canvas => canvas.toDataURL()"
    from_the_front = canvas.evaluate(picture)
    canvas.drag_to(canvas, source_position={"x": 50, "y": 99}, target_position={"x": 200, "y": 99})
    page.wait_for_function(
        "before => document.querySelector('#viewer canvas').toDataURL() != before",
        arg=from_the_front,
        timeout=20_000,
    )

    old_mesh = page.locator("#mesh video").get_attribute("src")
    visitor.choose_camera("orbit left")
    visitor.press("Redraw from this camera")
    statuses = visitor.finish()
    assert statuses[-1].startswith("Done") and not said(statuses, "Tracking people")
    assert visitor.watch("mesh") and page.locator("#mesh video").get_attribute("src") != old_mesh
    second = visitor.download(tmp_path / "second")
    before, after = (json.loads((run / "report.json").read_bytes()) for run in (first, second))
    assert (before["camera"], after["camera"]) == ("source", "orbit_left")
    assert before["seconds"]["tracking"] == after["seconds"]["tracking"]
    before, after = (read_video(run / "mesh.mp4").tensor().float() for run in (first, second))
    change = (before - after).abs().mean((1, 2, 3))
    assert change[-1] > 5 * change[0]

    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert canvas.bounding_box()["width"] > 250
    hosts = {urlsplit(each).netloc for each in visitor.requests if each.startswith("http")}
    assert hosts == {urlsplit(url).netloc} and urlsplit(url).hostname == "127.0.0.1"
    assert not visitor.script_errors


def test_bad_files_get_a_message_that_names_the_cause(arrive, tmp_path):
    visitor = arrive(width=390)
    visitor.press("Run")
    assert "Give an image or a video first" in visitor.finish()[-1]

    (tmp_path / "notes.mp4").write_text("not a video")
    message = visitor.upload(tmp_path / "notes.mp4")
    assert message.startswith("notes.mp4 is damaged, cut short or not a video")

    empty = np.zeros((limits.VIDEO_SECONDS + 1, 64, 64, 3), np.uint8)
    assert "over the app's limit" in visitor.upload(write_video(tmp_path / "long.mp4", empty, 1))

    visitor.upload(write_video(tmp_path / "empty.mp4", empty[:4], FPS))
    visitor.press("Run")
    assert visitor.finish()[-1].startswith("Found nobody to follow in empty.mp4")


def test_cancel_stops_the_work(arrive, server_temp, tmp_path):
    visitor = arrive()
    clip = read_video(film(tmp_path / "short.mp4", 4)).resampled(length=30 * FPS)
    visitor.upload(write_video(tmp_path / "long.mp4", clip, FPS))
    motions = set(server_temp.rglob("motion.bvh"))
    visitor.press("Run")
    visitor.page.get_by_text("Tracking people").wait_for()
    visitor.press("Cancel")
    assert visitor.finish()[-1] == "Cancelled."

    # Jobs take turns, so the cancelled one is over when the next has ended.
    visitor.upload(write_video(tmp_path / "empty.mp4", np.zeros((4, 64, 64, 3), np.uint8), FPS))
    visitor.press("Run")
    assert "Found nobody" in visitor.finish()[-1]
    assert set(server_temp.rglob("motion.bvh")) == motions


def test_the_built_in_clip_has_faults_to_repair(arrive):
    visitor = arrive()
    visitor.press("Try the built-in clip")
    assert visitor.page.locator("#repairs td").first.inner_text()


def test_three_visitors_at_once_each_get_their_own_results(arrive, url, server_temp, tmp_path):
    visitors = {frames: arrive() for frames in (8, 10, 12)}
    for frames, visitor in visitors.items():
        visitor.upload(film(tmp_path / str(frames) / "clip.mp4", frames, seed=frames))
    for visitor in visitors.values():
        visitor.press("Run")
    for visitor in visitors.values():
        assert visitor.finish()[-1].startswith("Done")
    for frames, visitor in visitors.items():
        assert visitor.watch("mesh")[2] == pytest.approx(frames / FPS, abs=0.01)
        assert len(Motion.load(visitor.download(tmp_path / str(frames)) / "motion.npz")) == frames

    # The files have unguessable addresses, in a folder that is neither listed nor open to others.
    (root,) = server_temp.glob("remove-diffusers-app-*")
    assert stat.S_IMODE(root.stat().st_mode) == 0o700
    assert visitor.page.request.get(f"{url}gradio_api/file={root}").status == 403
