"""Animate the person in a picture with a motion file. No coarse pass is needed.

python examples/given_motion.py Wan-AI/Wan2.1-VACE-1.3B-diffusers person.jpg "dancing" dance.bvh
"""

import torch
import typer

from remove_diffusers import ReMoVePipeline
from remove_diffusers.video import write_video


def main(
    model: str, image: str, prompt: str, motion: str, out: str = "outputs/given_motion"
) -> None:
    dtype = {"default": torch.bfloat16, "vae": torch.float32}
    pipe = ReMoVePipeline.from_pretrained(model, dtype=dtype)
    pipe.fit_to_device()

    result = pipe(image=image, prompt=prompt, motion=motion)
    write_video(f"{out}/guided.mp4", result.frames[0], result.fps, generated=True)


if __name__ == "__main__":
    typer.run(main)
