"""The mesh video: a posed body in one skin tone, with a face."""

from functools import cached_property

import torch
from torch import Tensor

from remove_diffusers.body import Body
from remove_diffusers.body.skeleton import JOINT
from remove_diffusers.camera import Camera
from remove_diffusers.errors import InputError
from remove_diffusers.motion import Motion
from remove_diffusers.rendering.appearance import Appearance
from remove_diffusers.rendering.atlas import bake_atlas
from remove_diffusers.rendering.head import Head
from remove_diffusers.rendering.kernels import NEAR
from remove_diffusers.rendering.rasterizer import Decal, Rasterizer, render_mesh


class BodyRenderer:
    """Draws any stretch of a motion from a camera that has a pose for each of its frames."""

    def __init__(
        self,
        body: Body,
        motion: Motion,
        camera: Camera,
        appearance: Appearance | None = None,
        rasterizer: Rasterizer = render_mesh,
        device: torch.device | str = "cpu",
    ) -> None:
        if len(camera) != len(motion):
            raise InputError(f"The camera has {len(camera)} frames, the motion {len(motion)}.")
        self.body, self.motion, self.camera = body, motion, camera
        self.appearance = appearance or Appearance()
        self.rasterizer, self.device = rasterizer, device

    def render(
        self, start: int = 0, stop: int | None = None, source_frames: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """uint8 frames (T, H, W, 3) and depth (T, H, W) in metres, both zero off the body.

        For training, give the same frames of the real clip, uint8 (T, H, W, 3) as this camera saw
        them: the face then shows their pixels instead of the atlas.
        """
        motion, camera = self.motion[start:stop], self.camera[start:stop]
        vertices = camera.to_camera(self.body.vertices(motion).to(self.device))
        vertices[~motion.present] = 0  # at the camera, so nearer than anything that is drawn
        decal = (
            self._atlas if source_frames is None else Decal(source_frames, self._head.face_opacity)
        )
        return self.rasterizer(
            vertices,
            self.body.faces,
            camera.K,
            camera.size,
            colors=self.appearance.skin,
            decal=decal,
        )

    @cached_property
    def _head(self) -> Head:
        return Head.of(self.body, self.motion)

    @cached_property
    def _atlas(self) -> Decal | None:
        if self.appearance.face is None:
            return None
        distances = self.camera.to_camera(self.motion.joints[:, [JOINT["head"]]]).norm(dim=-1)[:, 0]
        finest = (distances.clamp(min=NEAR) / self.camera.K[:, 0, 0]).min().item()
        skin = torch.tensor(self.appearance.skin)
        return bake_atlas(self.body, self._head, self.appearance.face, skin, finest)


def render_together(
    renderers: list[BodyRenderer], start: int, stop: int, source_frames: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """As `BodyRenderer.render`, for people who hide each other."""
    present = [each for each in renderers if each.motion.present[start:stop].any()]
    drawn = (each.render(start, stop, source_frames) for each in present or renderers[:1])
    mesh, depth = next(drawn)
    for other_mesh, other in drawn:
        pixels = other.view(-1).nonzero()[:, 0]
        before = depth.view(-1)[pixels]
        pixels = pixels[(before == 0) | (other.view(-1)[pixels] < before)]
        mesh.view(-1, 3)[pixels] = other_mesh.view(-1, 3)[pixels]
        depth.view(-1)[pixels] = other.view(-1)[pixels]
    return mesh, depth
