"""Draw clips of held-out motion capture, with their truth, for `motion.py lab`.

    python benchmarks/motion_drawn.py MOCAP_DIR OUT_DIR

Cameras stand all round the person, from knee height to 35 degrees above. One in three is rolled,
and one in four travels.
"""

import argparse
import math
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import roma
import torch
from motion_scores import FPS
from refinement import NAMES, lively_takes

from remove_diffusers import Camera, Motion, fit_joints
from remove_diffusers.synthetic import draw_clip
from remove_diffusers.video import write_video

FRAMES, SIZE = 60, (640, 640)


def _uniform(low: float, high: float) -> float:
    return float(torch.empty(()).uniform_(low, high))


def random_camera(motion: Motion, rolled: bool, travels: bool) -> Camera:
    joints = motion.joints.flatten(0, 1)
    centre = (joints.amin(0) + joints.amax(0)) / 2
    zoom, yaw = 0.9 * math.exp(_uniform(-0.3, 0.4)), _uniform(0, 2 * math.pi)
    distance = 2.4 * zoom * float((joints - centre).norm(dim=-1).max() + 0.15)
    pitch = math.radians(_uniform(-5, 12) if _uniform(0, 1) < 0.5 else _uniform(12, 35))
    eye = centre + distance * torch.tensor([math.sin(yaw), math.tan(pitch), math.cos(yaw)])
    sideways = torch.tensor([math.cos(yaw), 0, -math.sin(yaw)])
    eye = eye + travels * torch.linspace(-0.7, 0.7, len(motion))[:, None] * sideways
    camera = Camera.looking_at(eye, centre, zoom * max(SIZE), SIZE)
    roll = torch.eye(4)
    roll[:3, :3] = roma.rotvec_to_rotmat(torch.tensor([0, 0, rolled * _uniform(-0.45, 0.45)]))
    return replace(camera, world_to_camera=roll @ camera.world_to_camera)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mocap", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--clips", type=int, default=16)
    args = parser.parse_args()
    torch.manual_seed(0)
    for index, take in enumerate(islice(lively_takes(args.mocap), args.clips)):
        motion = fit_joints(take[-FRAMES:], NAMES, FPS)
        motion = replace(motion, shape=torch.empty(3).uniform_(-0.8, 0.8))
        camera = random_camera(motion, rolled=index % 3 == 1, travels=index % 4 == 3)
        folder = args.out / f"drawn{index:02}"
        folder.mkdir(parents=True, exist_ok=True)
        write_video(folder / "video.mp4", draw_clip(motion, camera, index).frames, FPS)
        np.savez(
            folder / "reference.npz",
            joints=motion.joints,
            joint_names=motion.joint_names,
            fps=FPS,
            up=camera.world_to_camera[0, :3, 1],
            K=camera.K[0],
            world_to_camera=camera.world_to_camera,
        )
