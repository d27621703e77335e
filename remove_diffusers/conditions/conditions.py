"""`Conditions`: a clip's guides from one camera, as tensors or as files."""

from collections.abc import Mapping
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
    Layers,
    MeshGuide,
    PoseGuide,
    View,
    view_keypoints,
)
from remove_diffusers.motion import Motion
from remove_diffusers.results import claim
from remove_diffusers.video import VideoWriter

Guides = Mapping[str, Guide]
"""By name, which is also that of each one's file."""
_PREVIEWED = ("mesh", "depth")


def usual_guides(encoding: DepthEncoding | None = None) -> dict[str, Guide]:
    return {"mesh": MeshGuide(), "depth": DepthGuide(encoding or DepthEncoding())}


def file_names(guides: Guides) -> list[str]:
    """What `Conditions.write` writes with its preview, and the report."""
    return ["motion.npz", *(f"{name}.mp4" for name in guides), "preview.mp4", "report.json"]


class Conditions(View):
    """Get one from `build_conditions`. Tensors are on the CPU, and are drawn on first use."""

    camera_name = "source"

    @property
    def motion(self) -> Motion:
        """The subject's. Its `.camera` is the source video's."""
        return self.scene.motion

    @property
    def motions(self) -> list[Motion]:
        return [person.motion for person in self.scene.people]

    @property
    def fps(self) -> float:
        return self.motion.fps

    @property
    def mesh(self) -> Tensor:
        """(T, H, W, 3) uint8, black where empty."""
        return self._whole.mesh

    @property
    def depth(self) -> Tensor:
        """(T, H, W) float32, metres."""
        return self._whole.depth

    @property
    def mask(self) -> Tensor:
        """(T, H, W) bool, where a body is drawn."""
        return self._whole.mask

    def depth_video(self, encoding: DepthEncoding | None = None) -> Tensor:
        """The depth as grey frames, uint8 (T, H, W, 3)."""
        return DepthGuide(encoding or DepthEncoding()).frames(self)

    @cached_property
    def keypoints(self) -> Tensor:
        """(T, people, 133, 2) pixels in COCO-WholeBody's order, NaN where not seen."""
        return view_keypoints(self)

    def pose_video(self, style: str = "fun") -> Tensor:
        """Everyone's skeleton, uint8 (T, H, W, 3), in the style "fun", "vace" or "animate"."""
        return PoseGuide(style).frames(self)

    @property
    def report(self) -> dict[str, Any]:
        drawn = {"frames": len(self), "fps": self.fps, "size": list(self.camera.size)}
        seconds = self.scene.report["seconds"] | self.timings
        return drawn | {"camera": self.camera_name} | self.scene.report | {"seconds": seconds}

    def save(self, folder: PathLike, encoding: DepthEncoding | None = None) -> list[Path]:
        """Write motion.npz, mesh.mp4 and depth.mp4, and return their paths."""
        guides = usual_guides(encoding)
        with claim(folder, "conditions", file_names(guides)[:-2], None, [self.video.name]) as out:
            self.write(out.staging, guides, preview=False)
            return out.finish()

    def write(self, folder: Path, guides: Guides, preview: bool = True) -> dict[str, Any]:
        """Write the motion and the guides, a few frames at a time. Returns the report on them."""
        self.motion.save(folder / "motion.npz")
        return self.write_videos(folder, guides, preview)

    def write_videos(self, folder: Path, guides: Guides, preview: bool) -> dict[str, Any]:
        with ExitStack() as stack:

            def writer(name: str, precise: bool = False) -> VideoWriter:
                path = folder / f"{name}.mp4"
                return stack.enter_context(VideoWriter(path, self.fps, precise=precise))

            files = [writer(name, guide.precise) for name, guide in guides.items()]
            panels = (Preview(self), writer("preview")) if preview else None
            streams = [guide.draw(self) for guide in guides.values()]
            for frames, *chunks in zip(self.chunks, *streams, strict=True):
                with self.timings.step("write"):
                    for file, chunk in zip(files, chunks, strict=True):
                        file.write(chunk)
                    if panels:
                        shown = [c for n, c in zip(guides, chunks, strict=True) if n in _PREVIEWED]
                        panels[1].write(panels[0].frames(frames, shown))
        described = {k: v for guide in guides.values() for k, v in guide.describe(self).items()}
        poses = {"K": self.camera.K, "world_to_camera": self.camera.world_to_camera}
        camera = {key: (x[:1] if (x == x[0]).all() else x).tolist() for key, x in poses.items()}
        return self.report | described | {"target_camera": camera}

    def layers(self, frames: slice) -> Layers:
        if "_whole" in vars(self):
            return Layers(*(layer[frames] for layer in vars(self._whole).values()))
        return super().layers(frames)

    @cached_property
    def _whole(self) -> Layers:
        whole: dict[str, Tensor] = {}
        for frames in self.chunks:
            for name, chunk in vars(self.layers(frames)).items():
                if name not in whole:
                    whole[name] = torch.empty(len(self), *chunk.shape[1:], dtype=chunk.dtype)
                whole[name][frames] = chunk
        return Layers(**whole)
