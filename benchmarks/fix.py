"""CPU seconds and peak memory of `fix`, beside `motion` and a plain copy of the video.

python benchmarks/fix.py [VIDEO]     by default, the demo's broken clip
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from remove_diffusers.demo.damage import FPS, broken_clip
from remove_diffusers.video import VideoWriter, read_video, write_video

# A child's peak memory starts at its parent's, so a small process starts each command.
MEASURED = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"{used.ru_utime + used.ru_stime:.1f} s, {used.ru_maxrss / 1024:.0f} MB")
"""


def measured(*arguments: str | os.PathLike[str]) -> str:
    command = [sys.executable, "-c", MEASURED, sys.executable, "-m", "remove_diffusers", *arguments]
    return subprocess.check_output(command, text=True).strip()


def main(folder: Path) -> None:
    video = read_video(sys.argv[1]) if sys.argv[1:] else read_video(broken_clip().frames, FPS)
    frames = list(video)
    short = write_video(folder / "short.mp4", frames, video.fps)
    long = write_video(folder / "long.mp4", (frames + frames[::-1]) * 5, video.fps)

    start, source = time.process_time(), read_video(short, exact=True)
    with VideoWriter.like(source, folder / "copy.mp4") as writer:
        writer.write(source)
    print(f"decode and encode: {time.process_time() - start:.1f} s")
    print("motion:", measured("motion", short, "--out", folder / "motion.npz"))
    print("fix:", measured("fix", short, "--out", folder / "fixed.mp4"))
    print("fix, ten times as long:", measured("fix", long, "--out", folder / "fixed.mp4"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
