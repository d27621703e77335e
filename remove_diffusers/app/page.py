"""The page: its parts, and what each button does."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import gradio as gr

from remove_diffusers.app import limits, views
from remove_diffusers.app.relay import Update, Updates
from remove_diffusers.app.studio import Order, Studio, Take
from remove_diffusers.camera.paths import PATH_NAMES
from remove_diffusers.errors import InputError

STATIC = Path(__file__).parent / "static"
VIDEOS = ("coarse", "mesh", "depth", "guided")
_OWN_CAMERA = "the video's own"
_CAMERAS = [_OWN_CAMERA, *((name.replace("_", " "), name) for name in PATH_NAMES)]

Changes = dict[Any, Any]  # new values, by Gradio component


class Page:
    """`blocks` is ready to launch. Uploads and results must both lie in `root`."""

    def __init__(self, studio: Studio, root: Path) -> None:
        self.studio, self.root = studio, root
        with gr.Blocks(title="ReMoVe", analytics_enabled=False, fill_width=True) as self.blocks:
            gr.HTML(views.header(studio), elem_id="header")
            with gr.Row():
                with gr.Column(scale=1, min_width=300):
                    self._add_controls()
                with gr.Column(scale=3, min_width=300):
                    self._add_results()
            self._connect()
        self.blocks.queue(max_size=limits.WAITING_JOBS, api_open=False)

    def _add_controls(self) -> None:
        # Plain files: Gradio's own image and video inputs would convert some and refuse others.
        self.source = gr.File(label="An image or a video", height=150, elem_id="source")
        self.prompt = gr.Textbox(
            label="Prompt",
            placeholder="What happens in the video",
            lines=2,
            max_length=limits.PROMPT_CHARACTERS,
        )
        self.camera = gr.Dropdown(_CAMERAS, value=_OWN_CAMERA, label="Camera", filterable=False)
        with gr.Accordion("Portrait, person and seed", open=False):
            self.portrait = gr.File(
                label="The face to draw",
                height=150,
                visible="mesh" in self.studio.slots,
                elem_id="portrait",
            )
            self.subject = gr.Number(
                0, label="Person", info="0 is the largest, 1 the next.", precision=0, minimum=0
            )
            self.seed = gr.Number(0, label="Seed", precision=0, minimum=0, maximum=2**32)
        with gr.Row():
            self.run = gr.Button("Run", variant="primary", min_width=100)
            self.cancel = gr.Button("Cancel", min_width=100)
        self.redraw = gr.Button("Redraw from this camera", size="md", interactive=False)
        self.example = gr.Button("Try the built-in clip", size="md")

    def _add_results(self) -> None:
        self.status = gr.HTML(views.status("Give an image and a prompt, or a video."))
        with gr.Row(elem_id="videos"):
            self.videos = {
                name: gr.Video(
                    label=f"{name.capitalize()} video",
                    interactive=False,
                    autoplay=True,
                    loop=True,
                    buttons=["download"],
                    elem_id=name,
                )
                for name in VIDEOS
            }
        with gr.Row(elem_id="motion"):
            self.viewer = gr.HTML(
                "",
                html_template=views.VIEWER,
                js_on_load=(STATIC / "viewer.js").read_text(encoding="utf-8"),
                elem_id="viewer",
            )
            self.repairs = gr.HTML(views.NO_REPAIRS_YET, elem_id="repairs")
        self.download = gr.DownloadButton("Download everything", interactive=False)
        self.take = gr.State(time_to_live=limits.KEPT_HOURS * 3600)

    def _connect(self) -> None:
        results = [self.status, *self.videos.values(), self.viewer, self.repairs]
        job = {
            "outputs": [*results, self.download, self.redraw, self.take],
            "concurrency_id": "studio",
            "concurrency_limit": 1,
            "show_progress_on": self.status,  # the visitor's place in the queue
            "api_visibility": "private",
        }
        quick = {
            "outputs": self.status,
            "queue": False,
            "show_progress": "hidden",
            "api_visibility": "private",
        }
        options = [self.camera, self.prompt, self.portrait, self.subject, self.seed]
        jobs = [
            self.run.click(self._run_upload, [self.source, *options], **job),
            self.example.click(self._run_example, options, **job),
            self.redraw.click(self._redraw, [self.take, self.camera], **job),
        ]
        self.cancel.click(None, cancels=jobs)
        for started in jobs:  # said by Cancel itself, it could be overtaken by a last update
            started.then(self._settle, self.status, **quick)
        self.source.upload(self._inspect, self.source, **quick)

    def _settle(self, status: str) -> Any:
        """A job that is over, and whose status is still busy, was cancelled."""
        return views.status("Cancelled.") if 'class="status busy"' in status else gr.skip()

    def _inspect(self, source: str | None) -> str:
        try:
            return views.upload(limits.open_upload(source))
        except InputError as error:
            return self._refusal(str(error))

    def _run_upload(self, source: str | None, *options: Any) -> Iterator[Changes]:
        try:
            path = Path(limits.open_upload(source).name)
        except InputError as error:
            yield {self.status: self._refusal(str(error))}
        else:
            yield from self._shown(self._all_steps(path, *options))

    def _run_example(self, *options: Any) -> Iterator[Changes]:
        yield from self._shown(self._all_steps(None, *options))

    def _redraw(self, take: Take | None, camera: str) -> Iterator[Changes]:
        if take is None:
            yield {self.status: self._refusal("This run has expired; run it again.")}
        else:
            yield from self._shown(self._last_steps(take, camera))

    def _all_steps(
        self,
        source: Path | None,
        camera: str,
        prompt: str | None,
        portrait: str | None,
        subject: int | None,
        seed: int | None,
    ) -> Updates:
        face = Path(portrait) if portrait else None
        order, take = Order(prompt or "", face, subject or 0, seed or 0), None
        with closing(self.studio.recover(source, order, self.root)) as updates:
            for update in updates:
                take = update.get("take", take)
                yield update
        if take:
            yield from self._last_steps(take, camera)

    def _last_steps(self, take: Take, camera: str) -> Updates:
        return self.studio.draw(take, camera if camera in PATH_NAMES else None, self.root)

    def _shown(self, updates: Updates) -> Iterator[Changes]:
        """A job's updates as changes to the page, under a status line."""
        start, task, share, error = time.monotonic(), "Starting", 0.0, None
        try:
            with closing(updates):
                for update in updates:
                    error = update.get("error", error)
                    if "progress" in update:
                        task, done, total = update["progress"]
                        share = done / max(total, 1)
                    text = f"{task} ({time.monotonic() - start:.0f} s)"
                    yield self._changes(update) | {self.status: views.status(text, "busy", share)}
        except Exception:
            yield {self.status: self._refusal("The server could not finish this job.")}
            raise
        finished = views.status(f"Done in {time.monotonic() - start:.1f} s.")
        yield {self.status: self._refusal(error) if error else finished}

    def _changes(self, update: Update) -> Changes:
        if "started" in update:
            update = dict.fromkeys([*VIDEOS, "download", "take"]) | update
        changes = {self.videos[name]: update[name] for name in VIDEOS if name in update}
        if "download" in update:
            archive = update["download"]
            changes[self.download] = gr.update(value=archive, interactive=bool(archive))
        if "take" in update:
            take = changes[self.take] = update["take"]
            changes[self.redraw] = gr.update(interactive=bool(take))
            changes[self.viewer] = views.skeleton(take.clip) if take else ""
            changes[self.repairs] = (
                views.repairs(take.clip.report) if take else views.NO_REPAIRS_YET
            )
        return changes

    def _refusal(self, message: str) -> str:
        """The message, with the visitor's own file names and none of the server's folders."""
        folders = re.escape(f"{self.root}{os.sep}") + r"\w+" + re.escape(os.sep)
        return views.status(re.sub(folders, "", message), "error")
