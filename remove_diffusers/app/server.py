"""Serving the page, from a private folder in which nothing stays long."""

import os
import shutil
import signal
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import gradio as gr

from remove_diffusers.app import limits
from remove_diffusers.app.page import STATIC, Page
from remove_diffusers.app.studio import Studio
from remove_diffusers.app.visits import Visits

_SWEEP_SECONDS = 60


def serve(studio: Studio, port: int | None = None, host: str = "127.0.0.1") -> None:
    """Serve until interrupted, then remove every visitor's files. Call it on the main thread."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="remove-diffusers-app-") as folder:
        root = Path(folder).resolve()
        os.environ["GRADIO_TEMP_DIR"] = str(root)  # Gradio's own is open to the machine's users
        page = Page(Visits(studio, root))
        _, url, _ = page.blocks.launch(
            server_name=host,
            server_port=port,
            share=False,
            quiet=True,
            prevent_thread_lock=True,
            max_file_size=f"{limits.UPLOAD_MB}mb",
            state_session_capacity=limits.REMEMBERED_VISITORS,
            enable_monitoring=False,
            run_history=False,
            ssr_mode=False,
            footer_links=[],
            theme=gr.themes.Default(
                primary_hue="blue", font=[gr.themes.Font("system-ui"), "sans-serif"]
            ),
            css_paths=STATIC / "page.css",
            head=page.head,
            app_kwargs={"routes": page.routes},
        )
        with suppress(KeyboardInterrupt):
            print(f"Serving on {url} (Ctrl-C stops it).", flush=True)
            while True:
                time.sleep(_SWEEP_SECONDS)
                remove_old(root, limits.KEPT_HOURS * 3600)
        page.blocks.close(verbose=False)
        page.visits.close()


def remove_old(root: Path, seconds: float) -> None:
    """Remove each entry of `root` in which nothing has been written for `seconds`."""
    for entry in root.iterdir():
        with suppress(FileNotFoundError):  # a running job moves files about
            written = max(path.stat().st_mtime for path in [entry, *entry.rglob("*")])
            if time.time() - written > seconds:
                (shutil.rmtree if entry.is_dir() else Path.unlink)(entry)
