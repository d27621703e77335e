"""Accuracy, soundness and speed of motion recovery.

python benchmarks/motion.py lab DIR      each DIR/*/ has video.mp4 and reference.npz, and
                                         other systems' results as further .npz files
python benchmarks/motion.py clips DIR    how sound the motion of each video in DIR is
python benchmarks/motion.py speed VIDEO  time beside decoding and the landmark network alone
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import roma
import torch
from motion_scores import limbs, print_means, read_limbs, scores

from remove_diffusers import Motion, recover_motion
from remove_diffusers.body import AnnyBody
from remove_diffusers.motion.prior.network import KEY_NAMES, LIMB_KEYS
from remove_diffusers.tracking import LANDMARK, LandmarkModels
from remove_diffusers.video import read_video, write_video


def lab(folder: Path) -> None:
    rows = defaultdict(list)
    for trial in sorted(path.parent for path in folder.glob("*/reference.npz")):
        truth, video = read_limbs(trial / "reference.npz"), read_video(trial / "video.mp4")
        for peer in sorted(set(trial.glob("*.npz")) - {trial / "reference.npz"}):
            rows[peer.stem].append(scores(read_limbs(peer), truth))
        recovery = recover_motion(video)
        raw = recover_motion(video, refine=False, tracking=recovery.tracking).motion
        for label, motion in (("ours, unrefined", raw), ("ours", recovery.motion)):
            found = scores(limbs(motion.joints, motion.joint_names, motion.fps), truth)
            rows[label].append(found | _camera_scores(motion, trial / "reference.npz"))
        rows[f"ours, {trial.name}"].append(rows["ours"][-1])
    for label, results in sorted(rows.items()):
        print_means(label, results)


def _camera_scores(motion: Motion, reference: Path) -> dict[str, float]:
    """The error of the vertical, where the reference has one in the first frame's camera axes."""
    with np.load(reference) as data:
        if "up" not in data:
            return {}
        cosine = motion.camera.world_to_camera[0, :3, 1].numpy() @ data["up"]
    return {"up_degrees": float(np.degrees(np.arccos(cosine.clip(max=1))))}


def clips(folder: Path) -> None:
    names = KEY_NAMES[:LIMB_KEYS]
    for path in sorted(folder.glob("*.mp4")):
        recovery = recover_motion(path)
        motion, track = recovery.motion, recovery.track
        pelvis = motion.posed[0][:, 0]
        turn = roma.rotmat_geodesic_distance(pelvis[1:], pelvis[:-1]).max().rad2deg() * motion.fps
        body = AnnyBody()
        lowest = body.vertices(motion)[:, body.rest_vertices(motion)[:, 1] < 0.1, 1].min()
        joints = motion.joints[:, [motion.joint_names.index(name) for name in names]]
        landmarks = [LANDMARK[name] for name in names]
        misses = (motion.camera.project(joints) - track.points[:, landmarks]).norm(dim=-1)
        heights = 1.7 * motion.camera.K[:, 0, 0] / motion.camera.to_camera(joints)[..., 2].mean(1)
        worst = 100 * (misses * (track.visibility[:, landmarks] > 0.8)).amax(1) / heights
        print(
            f"{path.stem:24} people {recovery.report['people']}  fastest turn {turn:4.0f} deg/s",
            f"lowest foot {100 * lowest:4.1f} cm",
            f"worst joint in frame 0 {worst[0]:4.1f}%",
            f"and in 95% of frames {worst[track.seen].quantile(0.95):4.1f}% of the height",
            sep="  ",
        )


def _best_seconds(work: Callable[[], object], runs: int) -> np.ndarray:
    """On the clock, and of CPU time in all threads."""
    seconds = []
    for _ in range(runs):
        start = np.array([time.perf_counter(), time.process_time()])
        work()
        seconds.append([time.perf_counter(), time.process_time()] - start)
    return np.min(seconds, axis=0)


def speed(path: Path) -> None:
    network = LandmarkModels().network("pose_landmark_full")
    picture = torch.rand(network.side, network.side, 3).numpy()

    def floor(clip: Path) -> None:
        for _ in read_video(clip):
            network(picture)

    recover_motion(path)  # start-up aside
    with TemporaryDirectory() as scratch:
        video, longer = read_video(path), Path(scratch, "minute.mp4")
        frames = video.tensor()
        there_and_back = [*frames, *frames.flip(0)]
        minute = [there_and_back[i % len(there_and_back)] for i in range(round(60 * video.fps))]
        write_video(longer, minute, video.fps)
        for clip, runs in ((path, 3), (longer, 1)):
            least, ours = (_best_seconds(partial(f, clip), runs) for f in (floor, recover_motion))
            for kind, a, b in zip(("clock", "CPU"), ours, least, strict=True):
                print(
                    f"{read_video(clip).duration:5.1f} s of video, {kind}: {a:.2f} s, "
                    f"floor {b:.2f} s, ratio {a / b:.2f}"
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parts = {part.__name__: part for part in (lab, clips, speed)}
    parser.add_argument("part", choices=parts)
    parser.add_argument("path", type=Path)
    args = parser.parse_args()
    parts[args.part](args.path)
