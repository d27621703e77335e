"""Time SSIM with PSNR beside scikit-image, and `evaluate` beside tracking alone.

    pip install scikit-image && python benchmarks/evaluation.py VIDEO

The last lines give the peak memory after one copy of the video, and after ten.
"""

import argparse
import resource
import time
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from remove_diffusers.evaluation import evaluate, psnr, ssim
from remove_diffusers.tracking import track_people
from remove_diffusers.video import read_video


def ours(a: np.ndarray, b: np.ndarray) -> tuple[float, float]:
    return ssim(a, b), psnr(a, b)


def scikit_image(a: np.ndarray, b: np.ndarray) -> tuple[float, float]:
    greys = (cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) for picture in (a, b))
    return structural_similarity(*greys), peak_signal_noise_ratio(a, b)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    path = parser.parse_args().video.absolute()
    video = read_video(path)

    pairs, values = list(pairwise(video[:21])), []
    for measure in (ours, scikit_image):
        start = time.perf_counter()
        values.append([measure(*pair) for pair in pairs])
        each = 1000 * (time.perf_counter() - start) / len(pairs)
        print(f"{measure.__name__}: {each:.1f} ms a frame")
    print("largest differences in SSIM and PSNR:", np.abs(np.subtract(*values)).max(0))

    start = time.perf_counter()
    track_people(video)
    print(f"decoding and tracking alone: {time.perf_counter() - start:.2f} s a video")
    for copies in (1, 10):
        with TemporaryDirectory() as videos, TemporaryDirectory() as out:
            for number in range(copies):
                Path(videos, f"{number}{path.suffix}").symlink_to(path)
            start = time.perf_counter()
            evaluate(videos, out)
            each = (time.perf_counter() - start) / copies
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"evaluate, {copies} videos: {each:.2f} s a video, {peak:.0f} MB at most")


if __name__ == "__main__":
    main()
