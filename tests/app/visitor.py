"""The app as a process, and a person in front of it. benchmarks/web_app.py uses both."""

import os
import re
import subprocess
import sys
import zipfile
from contextlib import contextmanager

from playwright.sync_api import expect

PATIENCE = 300_000  # milliseconds
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
expect.set_options(timeout=60_000)


@contextmanager
def running_app(program=("-m", "remove_diffusers"), log=None, **environment):
    """Gives the address of `remove-diffusers app`."""
    command = [sys.executable, *map(str, program), "app"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=log, text=True, env=os.environ | environment
    ) as process:
        try:
            yield re.search(r"http://\S+", process.stdout.readline())[0]
        finally:
            process.terminate()


class Visitor:
    def __init__(self, browser, url, width=1400, height=900):
        size = {"width": width, "height": height}
        self.page = browser.new_page(viewport=size, reduced_motion="reduce")
        self.page.set_default_timeout(PATIENCE)
        self.requests, self.script_errors = [], []
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.on("pageerror", lambda error: self.script_errors.append(error))
        self.page.goto(url)
        self.status, self.title = self.page.locator("#now"), self.page.locator("#title")
        self.wait_for("Give a clip")

    def wait_for(self, words):
        """Wait until the status has these words, and give all of it."""
        expect(self.status).to_contain_text(words)
        return self.status.inner_text()

    def upload(self, path, field="#source"):
        if (clear := self.page.locator(field).get_by_label("Clear")).count():
            clear.click()
        self.page.locator(f"{field} input[type=file]").set_input_files(path)
        self.page.locator(f"{field} .filename").wait_for()

    def press(self, button):
        self.page.get_by_role("button", name=button, exact=True).click()

    def start(self, button):
        """Press one of the form's buttons, and wait until the server has taken it in."""
        with self.page.expect_response(lambda response: "/run/predict" in response.url):
            self.press(button)

    def finish(self):
        """Wait until the page shows the end of all this visitor's jobs, and give the status."""
        while True:
            with self.page.expect_request("**/visit/state") as asked:
                pass
            status = asked.value.response().json()["status"]
            if status["kind"] != "busy":
                return self.wait_for(status["text"])

    def run(self, button):
        self.start(button)
        return self.finish()

    def choose_camera(self, name):
        self.page.get_by_label("Camera", exact=True).click()
        self.page.get_by_role("option", name=name).click()

    def videos(self, field):
        """One property of each video on the page, once all have loaded."""
        every = "[...document.querySelectorAll('video')]"
        ready = f"{every}.length && {every}.every(v => v.readyState > 1 && !v.seeking)"
        self.page.wait_for_function(ready, polling=100)
        return self.page.evaluate(f"{every}.map(video => video.{field})")

    def download(self, folder):
        """Gives the file, or the folder into which a zip was unpacked."""
        with self.page.expect_download() as download:
            self.page.locator("#download").click()
        download.value.save_as(path := folder / download.value.suggested_filename)
        if path.suffix != ".zip":
            return path
        with zipfile.ZipFile(path) as archive:
            archive.extractall(folder)
        return folder
