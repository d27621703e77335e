"""Score the depth of whole scenes: against the tracker's masks, drawn truth, and shots alone.

    python benchmarks/whole_scene.py outlines VIDEO...
    python benchmarks/whole_scene.py drawn
    python benchmarks/whole_scene.py shots VIDEO VIDEO

In `drawn`, the empty room's true depth stands in for the depth model, and masks, the second person
and the ball come from the pictures. The first person's motion is given, or else it is recovered and
the depth is allowed one factor for the clip, since a picture does not tell a person's height.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from remove_diffusers.camera import Camera
from remove_diffusers.conditions import ConditionBuilder
from remove_diffusers.guides import GUIDES
from remove_diffusers.scene import resolve_camera
from remove_diffusers.synthetic import builtin_motion
from remove_diffusers.synthetic.ensemble import BALL, crossing, draw_ensemble
from remove_diffusers.tracking import track_people
from remove_diffusers.video import read_video

SIZE, FRAMES, FPS = (640, 480), 48, 16
ORBIT = "orbit_left:30"


def iou(one: Tensor, other: Tensor) -> Tensor:
    return (one & other).sum((1, 2)) / (one | other).sum((1, 2))


def outlines(paths: list[Path]) -> None:
    builder = ConditionBuilder()
    for path in paths:
        conditions, tracking = builder(path), track_people(read_video(path))
        masks = torch.stack([tracking.mask(frame) for frame in range(len(conditions))])
        sound = torch.ones(len(masks), dtype=torch.bool)
        for repair in conditions.report["motion"]["repairs"]:
            sound[round(repair["start"] * tracking.fps) : round(repair["end"] * tracking.fps)] = (
                False
            )
        clothed, bare = (iou(x, masks)[sound] for x in (conditions.people_mask, conditions.mask))
        print(f"{path.stem}: IoU {clothed.nanmean():.3f}, bare {bare.nanmean():.3f}", flush=True)


def drawn() -> None:
    eye, alone = torch.tensor([0, 1.3, 3.6]).expand(FRAMES, 3), [builtin_motion(FRAMES, FPS)]
    camera = Camera.looking_at(eye, torch.tensor([0, 0.95, 0]), 0.9 * SIZE[0], SIZE)
    scenes = {
        "two who cross": (crossing(FRAMES, FPS), {}),
        "a skirt": (alone, {"skirt": True}),
        "a held ball": (alone, {"ball": True}),
    }
    for name, (motions, options) in scenes.items():
        truth = draw_ensemble(motions, camera, **options)
        room = truth.background_depth[0]
        turned = resolve_camera(ORBIT, truth.motions[0])[[FRAMES - 1] * FRAMES]
        outline = draw_ensemble(motions, turned, **options).labels > 0
        for mode, given in (("given", truth.motions[0]), ("recovered", None)):
            builder = ConditionBuilder(motion=given, depth_model=lambda _, room=room: room)
            clip = builder.recover(read_video(truth.frames, FPS))
            ratios = clip.conditions().depth / truth.depth
            close = (ratios / (1 if given else ratios[truth.people].median()) - 1).abs() < 0.05
            parts = {"people": truth.people, "the ball": truth.labels == BALL}
            shares = [f"{close[x].float().mean():.1%} of {n}" for n, x in parts.items() if x.any()]

            view = clip.conditions(resolve_camera(ORBIT, clip.motion)[[FRAMES - 1] * FRAMES])
            empty = torch.cat(list(view.stream(lambda view, frames: view.background(frames)[0])))
            overlap = iou(view.depth != empty, outline).mean()
            print(f"{name}, {mode}: within 5%: {', '.join(shares)}; orbit IoU {overlap:.3f}")


def shots(paths: list[Path]) -> None:
    builder = ConditionBuilder(guides=GUIDES["fun"])
    clips = [read_video(path).resampled((512, 512), 24).tensor() for path in paths]
    alone = [builder(read_video(clip, 24)) for clip in clips]
    joined = builder(read_video(torch.cat(clips), 24))
    barred = builder(read_video(torch.nn.functional.pad(clips[0], (0, 0, 0, 0, 64, 64)), 24))
    print("shots start at", [shot["start_frame"] for shot in joined.report["shots"]])
    starts = np.cumsum([0, *map(len, clips)])
    cases = [("cut", joined, n, np.s_[starts[n] : starts[n + 1]]) for n in range(len(clips))]
    for name, whole, n, part in [*cases, ("bars", barred, 0, np.s_[:, 64:-64])]:
        motion = replace(whole.motions[n], camera=None)[part if name == "cut" else np.s_[:]]
        apart = (motion.joints - alone[n].motion.joints).norm(dim=-1).mean()
        off = (whole.depth[part] / alone[n].depth - 1).abs().median()
        print(f"{name}, {paths[n].stem}: {1000 * apart:.1f} mm, depth {off:.2%} at the median")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("what", choices=["outlines", "drawn", "shots"])
    parser.add_argument("videos", type=Path, nargs="*")
    options = parser.parse_args()
    if options.what == "drawn":
        drawn()
    else:
        {"outlines": outlines, "shots": shots}[options.what](options.videos)
