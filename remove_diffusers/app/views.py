"""The page's text and HTML. Templates escape all that they are given."""

import json
from typing import Any

from jinja2 import Environment

from remove_diffusers.app.studio import Studio
from remove_diffusers.body.skeleton import BODY_JOINTS, JOINT_NAMES, PARENTS
from remove_diffusers.conditions import RecoveredClip
from remove_diffusers.demo import miniature
from remove_diffusers.scene import resolve_camera
from remove_diffusers.video import Video

_template = Environment(autoescape=True).from_string

_HEADER = _template("""
<h1>ReMoVe</h1>
<p>Recover the motion in a video, repair it in 3D, and draw the video again along it.</p>
<p class="notice">{{ notice }}</p>
""")
_STATUS = _template("""
<div class="status {{ kind }}" role="{{ 'alert' if kind == 'error' else 'status' }}">
<span>{{ text }}</span>
{% if share %}<progress value="{{ share }}"></progress>{% endif %}
</div>
""")
_REPAIRS = _template("""
<h2>What was repaired</h2>
{% if motion.people > 1 %}
<p>Found {{ motion.people }} people, and followed person {{ motion.subject }}.</p>
{% endif %}
{% for note in notes %}<p>{{ note }}</p>{% endfor %}
{% if motion.repairs %}
<p>The joints moved by {{ motion.mean_change_mm | round | int }} mm on average.</p>
<div class="scroll" tabindex="0"><table>
<tr><th>Fault</th><th>Part</th><th>Seconds</th></tr>
{% for repair in motion.repairs %}
<tr><td>{{ repair.fault }}</td><td>{{ repair.part }}</td>
<td>{{ "%.2f to %.2f" | format(repair.start, repair.end) }}</td></tr>
{% endfor %}
</table></div>
{% else %}<p>Found nothing to repair.</p>{% endif %}
""")
NO_REPAIRS_YET = "<h2>What was repaired</h2><p>Each fault is listed here, with its time.</p>"
VIEWER = """
<h2>The motion</h2>
<canvas tabindex="0" role="img" aria-label="The motion in 3D; arrow keys turn it"></canvas>
<div class="transport"><button>Pause</button><input type="range" aria-label="Frame" value="0"></div>
"""


def header(studio: Studio) -> str:
    """The title, and which model draws the videos."""
    if studio.is_miniature:
        notice = (
            "No large model is loaded. The motion, the mesh and the depth are made for real. "
            "Generated videos come from a miniature model that ignores the prompt, knows only "
            f"drawn figures and makes {miniature.FRAMES / miniature.FPS:g} s at "
            f"{_size(miniature.SIZE)}."
        )
    else:
        backbone = studio.pipe.backbone
        frames = studio.settings.get("num_frames", backbone.num_frames)
        notice = (
            f"The model draws up to the first {frames / backbone.fps:.0f} s, "
            f"guided by the {' and the '.join(studio.slots)}."
        )
    return _HEADER.render(notice=notice)


def status(text: str, kind: str = "idle", share: float = 0.0) -> str:
    """`kind` is idle, busy or error. A busy status has a bar once a `share` is done."""
    return _STATUS.render(text=text, kind=kind, share=share)


def upload(video: Video) -> str:
    what = "An image" if len(video) == 1 else f"A video of {video.duration:.1f} s"
    return status(f"{what} at {_size(video.size)}, ready to run.")


def repairs(report: dict[str, Any]) -> str:
    return _REPAIRS.render(report)


def skeleton(clip: RecoveredClip) -> str:
    """The JSON that static/viewer.js draws. Joints are in millimetres."""
    motion = clip.motion
    return json.dumps(
        {
            "fps": motion.fps,
            "names": JOINT_NAMES[:BODY_JOINTS],
            "parents": PARENTS[:BODY_JOINTS],
            "joints": motion.joints[:, :BODY_JOINTS].mul(1000).round().int().tolist(),
            "present": motion.present.tolist(),
            "gaze": resolve_camera(None, motion).world_to_camera[0, 2, :3].tolist(),
            "repairs": clip.report["motion"]["repairs"],
        },
        separators=(",", ":"),
    )


def _size(size: tuple[int, int]) -> str:
    return f"{size[0]}\N{MULTIPLICATION SIGN}{size[1]}"
