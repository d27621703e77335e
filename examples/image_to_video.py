"""All five steps.

python examples/image_to_video.py remove-wan person.jpg "a person dances"
"""

import torch
import typer
from diffusers import DiffusionPipeline

from remove_diffusers.video import write_video


def main(model: str, image: str, prompt: str, out: str = "outputs/image_to_video") -> None:
    dtype = {"default": torch.bfloat16, "vae": torch.float32}  # CogVideoX: torch.bfloat16 for all
    pipe = DiffusionPipeline.from_pretrained(model, dtype=dtype, trust_remote_code=True)
    pipe.fit_to_device()

    result = pipe(image=image, prompt=prompt, generator=torch.Generator().manual_seed(0))
    write_video(f"{out}/coarse.mp4", result.coarse_frames[0], result.fps, generated=True)
    write_video(f"{out}/guided.mp4", result.frames[0], result.fps, generated=True)
    result.conditions[0].save(out)


if __name__ == "__main__":
    typer.run(main)
