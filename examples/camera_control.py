"""One motion from two cameras, with one coarse pass.

python examples/camera_control.py Wan-AI/Wan2.2-TI2V-5B-Diffusers person.jpg "a person dances"
"""

import torch
import typer

from remove_diffusers import ReMoVePipeline
from remove_diffusers.video import write_video


def main(model: str, image: str, prompt: str, out: str = "outputs/camera_control") -> None:
    dtype = {"default": torch.bfloat16, "vae": torch.float32}
    pipe = ReMoVePipeline.from_pretrained(model, dtype=dtype)
    pipe.fit_to_device()

    left = pipe(image=image, prompt=prompt, camera="orbit_left")
    write_video(f"{out}/orbit_left.mp4", left.frames[0], left.fps, generated=True)

    # The recovered clip can be drawn from any other camera without tracking it again.
    right = pipe(coarse_video=left.clips[0], prompt=prompt, camera="orbit_right:20")
    write_video(f"{out}/orbit_right.mp4", right.frames[0], right.fps, generated=True)


if __name__ == "__main__":
    typer.run(main)
