"""Drive the stock WanVACEPipeline with a repaired depth video. It needs no adapter.

python examples/depth_with_vace.py coarse.mp4 "a person dances" --camera orbit_left
"""

import torch
import typer
from diffusers import WanVACEPipeline
from PIL import Image

from remove_diffusers import build_conditions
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
    size = (width, height)
    source = read_video(video).resampled(size, fps=16)[:81]
    source = source[: (len(source) - 1) // 4 * 4 + 1]
    depth = build_conditions(source, camera).depth_video().numpy()

    pipe = WanVACEPipeline.from_pretrained(
        "Wan-AI/Wan2.1-VACE-1.3B-diffusers", dtype={"default": torch.bfloat16, "vae": torch.float32}
    )
    if torch.cuda.is_available():
        pipe.enable_model_cpu_offload()
    # VACE keeps the frames whose mask is black, and draws those whose mask is white.
    frames = pipe(
        prompt=prompt,
        video=[Image.fromarray(frame) for frame in (source[0], *depth[1:])],
        mask=[Image.new("L", size, 0)] + [Image.new("L", size, 255)] * (len(source) - 1),
        width=width,
        height=height,
        num_frames=len(source),
        num_inference_steps=steps,
    ).frames[0]
    write_video(f"{out}/guided.mp4", frames, source.fps, generated=True)


if __name__ == "__main__":
    typer.run(main)
