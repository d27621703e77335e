"""Time reading and writing videos, and importing a BVH, beside the usual tools.

pip install imageio imageio-ffmpeg pybvh && python benchmarks/files.py VIDEO BVH
"""

import argparse
from collections import deque
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import repeat

import av
import cv2
import numpy as np
import pybvh
from diffusers.utils import export_to_video, load_video

from remove_diffusers.evaluation import psnr
from remove_diffusers.motion.formats import read_motion_file
from remove_diffusers.video import read_video, write_video


def milliseconds(work: Callable[[], object]) -> float:
    return 1000 * min(repeat(work, number=1, repeat=3))


def decode_only(path: str) -> None:
    with av.open(path) as container:
        container.streams.video[0].codec_context.thread_type = "AUTO"
        deque(container.decode(video=0), maxlen=0)


def read_with_opencv(path: str) -> None:
    capture = cv2.VideoCapture(path)
    while (frame := capture.read()[1]) is not None:
        cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video")
    parser.add_argument("bvh")
    arguments = parser.parse_args()
    path, video = arguments.video, read_video(arguments.video)

    print(f"{len(video)} frames of {video.size[0]}x{video.size[1]}, ms a frame")
    for name, read in {
        "read_video": lambda: deque(read_video(path), maxlen=0),
        "the codec alone": lambda: decode_only(path),
        "OpenCV": lambda: read_with_opencv(path),
        "diffusers' load_video": lambda: load_video(path),
    }.items():
        print(f"  {name:30} {milliseconds(read) / len(video):6.2f}")

    frames, images = list(video), load_video(path)
    with TemporaryDirectory() as folder:
        out = Path(folder, "out.mp4")
        for name, write in {
            "write_video": lambda: write_video(out, frames, video.fps),
            "diffusers' export_to_video": lambda: export_to_video(
                images, str(out), round(video.fps), macro_block_size=2
            ),
        }.items():
            each = milliseconds(write) / len(video)
            quality = np.mean([psnr(*pair) for pair in zip(read_video(out), frames, strict=True)])
            print(f"  {name:30} {each:6.2f}  {quality:.1f} dB  {out.stat().st_size / 1e6:.1f} MB")

    print(f"{len(read_motion_file(arguments.bvh))} frames of BVH, ms")
    for name, read in {
        "read_motion_file, retargeted": lambda: read_motion_file(arguments.bvh),
        "pybvh, with no retargeting": lambda: pybvh.read_bvh_file(arguments.bvh).joint_positions(),
    }.items():
        print(f"  {name:30} {milliseconds(read):6.1f}")


if __name__ == "__main__":
    main()
