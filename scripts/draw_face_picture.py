"""Draw docs/images/face.jpg: a frame of our own, and the mesh that takes its face from it."""

from pathlib import Path

import torch
from PIL import Image

from remove_diffusers import Camera
from remove_diffusers.body import AnnyBody
from remove_diffusers.body.skeleton import JOINT
from remove_diffusers.rendering import Appearance, BodyRenderer
from remove_diffusers.synthetic import builtin_motion, draw_clip

PICTURE = Path(__file__).parents[1] / "docs" / "images" / "face.jpg"


def main() -> None:
    body, motion = AnnyBody(), builtin_motion(1)[torch.zeros(2).long()]
    head = motion.joints[0, JOINT["head"]]
    eyes = head + torch.tensor([[0, 0, 1.5], [1.06, 0, 1.06]])
    camera = Camera.looking_at(eyes, head, 2000, (440, 560))
    source = draw_clip(motion, camera, seed=1).frames
    appearance = Appearance.from_portrait(source[0])
    flat, _ = BodyRenderer(body, motion, camera, Appearance(appearance.skin)).render()
    renderer = BodyRenderer(body, motion, camera, appearance)
    atlas, _ = renderer.render()
    training, _ = renderer.render(source_frames=source)
    row = torch.cat([source[0], flat[0], *atlas, training[0]], dim=1)
    Image.fromarray(row.numpy()).reduce(2).save(PICTURE, quality=90)


if __name__ == "__main__":
    main()
