"""Redraw a video with VACE along its repaired depth. It needs no adapter, and suits small cards.

python examples/depth_with_vace.py coarse.mp4 "a person dances" --camera orbit_left
"""

import typer

from remove_diffusers.pipeline import load_pipeline
from remove_diffusers.video import read_video, write_video


def main(
    video: str,
    prompt: str,
    camera: str | None = None,
    width: int = 832,
    height: int = 480,
    steps: int = 50,
    out: str = "outputs/depth_with_vace",
) -> None:
    pipe, source = load_pipeline("Wan-AI/Wan2.1-VACE-1.3B-diffusers"), read_video(video)
    result = pipe(
        prompt=prompt,
        coarse_video=source,
        camera=camera,
        slots=["depth"],  # Without this, VACE follows a pose skeleton.
        width=width,
        height=height,
        num_inference_steps=steps,
        output_type="video",
    )
    write_video(f"{out}/guided.mp4", result.frames[0], result.fps, generated=True, sound=source)


if __name__ == "__main__":
    typer.run(main)
