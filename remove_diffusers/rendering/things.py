"""Things that move and are not people, each drawn as the solid of its outline."""

from dataclasses import dataclass

import numpy as np

from remove_diffusers.motion import Motion
from remove_diffusers.rendering.clothes import Mesh, joint_poses
from remove_diffusers.rendering.silhouettes import Inflated, Silhouettes, both_sides


@dataclass(frozen=True, eq=False)
class Things:
    """N sightings, each of one thing in one frame."""

    fps: float
    length: int  # of the filmed shot, in frames
    frames: np.ndarray  # (N,) ascending
    outlines: Silhouettes
    poses: np.ndarray  # (N, 4, 4) from each one's square to the world, or to the joint holding it
    holders: np.ndarray  # (N, 2) an index into the shot's people and a joint, or -1 and -1

    def at(self, frame: int, fps: float) -> range:
        """The sightings in a frame of the shot played at `fps`."""
        filmed = min(round(frame * self.fps / fps), self.length - 1)
        return range(*np.searchsorted(self.frames, [filmed, filmed + 1]))

    def meshes(self, frame: int, motions: list[Motion]) -> list[Mesh]:
        """What is held goes with the hand that `motions` has now."""
        meshes = []
        for index in self.at(frame, motions[0].fps):
            pose, (person, joint) = self.poses[index], self.holders[index]
            if person >= 0:
                pose = joint_poses(motions[person], frame)[joint] @ pose
            solid = Inflated.of(self.outlines.distances(index))
            sides = [np.column_stack([solid.points, way * solid.heights]) for way in (-1, 1)]
            vertices = np.concatenate(sides) @ pose[:3, :3].T + pose[:3, 3]
            meshes.append((vertices, both_sides(solid.faces, len(solid.points))))
        return meshes
