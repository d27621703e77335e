"""The page's words, and a visit as the JSON that static/results.js shows."""

import os
import re
import time
from pathlib import Path
from textwrap import shorten
from typing import Any
from urllib.parse import quote

from remove_diffusers.app.studio import Studio
from remove_diffusers.app.visits import Job, Visit, Visits
from remove_diffusers.body.skeleton import BODY_JOINTS, JOINT_NAMES, PARENTS
from remove_diffusers.demo import miniature
from remove_diffusers.motion import Motion
from remove_diffusers.video import Video

Json = dict[str, Any]

WELCOME = "Give a clip and press Fix the clip, or try the built-in one."
_VERBS = {"fix": "Fix", "redraw": "Redraw", "people": "Find the people in"}
_PANELS = {
    "fix": {"before": "Before", "after": "After"},
    "redraw": {"coarse": "Before", "guided": "Redrawn", "mesh": "Mesh", "depth": "Depth"},
}
_TOO_BROKEN, _UNSURE = "Too broken to mend without a model", "Unsure, and left alone"


def model_notice(studio: Studio) -> str:
    """What Redraw's model can do."""
    if studio.is_miniature:
        return (
            "No large model is loaded. The motion, the mesh and the depth are real, but the "
            "redrawn video comes from a miniature that knows only drawn figures, ignores the "
            f"prompt and makes {miniature.FRAMES / miniature.FPS:g} s at {_size(miniature.SIZE)}."
        )
    backbone = studio.pipe.backbone
    seconds = studio.settings.get("num_frames", backbone.num_frames) / backbone.fps
    guides = " and the ".join(studio.slots)
    return f"The model draws up to the first {seconds:.0f} s, guided by the {guides}."


def upload(video: Video, studio: Studio) -> str:
    if not video.is_picture:
        return f"A video of {video.duration:.1f} s at {_size(video.size)}. Press Fix the clip."
    advice = "Write a prompt and press Redraw."
    if studio.is_miniature:
        advice = "The miniature can move a drawn figure but not a photo. For people, give a video."
    return f"An image at {_size(video.size)}. {advice}"


def state(visits: Visits, visit: Visit) -> Json:
    """All that the page shows, but for the results' details. It is asked for often."""
    with visits.lock:
        people = visit.people.get(visit.source) if visit.source else None
        return {
            "status": _status(visits, visit),
            "people": people
            and {"picture": _url(people.picture), "places": people.places, "absent": people.absent},
            "person": visit.person,
            "results": [
                {
                    "number": job.number,
                    "title": _title(job),
                    "parts": [name for name in job.made if name != "progress"],
                    "running": job in visit.jobs,
                }
                for job in visit.results
                if all(x.exists() for x in job.made.values() if isinstance(x, Path))
            ],
        }


def result(job: Job) -> Json:
    made = job.made
    return {
        "panels": [
            {"name": name, "label": label, "url": name in made and _url(made[name])}
            for name, label in _PANELS[job.kind].items()
        ],
        "download": "download" in made
        and {
            "url": _url(made["download"]),
            "name": made["download"].name,
            "label": _download_label(job),
        },
        "motion": "motion" in made and _skeleton(made["motion"]),
        "faults": "faults" in made and _faults(made["faults"], job),
    }


def _status(visits: Visits, visit: Visit) -> Json:
    text, kind = visit.message
    # Messages name the visitor's own files, and none of the server's folders.
    text = re.sub(re.escape(f"{visits.root}{os.sep}") + r"\w+" + re.escape(os.sep), "", text)
    if not visit.jobs:
        return {"text": text or WELCOME, "kind": kind}
    job, *later = visit.jobs
    task, done, total = job.made.get("progress", ("Starting", 0, 1))
    if job.started is not None:
        task = "Stopping" if job.cancelled else task
        now = f"{task} ({time.monotonic() - job.started:.0f} s)."
    elif ahead := visits.queue.index(job):
        others = "another visitor's job" if ahead == 1 else f"{ahead} jobs of other visitors"
        now = f"Waiting for {others} to finish."
    else:
        now = "Starting."
    return {
        "text": now,
        "kind": "busy",
        "share": done / max(total, 1),
        "waiting": [_title(each) for each in later],
        "error": text if kind == "error" else "",
    }


def _title(job: Job) -> str:
    """A job by its inputs."""
    order = job.order
    parts = [f"{_VERBS[job.kind]} {order.source.name}"]
    parts += [f"person {order.person}"] if order.person is not None else []
    if job.kind == "redraw":
        parts += [f"face from {order.portrait.name}"] if order.portrait else []
        parts += [order.camera.replace("_", " ")] if order.camera else []
        parts += [f"seed {order.seed}"]
        parts += [f'"{shorten(order.prompt, 60, placeholder="...")}"'] if order.prompt else []
    return ", ".join(parts)


def _download_label(job: Job) -> str:
    if job.kind == "fix":
        return "Download the fixed clip"
    return "Download everything" if "mesh" in job.made else "Download the motion"


def _faults(report: Json, job: Job) -> Json:
    def row(item: Json, verdict: str = "") -> Json:
        sentence = item["sentence"]
        whose = f"Person {item['person']}: " if report["people"] > 1 else ""
        said = whose + sentence if whose else sentence[0].upper() + sentence[1:]
        fields = {name: item[name] for name in ("start", "end", "part", "person")}
        return fields | {"sentence": f"{said}.", "verdict": verdict}

    rows = [row(x, "" if x.get("mended", True) else _TOO_BROKEN) for x in report["repairs"]]
    rows += [row(item, _UNSURE) for item in report["unsure"]]
    notes = [] if report["repairs"] else ["Found nothing to repair."]
    if report["people"] > 1 and job.order.person is None:
        notes += [f"Found {report['people']} people. Choose a person shows their numbers."]
    return {
        "rows": sorted(rows, key=lambda row: row["start"]),
        "notes": notes + report.get("notes", []),
        "subject": report.get("subject"),
    }


def _skeleton(motion: Motion) -> Json:
    """Joints are in millimetres."""
    return {
        "fps": motion.fps,
        "names": JOINT_NAMES[:BODY_JOINTS],
        "parents": PARENTS[:BODY_JOINTS],
        "joints": motion.joints[:, :BODY_JOINTS].mul(1000).round().int().tolist(),
        "present": motion.present.tolist(),
        "gaze": motion.camera.world_to_camera[0, 2, :3].tolist() if motion.camera else [0, 0, -1],
    }


def _url(path: Path) -> str:
    return f"gradio_api/file={quote(path.as_posix())}"


def _size(size: tuple[int, int]) -> str:
    return f"{size[0]}\N{MULTIPLICATION SIGN}{size[1]}"
