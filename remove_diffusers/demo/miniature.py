"""A Wan model and adapter of 1.8 million weights, trained on clips that the project draws."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from remove_diffusers.demo.staging import still_camera
from remove_diffusers.motion import Motion
from remove_diffusers.synthetic import DrawnClip, draw_clip

if TYPE_CHECKING:
    from remove_diffusers.pipeline import ReMoVePipeline

FOLDER = Path(__file__).parents[1] / "assets" / "miniature"
SIZE, FRAMES, FPS = (128, 128), 9, 5.0
# Clips are drawn larger, so that shrinking them smooths edges and undoes MP4's halved colour.
DRAWN_SIZE = (256, 256)
PROMPT = "a person moves in a room"  # the only caption that it saw
SETTINGS: dict[str, Any] = {
    "width": SIZE[0],
    "height": SIZE[1],
    "num_frames": FRAMES,
    "fps": FPS,
    "num_inference_steps": 4,
    "guidance_scale": 1.0,
    "max_sequence_length": 8,
}


def load_miniature(folder: Path = FOLDER) -> "ReMoVePipeline":
    """The pipeline with its adapter, on the CPU. Call it with `PROMPT` and `SETTINGS`."""
    from remove_diffusers.pipeline import ReMoVePipeline

    pipe = ReMoVePipeline.from_pretrained(folder)
    pipe.load_control_adapter(folder / "adapter")
    pipe.set_progress_bar_config(disable=True)
    return pipe


def draw_example(motion: Motion, seed: int) -> DrawnClip:
    """A clip like those it was trained on; `seed` picks the view, the room and the clothes."""
    return draw_clip(motion, still_camera(motion, DRAWN_SIZE, seed), seed, plain=True)
