"""Add a trained adapter to a stock pipeline that is already loaded.

python examples/existing_install.py path/to/adapter person.jpg "a person dances"
"""

import torch
import typer
from diffusers import WanImageToVideoPipeline

from remove_diffusers import ReMoVePipeline
from remove_diffusers.video import write_video


def main(adapter: str, image: str, prompt: str, out: str = "outputs/existing_install") -> None:
    stock = WanImageToVideoPipeline.from_pretrained(
        "Wan-AI/Wan2.2-TI2V-5B-Diffusers", dtype={"default": torch.bfloat16, "vae": torch.float32}
    )
    pipe = ReMoVePipeline.from_pipe(stock)  # the same weights, not a copy
    pipe.load_control_adapter(adapter)
    pipe.fit_to_device()

    # Steer less hard, and leave the last fifth of the steps to the base for detail.
    result = pipe(image=image, prompt=prompt, depth_strength=0.8, depth_range=(0.0, 0.8))
    write_video(f"{out}/guided.mp4", result.frames[0], result.fps, generated=True)


if __name__ == "__main__":
    typer.run(main)
