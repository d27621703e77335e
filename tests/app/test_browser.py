"""`remove-diffusers app`, used through a real Chromium. The tests share a server and two pages."""

import json
import re
import shutil
import stat
from pathlib import Path
from urllib.parse import urljoin, urlsplit

import av
import numpy as np
import pytest
import torch
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from visitor import CHROMIUM_FLAGS, Visitor, running_app

from remove_diffusers import Motion
from remove_diffusers.app import limits
from remove_diffusers.demo import miniature
from remove_diffusers.synthetic import builtin_motion, draw_clip, front_camera
from remove_diffusers.video import read_video, write_video

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")

FRAMES, FPS = 5, 10
DESKTOP, PHONE = {"width": 1400, "height": 900}, {"width": 360, "height": 740}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Its temporary folder. Depth waits while `server / "hold"` exists."""
    return tmp_path_factory.mktemp("server")


@pytest.fixture(scope="module")
def url(server):
    program = [Path(__file__).with_name("held_depth.py")]
    with (
        (server / "log").open("w") as log,
        running_app(program, log, TMPDIR=str(server), HOLD_DEPTH=str(server / "hold")) as address,
    ):
        yield address
    assert not list(server.glob("remove-diffusers-app-*")), "visitors' files outlived the app"


@pytest.fixture(scope="module")
def arrive(url):
    visitors = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=CHROMIUM_FLAGS)

        def arrive(size):
            visitors.append(Visitor(browser, url, **size))
            return visitors[-1]

        yield arrive
    assert not [error for visitor in visitors for error in visitor.script_errors]
    asked = {each for visitor in visitors for each in visitor.requests if each.startswith("http")}
    assert {urlsplit(each).netloc for each in asked} == {urlsplit(url).netloc}
    assert urlsplit(url).hostname == "127.0.0.1"


@pytest.fixture(scope="module")
def phone(arrive):
    return arrive(PHONE)


@pytest.fixture(scope="module")
def desktop(arrive):
    return arrive(DESKTOP)


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    """One person; a large one on the right beside a small one; and nobody."""
    folder, motion = tmp_path_factory.mktemp("clips"), builtin_motion(FRAMES, FPS)
    large, small = (
        draw_clip(motion, front_camera(motion, (side, side)), seed).frames
        for side, seed in ((256, 1), (192, 2))
    )
    two = torch.cat([torch.nn.functional.pad(small, (0, 0, 0, 0, 64, 0), value=128), large], dim=2)
    return {
        "one": write_video(folder / "мой клип 1.mp4", large, FPS),
        "two": write_video(folder / "two.mp4", two, FPS),
        "empty": write_video(folder / "empty.mp4", 0 * large, FPS),
    }


@pytest.fixture(scope="module")
def redrawn(desktop, clips):
    """The visitor, with at least one whole result."""
    desktop.upload(clips["one"])
    assert desktop.run("Redraw").startswith("Done")
    desktop.press("Pause")
    return desktop


@pytest.fixture
def held_depth(server):
    """Gives the function that lets depth go on."""
    (server / "hold").touch()
    yield (server / "hold").unlink
    (server / "hold").unlink(missing_ok=True)


def show(visitor, title):
    """Go back to the first result with this title."""
    if visitor.page.locator("#history").is_visible():
        option = visitor.page.locator("#history option", has_text=title).first
        visitor.page.locator("#history").select_option(option.get_attribute("value"))
    expect(visitor.title).to_contain_text(title)


def test_large_panels_play_pause_and_seek_together_with_the_3d_view(redrawn, clips):
    page, canvas = redrawn.page, redrawn.page.locator("#viewer canvas")
    show(redrawn, clips["one"].name)
    redrawn.press("Play")
    page.wait_for_function("[...document.querySelectorAll('video')].every(v => v.played.length)")
    redrawn.press("Pause")
    page.wait_for_function("[...document.querySelectorAll('video')].every(v => v.paused)")
    page.get_by_label("Time", exact=True).fill("0.35")
    expect(canvas).to_have_attribute("data-frame", "3")
    assert redrawn.videos("currentTime") == pytest.approx([0.35] * 4, abs=0.002)

    from_the_front = canvas.evaluate("canvas => canvas.toDataURL()")
    canvas.drag_to(canvas, source_position={"x": 50, "y": 99}, target_position={"x": 200, "y": 99})
    turned = "before => document.querySelector('#viewer canvas').toDataURL() != before"
    page.wait_for_function(turned, arg=from_the_front, timeout=20_000)

    for size, least in [(PHONE, 280), (DESKTOP, 450)]:
        page.set_viewport_size(size)
        assert min(redrawn.videos("clientWidth")[:2]) > least
        assert page.locator("#seek").bounding_box()["width"] > least / 3
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]


def test_inputs_and_results_come_back_after_a_reload_and_a_lost_network(redrawn, clips):
    page = redrawn.page
    redrawn.upload(clips["one"])
    with page.expect_response(lambda response: "a wave" in (response.request.post_data or "")):
        page.get_by_label("Prompt").fill("a wave")
    page.reload()
    expect(page.locator("#source .filename")).to_contain_text("мой")
    expect(page.get_by_label("Prompt")).to_have_value("a wave")
    show(redrawn, clips["one"].name)
    redrawn.press("Pause")
    before = redrawn.videos("src")
    assert len(before) == 4

    page.context.set_offline(True)
    redrawn.wait_for("No connection")
    page.context.set_offline(False)
    redrawn.finish()
    assert redrawn.videos("src") == before
    expect(page.get_by_label("Prompt")).to_have_value("a wave")


def test_a_failed_run_leaves_the_last_results(redrawn, clips):
    before = redrawn.videos("src")
    redrawn.upload(clips["empty"])
    for button in ("Fix the clip", "Redraw"):
        assert redrawn.run(button).startswith("Found nobody to follow in empty.mp4")
        assert redrawn.videos("src") == before


def test_a_person_is_picked_on_a_frame_and_redraw_applies_every_change(redrawn, clips, tmp_path):
    page = redrawn.page
    redrawn.upload(clips["two"])
    redrawn.run("Choose a person")
    large, small = (page.get_by_label(f"Person {n}").bounding_box() for n in (0, 1))
    frame = page.locator("#people img").bounding_box()
    assert frame["x"] < small["x"] < frame["x"] + frame["width"] * 0.4 < large["x"]

    def redraw(title):
        assert redrawn.run("Redraw").startswith("Done")
        expect(redrawn.title).to_contain_text(title)
        motion = Motion.load(redrawn.download(tmp_path) / "motion.npz")
        across = motion.camera.project(motion.joints)[0, 0, 0]
        return across, json.loads((tmp_path / "report.json").read_bytes())

    assert redraw("Redraw two.mp4, seed")[0] > 192
    page.get_by_label("Person 1").click()
    expect(page.get_by_label("Person 1")).to_have_attribute("aria-pressed", "true")
    redrawn.choose_camera("orbit left")
    across, report = redraw("Redraw two.mp4, person 1, orbit left")
    assert across < 192 and report["camera"] == "orbit_left"
    redrawn.choose_camera("the video's own")


def test_redraw_applies_a_new_portrait(redrawn, clips, shared_data, tmp_path):
    portrait = min((shared_data / "portraits").glob("*.jpg"))
    redrawn.upload(clips["one"])
    redrawn.page.get_by_text("Portrait and seed").click()
    skins = []
    for _ in range(2):
        assert redrawn.run("Redraw").startswith("Done")
        report = json.loads((redrawn.download(tmp_path) / "report.json").read_bytes())
        skins.append(report["face"]["skin"])
        redrawn.upload(portrait, "#portrait")
    expect(redrawn.title).to_contain_text(f"face from {portrait.name}")
    assert skins[0] != skins[1] and report["face"]["drawn"]
    redrawn.page.locator("#portrait").get_by_label("Clear").click()


def test_waiting_jobs_are_named_in_view_and_cancel_says_stopping_and_keeps_the_motion(
    redrawn, phone, clips, held_depth, tmp_path
):
    earlier = redrawn.title.inner_text()
    redrawn.upload(shutil.copy(clips["one"], tmp_path / "held.mp4"))
    redrawn.start("Redraw")
    redrawn.wait_for("Estimating depth")
    redrawn.start("Fix the clip")
    expect(redrawn.page.locator("#waiting")).to_have_text("Next: Fix held.mp4.")

    phone.upload(clips["empty"])
    phone.start("Redraw")
    assert phone.wait_for("Waiting") == "Waiting for 2 jobs of other visitors to finish."
    for top in (0, 9999):
        phone.page.evaluate(f"scrollTo(0, {top})")
        expect(phone.status).to_be_in_viewport(ratio=1)

    redrawn.press("Cancel")
    redrawn.wait_for("Stopping (")
    phone.wait_for("Waiting for another visitor's job")
    assert redrawn.status.inner_text().startswith("Stopping")
    held_depth()
    assert redrawn.finish() == "Cancelled. What was finished is kept."
    assert phone.finish().startswith("Found nobody")
    assert "held.mp4" not in phone.page.locator("#results").text_content()

    assert redrawn.page.locator("#download").inner_text() == "Download the motion"
    assert len(Motion.load(redrawn.download(tmp_path) / "motion.npz")) == FRAMES
    show(redrawn, earlier)
    expect(redrawn.page.locator("#download")).to_have_text("Download everything")


def test_the_miniature_says_what_it_can_do_and_then_what_to_try(phone, tmp_path):
    Image.linear_gradient("L").save(tmp_path / "photo.jpg")
    phone.upload(tmp_path / "photo.jpg")
    assert "a drawn figure but not a photo" in phone.wait_for("An image at 256")
    said = phone.run("Redraw")
    assert "try the built-in clip" in said and "--model" in said and "coarse" not in said


def test_a_figure_that_faces_us_gets_a_mesh_that_faces_us(phone, tmp_path):
    figure = miniature.draw_example(builtin_motion(1, FPS), seed=1).frames[0]
    Image.fromarray(figure.numpy()).save(tmp_path / "figure.png")
    phone.upload(tmp_path / "figure.png")
    assert phone.run("Redraw").startswith("Done")
    motion = Motion.load(phone.download(tmp_path) / "motion.npz")
    forward = motion.camera.world_to_camera[:, :3, :3] @ motion.posed[0][:, 0, :, 2:]
    assert forward[:, 2].max() < -0.5
    phone.page.locator("#play").click()


def test_the_copy_that_is_shown_is_even_and_h264(desktop, url, clips, server, tmp_path):
    frames = read_video(clips["one"])[:2].tensor().numpy()
    wide = np.pad(frames.repeat(2, 1).repeat(2, 2), [(0, 0), (91, 91), (384, 384), (0, 0)], "edge")
    desktop.upload(write_video(tmp_path / "wide.mov", wide, FPS))
    desktop.wait_for("1280\N{MULTIPLICATION SIGN}694")
    logged = (server / "log").read_text()
    assert desktop.run("Fix the clip").startswith("Done")
    for address in desktop.videos("src"):
        (tmp_path / "shown.mp4").write_bytes(desktop.page.request.get(address).body())
        with av.open(tmp_path / "shown.mp4") as shown:
            codec = shown.streams.video[0].codec_context
            assert (codec.name, codec.width % 2, codec.height % 2) == ("h264", 0, 0)
    assert (server / "log").read_text() == logged

    # Files have unguessable addresses, in a folder that is neither listed nor open to others.
    (root,) = server.glob("remove-diffusers-app-*")
    assert stat.S_IMODE(root.stat().st_mode) == 0o700
    assert desktop.page.request.get(urljoin(url, f"gradio_api/file={root}")).status == 403


def test_a_fix_shows_before_and_after_with_sentences_on_a_timeline(desktop, tmp_path):
    page = desktop.page
    assert desktop.run("Try the built-in clip").startswith("Done")
    expect(desktop.title).to_have_text("Fix built-in clip.mp4")
    before, after = (page.locator(f"#{name} video").bounding_box() for name in ("before", "after"))
    assert before["y"] == after["y"] and before["x"] + before["width"] <= after["x"]

    sentences = page.locator("#sentences .mended")
    assert sentences.count() == page.locator("#marks .mended").count() > 0
    said = re.fullmatch(r"The \w[\w ]+, ([\d.]+) to ([\d.]+) s\.\s*", sentences.last.inner_text())
    sentences.last.click()
    time, other = desktop.videos("currentTime")
    assert float(said[1]) - 0.05 <= time == other <= float(said[2]) + 0.05
    mark, line = page.locator("#marks .mended").last.bounding_box(), page.locator("#marks")
    share = (mark["x"] - line.bounding_box()["x"]) / line.bounding_box()["width"]
    assert share * 76 / 24 == pytest.approx(float(said[1]), abs=0.06)
    assert len(read_video(desktop.download(tmp_path))) == 76


def test_bad_files_get_a_message_that_names_the_cause(phone, tmp_path):
    (tmp_path / "notes.mp4").write_text("not a video")
    phone.upload(tmp_path / "notes.mp4")
    assert phone.wait_for("notes.mp4").startswith("notes.mp4 is damaged, cut short or not a video")
    long = np.zeros((limits.VIDEO_SECONDS + 1, 64, 64, 3), np.uint8)
    phone.upload(write_video(tmp_path / "long.mp4", long, 1))
    assert "over the app's limit" in phone.run("Fix the clip")
    phone.page.locator("#source").get_by_label("Clear").click()
    assert phone.run("Fix the clip").startswith("Give a video or an image first")
