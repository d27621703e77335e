"""`Conditions`: a clip's guides from one camera, as tensors or as files."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from remove_diffusers.conditions.preview import Preview
from remove_diffusers.files import PathLike
from remove_diffusers.guides import (
    DepthEncoding,
    DepthGuide,
    Guide,
    MeshGuide,
    PoseGuide,
    RedrawMaskGuide,
    ReposedGuide,
    View,
    view_keypoints,
)
from remove_diffusers.guides.guide import gathered
from remove_diffusers.guides.keypoints import KEYPOINTS
from remove_diffusers.motion import Motion
from remove_diffusers.results import claim
from remove_diffusers.scene import save_scene
from remove_diffusers.video import VideoWriter

Guides = Mapping[str, Guide]
"""By name, which is also that of each one's file."""
SCENE_FILE, MOTION_FILES = "scene.safetensors", ("motion.npz", "motion_[0-9]*.npz")
_PREVIEWED = ("mesh", "depth")


def usual_guides(encoding: DepthEncoding | None = None) -> dict[str, Guide]:
    return {"mesh": MeshGuide(), "depth": DepthGuide(encoding or DepthEncoding())}


def file_names(guides: Guides) -> list[str]:
    """What `Conditions.write` writes with its preview, and the report. One is a pattern."""
    videos = (f"{name}.mp4" for name in guides)
    return [*MOTION_FILES, *videos, SCENE_FILE, "preview.mp4", "report.json"]


class Conditions(View):
    """Get one from `build_conditions`. Tensors are on the CPU, and are drawn on first use."""

    camera_name = "source"

    @property
    def motion(self) -> Motion:
        """The subject's. Its `.camera` is the source video's."""
        return self.scene.motion

    @property
    def motions(self) -> list[Motion]:
        """Everyone's, shot by shot with the subject first. Each is as long as the video."""
        return [self.scene.motion_of(shot, person) for shot, person in self.scene.cast]

    @property
    def fps(self) -> float:
        return self.motion.fps

    @cached_property
    def mesh(self) -> Tensor:
        """(T, H, W, 3) uint8, black where empty."""
        return self._whole(lambda view, frames: view.layers(frames).mesh)

    @cached_property
    def depth(self) -> Tensor:
        """(T, H, W) float32, metres."""
        return self._whole(lambda view, frames: view.clothed(frames).depth)

    @cached_property
    def mask(self) -> Tensor:
        """(T, H, W) bool, where a body is drawn."""
        return self._whole(lambda view, frames: view.layers(frames).mask)

    @cached_property
    def people_mask(self) -> Tensor:
        """(T, H, W) bool: the people as the depth has them, with clothes and hair."""
        return self._whole(lambda view, frames: view.people(frames))

    @cached_property
    def reposed(self) -> Tensor:
        """(T, H, W, 3) uint8: the video's own pixels, on the repaired or given motion."""
        return ReposedGuide().frames(self)

    @cached_property
    def redraw_mask(self) -> Tensor:
        """(T, H, W) bool: where a model should draw `reposed` again."""
        return gathered((chunk > 0 for chunk in RedrawMaskGuide().chunks(self)), len(self))

    def depth_video(self, encoding: DepthEncoding | None = None) -> Tensor:
        """The depth as grey frames, uint8 (T, H, W, 3)."""
        return DepthGuide(encoding or DepthEncoding()).frames(self)

    @cached_property
    def keypoints(self) -> Tensor:
        """(T, people, 133, 2) pixels in COCO-WholeBody's order, NaN where not seen."""
        most = max(len(shot.people) for shot in self.scene.shots)
        keypoints = torch.full((len(self), most, KEYPOINTS, 2), torch.nan)
        for shot, view in zip(self.scene.shots, self.shots, strict=True):
            corner = self.camera.K[shot.start, :2, 2] - view.camera.K[0, :2, 2]  # of the picture
            keypoints[shot.frames, : len(shot.people)] = view_keypoints(view) + corner
        return keypoints

    def pose_video(self, style: str = "fun") -> Tensor:
        """Everyone's skeleton, uint8 (T, H, W, 3), in the style "fun", "vace" or "animate"."""
        return PoseGuide(style).frames(self)

    @property
    def report(self) -> dict[str, Any]:
        drawn = {"frames": len(self), "fps": self.fps, "size": list(self.camera.size)}
        seconds = self.scene.report["seconds"] | self.timings
        return drawn | {"camera": self.camera_name} | self.scene.report | {"seconds": seconds}

    def save(self, folder: PathLike, encoding: DepthEncoding | None = None) -> list[Path]:
        """Write the motions, mesh.mp4 and depth.mp4, and return their paths."""
        guides = usual_guides(encoding)
        with claim(folder, "conditions", file_names(guides)[:-3], None, [self.video.name]) as out:
            self.write_motions(out.staging)
            self.write_videos(out.staging, guides, preview=False)
            return out.finish()

    def write(self, folder: Path, guides: Guides, preview: bool = True) -> dict[str, Any]:
        """Write the motions, the scene and the guides. Returns the report on them."""
        self.write_motions(folder)
        save_scene(self.scene, self.video, folder / SCENE_FILE)
        return self.write_videos(folder, guides, preview)

    def write_motions(self, folder: Path) -> None:
        """The subject's; and if there are several people, each one's under their number."""
        self.motion.save(folder / MOTION_FILES[0])
        scene = self.scene
        for each in scene.cast if len(scene.cast) > 1 else ():
            scene.motion_of(*each).save(folder / f"motion_{scene.label(*each)}.npz")

    def write_videos(self, folder: Path, guides: Guides, preview: bool) -> dict[str, Any]:
        """A few frames at a time."""
        with ExitStack() as stack:

            def writer(name: str, precise: bool = False) -> VideoWriter:
                path = folder / f"{name}.mp4"
                return stack.enter_context(VideoWriter(path, self.fps, precise=precise))

            files = [writer(name, guide.precise) for name, guide in guides.items()]
            panels = (Preview(self), writer("preview")) if preview else None
            lengths = (span.stop - span.start for view in self.shots for span in view.chunks)
            streams = [guide.chunks(self) for guide in guides.values()]
            for length, *chunks in zip(lengths, *streams, strict=True):
                with self.timings.step("write"):
                    for file, chunk in zip(files, chunks, strict=True):
                        file.write(chunk)
                    if panels:
                        shown = [c for n, c in zip(guides, chunks, strict=True) if n in _PREVIEWED]
                        panels[1].write(panels[0].frames(length, shown))
        described = [
            {key: x for guide in guides.values() for key, x in guide.describe(view).items()}
            for view in self.shots
        ]
        report = self.report | described[0]
        if len(described) > 1:
            report["shots"] = [a | b for a, b in zip(report["shots"], described, strict=True)]
        poses = {"K": self.camera.K, "world_to_camera": self.camera.world_to_camera}
        camera = {key: (x[:1] if (x == x[0]).all() else x).tolist() for key, x in poses.items()}
        return report | {"target_camera": camera}

    def stream(self, layer: Callable[[View, slice], Tensor]) -> Iterator[Tensor]:
        """One `layer` of each chunk of each shot, at the whole picture's size."""
        return self.assembled(lambda view: (layer(view, frames) for frames in view.chunks))

    def _whole(self, layer: Callable[[View, slice], Tensor]) -> Tensor:
        return gathered(self.stream(layer), len(self))
