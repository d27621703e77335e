"""The app as a process, and a person in front of it. benchmarks/web_app.py uses both."""

import os
import re
import subprocess
import sys
import zipfile
from contextlib import contextmanager

from playwright.sync_api import expect

VIDEOS = ("coarse", "mesh", "depth", "guided")
PATIENCE = 300_000  # milliseconds
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
_RECORD_STATUS = """
window.statuses = [];
new MutationObserver(() => {
  const text = document.querySelector(".status")?.textContent.trim();
  if (text !== statuses.at(-1)) statuses.push(text);
}).observe(document, { subtree: true, childList: true, characterData: true });
"""


@contextmanager
def running_app(*arguments, **environment):
    """Gives the address of `remove-diffusers app`."""
    command = [sys.executable, "-m", "remove_diffusers", "app", *map(str, arguments)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | environment
    ) as process:
        try:
            yield re.search(r"http://\S+", process.stdout.readline())[0]
        finally:
            process.terminate()


class Visitor:
    def __init__(self, browser, url, width=1400):
        self.page = browser.new_page(viewport={"width": width, "height": 900})
        self.page.set_default_timeout(PATIENCE)
        self.page.add_init_script(_RECORD_STATUS)
        self.requests, self.script_errors = [], []
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.on("pageerror", lambda error: self.script_errors.append(error))
        self.page.goto(url)
        self.status = self.page.locator(".status")

    def upload(self, path):
        """Gives what the app says of the file."""
        self.status.wait_for()
        before = self.status.inner_text()
        if (clear := self.page.locator("#source").get_by_label("Clear")).count():
            clear.click()
        self.page.locator("#source input[type=file]").set_input_files(path)
        expect(self.status).not_to_have_text(before, timeout=PATIENCE)
        return self.status.inner_text()

    def press(self, button):
        self.page.evaluate("statuses.splice(0, statuses.length - 1)")
        self.page.get_by_role("button", name=button, exact=True).click()

    def choose_camera(self, name):
        self.page.get_by_label("Camera", exact=True).click()
        self.page.get_by_role("option", name=name).click()

    def finish(self):
        """Wait for the job's end, and give every status shown since the last press."""
        self.page.wait_for_function("statuses.length > 1 && !document.querySelector('.busy')")
        return self.page.evaluate("statuses.slice(1)")

    def watch(self, name):
        """Wait until a video plays, and give its width, height and seconds."""
        video = f"document.querySelector('#{name} video')"
        self.page.wait_for_function(f"{video}?.currentTime > 0 && !{video}.paused")
        return self.page.evaluate(f"[{video}.videoWidth, {video}.videoHeight, {video}.duration]")

    def download(self, folder):
        with self.page.expect_download() as download:
            self.page.get_by_text("Download everything").click()
        with zipfile.ZipFile(download.value.path()) as archive:
            archive.extractall(folder)
        return folder
