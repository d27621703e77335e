"""Run the real tracker on drawn people in known poses, and learn its errors.

python scripts/motion_prior/measure_tracker.py --mocap DIR --out errors.safetensors
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from corpus import Corpus, vary
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from tracker_errors import TrackerErrors, anchored

from remove_diffusers.camera import Camera
from remove_diffusers.motion import fit_joints
from remove_diffusers.motion.prior.inputs import CUE_NAMES, middle, view_frames
from remove_diffusers.motion.prior.network import KEY_NAMES, KEY_OTHER_SIDE
from remove_diffusers.synthetic import draw_clip
from remove_diffusers.tracking import LANDMARK, LandmarkModels
from remove_diffusers.tracking.crops import Crop
from remove_diffusers.tracking.pose import PoseEstimator

SIDE = 448
POSES = 8  # for each person and view
CUES = [LANDMARK[name] for name in CUE_NAMES]
NAMES = [
    n.replace("ball", "foot").replace("nape", "neck").replace("skull", "head") for n in KEY_NAMES
]


def measure(keys: Tensor, estimator: PoseEstimator, seed: int) -> tuple[Tensor, Tensor]:
    """For poses (T, 19, 3): the true keys in the view's axes, and (T, 21, 6) what was read."""
    keys = keys - middle(keys, "hip") * torch.tensor([1, 0, 1])
    motion = fit_joints(keys, NAMES, fps=0.5)
    lift = (motion.joints[:, 1:3] - keys[:, :2]).mean((0, 1))
    motion = replace(motion, shape=0.8 * (2 * torch.rand(3) - 1))
    yaw, distance, height = torch.rand(3) * torch.tensor([6.28, 1.8, 1.6]) + torch.tensor(
        [0, 2.2, 0.3]
    )
    eye = torch.stack([distance * yaw.sin(), height, distance * yaw.cos()]).expand(len(keys), 3)
    focal = float(SIDE * distance / 2.5)
    camera = Camera.looking_at(eye, torch.tensor([0, 0.95, 0]), focal, (SIDE, SIDE))
    frames = draw_clip(motion, camera, seed).frames.numpy()

    pixels, seen = camera.project(keys + lift).numpy(), camera.to_camera(keys + lift)
    hips = middle(seen, "hip")
    view = view_frames(hips[:, 0])
    truth, readings = (seen - hips) @ view.mT, []
    for t, frame in enumerate(frames):
        centre = pixels[t, :2].mean(0)
        reach = np.linalg.norm(pixels[t] - centre, axis=1).max().clip(min=0.3 * SIDE)
        first = estimator(frame, Crop.along(centre, pixels[t, 6:8].mean(0) - centre, 2.7 * reach))
        sighting = estimator(frame, first.next_crop)
        points = torch.tensor((sighting.points[CUES] - SIDE / 2) / focal).float()
        rays = torch.nn.functional.pad(points, (0, 1), value=1) @ view[t].T
        depth = anchored(truth[t])[:, 4:] + hips[t].norm()
        visibility = torch.tensor(sighting.visibility[CUES, None]).float()
        reading = [rays[:, :2] / rays[:, 2:] * depth, torch.tensor(sighting.points_3d[CUES])]
        readings.append(
            torch.cat([*reading, visibility], -1) + (0 if sighting.score > 0.5 else np.nan)
        )
    return truth, torch.stack(readings)


def learn(truth: Tensor, readings: Tensor) -> TrackerErrors:
    error, visibility = readings[..., :5] - anchored(truth), readings[..., 5]
    # Swaps and flips are dealt out separately, so only the sound readings count here.
    swapped = readings[:, KEY_OTHER_SIDE[:12], :2] - truth[:, :12, :2]
    miss = error[:, :12, :2].norm(dim=-1).mean(1)
    sound = (miss < 0.12) & (miss < swapped.norm(dim=-1).mean(1))
    truth, error, visibility = truth[sound], error[sound], visibility[sound]

    model, steps = TrackerErrors(), 2500
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.2)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, total_steps=steps)
    for _ in range(steps):
        rows = torch.randint(len(truth), (256,))
        mean, spread, logits = model(truth[rows] + 0.015 * torch.randn(256, *truth.shape[1:]))
        loss = (1.4 * (error[rows] - mean).abs() / spread + spread.log()).mean()
        optimiser.zero_grad()
        (loss + binary_cross_entropy_with_logits(logits, visibility[rows])).backward()
        optimiser.step()
        schedule.step()
    with torch.no_grad():
        mean, spread, _ = model(truth)
        scores = ((error - mean) / spread).clamp(-4, 4).flatten(1)
        model.correlation_root.copy_(torch.linalg.cholesky(scores.T.cov()))
    print(f"{len(truth)} of {len(sound)} readings were sound")
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mocap", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--people", type=int, default=1000)
    args = parser.parse_args()
    torch.manual_seed(0)
    kept = args.out.with_suffix(".readings")
    if not kept.exists():
        corpus, estimator = Corpus(args.mocap, "train"), PoseEstimator(LandmarkModels())
        keys = vary(corpus.windows(2 * args.people)[0], wild_share=0.15)
        busiest = keys.std(0).mean((1, 2)).multinomial(args.people)
        poses = keys[:: len(keys) // POSES, busiest].unbind(1)
        results = [measure(pose, estimator, seed) for seed, pose in enumerate(poses)]
        truth, readings = (torch.cat(part) for part in zip(*results, strict=True))
        save_file({"truth": truth, "readings": readings}, kept)
    model = learn(**load_file(kept))
    save_file({name: x.contiguous() for name, x in model.state_dict().items()}, args.out)


if __name__ == "__main__":
    main()
