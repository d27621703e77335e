"""All five steps.

python examples/image_to_video.py Wan-AI/Wan2.2-TI2V-5B-Diffusers person.jpg "a person dances"
"""

import torch
import typer

from remove_diffusers import ReMoVePipeline
from remove_diffusers.video import write_video


def main(model: str, image: str, prompt: str, out: str = "outputs/image_to_video") -> None:
    dtype = {"default": torch.bfloat16, "vae": torch.float32}  # CogVideoX: torch.bfloat16 for all
    pipe = ReMoVePipeline.from_pretrained(model, dtype=dtype)
    pipe.fit_to_device()

    result = pipe(image=image, prompt=prompt, generator=torch.Generator().manual_seed(0))
    write_video(f"{out}/coarse.mp4", result.coarse_frames[0], result.fps, generated=True)
    write_video(f"{out}/guided.mp4", result.frames[0], result.fps, generated=True)
    result.conditions[0].save(out)


if __name__ == "__main__":
    typer.run(main)
