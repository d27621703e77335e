"""Time steps 2 to 4 beside their floor, and hole filling beside its peer.

    python benchmarks/conditions.py parts
    python benchmarks/conditions.py command [VIDEO] [--frames 121 1210] [--camera orbit_left]

`command` plays VIDEO, or a clip that the project draws, back and forth at 1280x704 for each number
of frames, and runs `remove-diffusers conditions` on it as a user would. The
floor, at 121 frames, is a second process that only decodes the clip once, runs the pose network
once a frame and the depth network once, and encodes the command's videos again. The redraw is the
same command with `--scene`, beside a process that only encodes its videos. Times are CPU time.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import cv2
import numpy as np
import torch

from remove_diffusers.background import DepthModel, fill_holes, known_background
from remove_diffusers.guides import GUIDES
from remove_diffusers.scene import resolve_camera
from remove_diffusers.synthetic import builtin_motion, draw_clip, front_camera
from remove_diffusers.tracking import LandmarkModels
from remove_diffusers.video import VideoWriter, read_video, write_video

SIZE, FRAMES, FPS = (1280, 704), 121, 24


def parts() -> None:
    motion = builtin_motion(FRAMES, FPS)
    clip = draw_clip(motion, front_camera(motion, SIZE), seed=0)
    orbit = resolve_camera("orbit_left", clip.motion)[FRAMES // 4 :: FRAMES // 4]
    holed = known_background(clip.background_depth, clip.motion.camera).surface.draw(orbit)
    holes = (holed == 0).numpy().view(np.uint8)

    def inpaint() -> None:
        for depth, mask in zip(holed.numpy(), holes, strict=True):
            cv2.inpaint(depth, mask, 3, cv2.INPAINT_TELEA)

    ours, peer = (
        1000 * min(timeit.repeat(run, number=1, repeat=3)) / len(holed)
        for run in (lambda: fill_holes(holed), inpaint)
    )
    print(f"holes: {ours:.1f} ms, its peer {peer:.1f} ms, {peer / ours:.1f}x")


def command(source: Path | None, lengths: list[int], camera: str | None) -> None:
    motion = builtin_motion(FRAMES, FPS)
    video = read_video(source or draw_clip(motion, front_camera(motion, SIZE), seed=0).frames, FPS)
    pictures = list(video.resampled(SIZE, FPS)[:FRAMES])
    pictures += pictures[-2:0:-1]
    with tempfile.TemporaryDirectory() as folder:
        for length in lengths:
            frames = (pictures[index % len(pictures)] for index in range(length))
            clip = str(write_video(Path(folder, "clip.mp4"), frames, FPS))
            command = ["-m", "remove_diffusers", "conditions", clip]
            command += ["--camera", camera] if camera else []
            out, again = Path(folder, "out"), Path(folder, "again")
            seconds, peak = run(*command, "--out", out)
            steps = json.loads((out / "report.json").read_text())["seconds"]
            print(f"{length} frames: {seconds:.1f} s and {peak:.2f} GB; {steps}", flush=True)
            if length == FRAMES:
                beside("floor", clip, seconds)
                seconds, _ = run(*command, "--out", again, "--scene", out / "scene.safetensors")
                steps = json.loads((again / "report.json").read_text())["seconds"]
                print(f"  redrawn: {seconds:.1f} s; {steps}")
                beside("writing", clip, seconds)


def beside(name: str, clip: str, seconds: float) -> None:
    whole, _ = run(__file__, name, clip)
    least = whole - float(Path(clip).with_name("reading.txt").read_text())
    print(f"  its {name}: {least:.1f} s, so {seconds / least:.2f}x", flush=True)


def run(*arguments: str | Path) -> tuple[float, float]:
    """The CPU seconds and peak gigabytes of a Python process."""
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9


def floor(clip: Path) -> None:
    video = read_video(clip)
    for _ in video:
        pass
    network = LandmarkModels().network("pose_landmark_full")
    crop = cv2.resize(video[0], (network.side, network.side)).astype(np.float32) / 255
    for _ in range(len(video)):
        network(crop)
    DepthModel()(torch.from_numpy(video[0]))
    writing(clip)


def writing(clip: Path) -> None:
    """Encode the command's videos again, and note the seconds that reading them took."""
    reading = 0.0
    for path in clip.with_name("out").glob("*.mp4"):
        start, guide = time.process_time(), GUIDES["fun"].get(path.stem)
        frames, precise = read_video(path).tensor(), bool(guide and guide.precise)
        frames = frames[..., 0].contiguous() if precise else frames
        reading += time.process_time() - start
        with VideoWriter(clip.with_name("again.mp4"), FPS, precise=precise) as writer:
            writer.write(frames)
    clip.with_name("reading.txt").write_text(str(reading))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("what", choices=["parts", "command", "floor", "writing"])
    parser.add_argument("video", type=Path, nargs="?")
    parser.add_argument("--frames", type=int, nargs="+", default=[FRAMES, 10 * FRAMES])
    parser.add_argument("--camera")
    options = parser.parse_args()
    if options.what == "parts":
        parts()
    elif options.what == "floor":
        floor(options.video)
    elif options.what == "writing":
        writing(options.video)
    else:
        command(options.video, options.frames, options.camera)
