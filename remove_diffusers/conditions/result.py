"""`Conditions`: the two guide videos of a clip, with what they were drawn from."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import Tensor

from remove_diffusers.camera import Camera
from remove_diffusers.conditions.encoding import DepthEncoding
from remove_diffusers.files import PathLike
from remove_diffusers.motion import Motion
from remove_diffusers.video import write_video


@dataclass(frozen=True, eq=False)
class Conditions:
    """The mesh and depth videos, seen from one camera. Tensors are on the CPU."""

    mesh: Tensor  # (T, H, W, 3) uint8, black where empty
    depth: Tensor  # (T, H, W) float32, metres
    mask: Tensor  # (T, H, W) bool, where the body is drawn
    motion: Motion  # its `.camera` is the source video's
    camera: Camera  # the one that the videos are seen from
    report: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.mesh)

    @property
    def fps(self) -> float:
        return self.motion.fps

    def depth_video(self, encoding: DepthEncoding | None = None) -> Tensor:
        """The depth as grey frames, uint8 (T, H, W, 3)."""
        return (encoding or DepthEncoding()).encode(self.depth)

    def save(self, folder: PathLike, encoding: DepthEncoding | None = None) -> list[Path]:
        """Write motion.npz, mesh.mp4 and depth.mp4, and return their paths."""
        motion = Path(folder, "motion.npz")
        self.motion.save(motion)
        return [
            motion,
            write_video(Path(folder, "mesh.mp4"), self.mesh, self.fps),
            write_video(
                Path(folder, "depth.mp4"), self.depth_video(encoding), self.fps, precise=True
            ),
        ]
