"""One report for a scene, from those of its shots and their people."""

from typing import Any

from remove_diffusers.faults import later
from remove_diffusers.scene.scene import Shot

_SPANS = ("repairs", "unsure")


def scene_report(shots: list[Shot], reports: list[dict[str, Any]]) -> dict[str, Any]:
    """The first shot's entries, with everyone's repairs in the video's time, and then each shot's.

    Each of `reports` has its people's own under "people", None where nothing was recovered.
    """
    recovered = [
        (shot, person, report)
        for shot, of_shot in zip(shots, reports, strict=True)
        for person, report in zip(shot.people, of_shot["people"], strict=True)
        if report is not None
    ]
    motion = dict(recovered[0][2]) if recovered else {}
    for key in (key for key in _SPANS if key in motion):
        spans = [
            later(
                span | {"person": person.number}, shot.start / person.motion.fps, key == "repairs"
            )
            for shot, person, report in recovered
            for span in report.get(key, ())
        ]
        motion[key] = sorted(spans, key=lambda span: span["start"])

    entries = [{k: v for k, v in report.items() if k != "people"} for report in reports]
    listed = [
        {
            "start_frame": shot.start,
            "people": sorted(each.number for each in shot.people if each.motion.present.any()),
            "clothed": shot.people[0].outlines is not None,
            "picture": shot.picture and list(shot.picture),
        }
        | (entry if len(shots) > 1 else {})
        for shot, entry in zip(shots, entries, strict=True)
    ]
    return {"motion": motion, "notes": [], **entries[0], "shots": listed}
