"""Draw docs/images/fix.gif: the demo's broken clip in a furnished room, before and after `fix`."""

from pathlib import Path

import numpy as np
from PIL import Image

from remove_diffusers import mend_video
from remove_diffusers.demo.comparison import before_and_after
from remove_diffusers.demo.damage import FPS, broken_clip
from remove_diffusers.faults import describe_faults
from remove_diffusers.video import read_video

PATH = Path(__file__).parents[1] / "docs" / "images" / "fix.gif"
DRAWN, SHOWN = (720, 720), (360, 360)
STEP, PAUSE = 80, 900  # milliseconds for every other frame, and in the middle of each fault


def main() -> None:
    mended = mend_video(read_video(broken_clip(DRAWN, seed=1, plain=False).frames, FPS))
    print(describe_faults(mended.report))
    repairs = mended.report["repairs"]
    before, after, masks = (
        read_video([np.uint8(255) * x if x.dtype == bool else x for x in each]).resampled(SHOWN)
        for each in zip(*mended, strict=True)
    )
    frames = zip(before, after, (mask[..., 0] > 0 for mask in masks), strict=True)
    pictures = list(before_and_after(frames, repairs, FPS))[::2]
    middles = [round((repair["start"] + repair["end"]) * FPS / 4) for repair in repairs]

    # One palette and no dither keep the still room the same in every frame, and the file small.
    sample = Image.fromarray(np.vstack([pictures[number] for number in (0, *middles)]))
    palette = sample.quantize(200, kmeans=2)
    first, *rest = (
        Image.fromarray(x).quantize(palette=palette, dither=Image.Dither.NONE) for x in pictures
    )
    durations = [PAUSE if number in middles else STEP for number in range(len(pictures))]
    first.save(PATH, save_all=True, append_images=rest, duration=durations, loop=0)


if __name__ == "__main__":
    main()
