"""The page: its form, what each button does, and the addresses that its results come from."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import gradio as gr
from fastapi import APIRouter, Header, HTTPException

from remove_diffusers.app import limits, views
from remove_diffusers.app.studio import EXAMPLE, Order
from remove_diffusers.app.visits import Kind, Visits
from remove_diffusers.camera.paths import PATH_NAMES
from remove_diffusers.errors import InputError

STATIC = Path(__file__).parent / "static"
_OWN_CAMERA = "the video's own"
_CAMERAS = [_OWN_CAMERA, *((name.replace("_", " "), name) for name in PATH_NAMES)]
_HEADER = "<h1>ReMoVe</h1><p>Fix limbs that jump, vanish or stretch, and feet that slide.</p>"
# Puts the browser's key, from static/key.js, in place of an event's first input.
_WITH_KEY = "(_, ...fields) => [visitorKey(), ...fields]"
_KEY_LENGTH = 32

Key = Annotated[str, Header(alias="X-Visitor", min_length=_KEY_LENGTH, max_length=_KEY_LENGTH)]


class Page:
    """`blocks` is ready to launch with `routes`. Uploads must lie in `visits.root`."""

    def __init__(self, visits: Visits) -> None:
        self.visits = visits
        with gr.Blocks(title="ReMoVe", analytics_enabled=False, fill_width=True) as self.blocks:
            gr.HTML(_HEADER, elem_id="header")
            with gr.Row():
                with gr.Column(scale=1, min_width=300):
                    self._add_form()
                with gr.Column(scale=4, min_width=300):
                    script = "\n".join(map(_static, ["figure.js", "player.js", "results.js"]))
                    gr.HTML(_static("results.html"), js_on_load=script, elem_id="results")
            self._connect()
        self.head = f"<script>{_static('key.js')}</script>"
        self.routes = self._router().routes

    def _add_form(self) -> None:
        studio = self.visits.studio
        self.key = gr.Textbox(visible=False)
        # Plain files: Gradio's own image and video inputs would convert some and refuse others.
        self.source = gr.File(label="A video, or an image", height=150, elem_id="source")
        self.buttons: dict[Kind, gr.Button] = {"fix": gr.Button("Fix the clip", variant="primary")}
        with gr.Row():
            self.buttons["people"] = gr.Button("Choose a person", size="md", min_width=130)
            self.example = gr.Button("Try the built-in clip", size="md", min_width=150)
        gr.HTML("<div id='people'></div>")
        gr.HTML(f"<h2>Draw it again</h2><p>{views.model_notice(studio)}</p>", elem_id="notice")
        prompt = gr.Textbox(
            label="Prompt", placeholder="What happens", max_length=limits.PROMPT_CHARACTERS
        )
        camera = gr.Dropdown(_CAMERAS, value=_OWN_CAMERA, label="Camera", filterable=False)
        with gr.Accordion("Portrait and seed", open=False):
            portrait = gr.File(
                label="The face to draw",
                height=150,
                visible="mesh" in studio.slots,
                elem_id="portrait",
            )
            seed = gr.Number(0, label="Seed", precision=0, minimum=0, maximum=2**32)
        self.buttons["redraw"] = gr.Button("Redraw")
        self.fields = [self.source, portrait, prompt, camera, seed]

    def _connect(self) -> None:
        def on(triggers: list[Any], action: Callable[..., Any], **options: Any) -> None:
            quick = {"queue": False, "show_progress": "hidden", "api_visibility": "private"}
            gr.on(triggers, action, [self.key, *self.fields], js=_WITH_KEY, **quick, **options)

        on([self.blocks.load], self._restore, outputs=self.fields)
        on([each.change for each in self.fields], self._remember, trigger_mode="always_last")
        on([self.example.click], self._try_example, outputs=self.source)
        for kind, button in self.buttons.items():
            on([button.click], partial(self._submit, kind))

    def _restore(self, key: str, *blank: Any) -> list[Any]:
        source, portrait, *others = self.visits.of(key).form or blank
        kept = [file if file and Path(file).exists() else None for file in (source, portrait)]
        return kept + others

    def _remember(self, key: str, source: str | None, *others: Any) -> None:
        visit = self.visits.of(key)
        visit.form, path = [source, *others], Path(source) if source else None
        if path == visit.source or (path is None and visit.source == self.visits.root / EXAMPLE):
            return
        visit.source, visit.person, visit.message = path, None, ("", "idle")
        try:
            if source:
                visit.message = views.upload(limits.open_upload(source), self.visits.studio), "idle"
        except InputError as error:
            visit.message = str(error), "error"

    def _try_example(self, key: str, _: str | None, *others: Any) -> None:
        visit = self.visits.of(key)
        visit.source, visit.person = self.visits.root / EXAMPLE, None
        self._submit("fix", key, None, *others)

    def _submit(self, kind: Kind, key: str, *form: Any) -> None:
        self._remember(key, *form)
        visit, (source, portrait, prompt, camera, seed) = self.visits.of(key), form
        try:
            if visit.source is None:
                raise InputError("Give a video or an image first, or try the built-in clip.")
            if source:
                limits.open_upload(source)
            face, move = Path(portrait) if portrait else None, camera in PATH_NAMES and camera
            person = None if kind == "people" else visit.person
            order = Order(visit.source, prompt or "", face, person, seed or 0, move or None)
            self.visits.submit(visit, kind, order)
        except InputError as error:
            visit.message = str(error), "error"

    def _router(self) -> APIRouter:
        router, visits = APIRouter(prefix="/visit"), self.visits

        @router.get("/state")
        def state(key: Key) -> views.Json:
            return views.state(visits, visits.of(key))

        @router.get("/results/{number}")
        def result(key: Key, number: int) -> views.Json:
            for job in list(visits.of(key).results):
                if job.number == number:
                    return views.result(job)
            raise HTTPException(404)

        @router.post("/cancel")
        def cancel(key: Key) -> None:
            visits.cancel(visits.of(key))

        @router.post("/person")
        def choose(key: Key, number: int | None = None) -> None:
            visits.of(key).person = number

        return router


def _static(name: str) -> str:
    return (STATIC / name).read_text(encoding="utf-8")
