"""Draw docs/images/conditions.jpg and cameras.jpg from clips that the project draws."""

from pathlib import Path

import cv2
import numpy as np
import torch

from remove_diffusers.camera.paths import PATH_NAMES
from remove_diffusers.conditions import ConditionBuilder, DepthEncoding
from remove_diffusers.synthetic import builtin_motion, draw_clip, front_camera
from remove_diffusers.synthetic.ensemble import crossing, draw_ensemble
from remove_diffusers.video import read_video

IMAGES = Path(__file__).parents[1] / "docs" / "images"
SIZE, TILE = (768, 512), (288, 192)


def tile(picture: torch.Tensor, title: str) -> np.ndarray:
    small = cv2.resize(picture.numpy(), TILE, interpolation=cv2.INTER_AREA)
    bar = np.full((22, TILE[0], 3), 255, np.uint8)
    cv2.putText(bar, title, (2, 16), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (0, 0, 0), 1, cv2.LINE_AA)
    return np.pad(np.vstack([bar, small]), [(0, 2), (0, 4), (0, 0)], constant_values=255)


def save(name: str, tiles: list[np.ndarray]) -> None:
    sheet = np.vstack([np.hstack(tiles[start : start + 4]) for start in range(0, len(tiles), 4)])
    cv2.imwrite(str(IMAGES / name), sheet[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 85])


def main() -> None:
    motion = builtin_motion(frames=24, fps=16)
    builder, people = ConditionBuilder(), [each[:10] for each in crossing(48, 16)]
    camera = front_camera(motion, SIZE)
    frames = draw_ensemble(people, camera[:10], skirt=True, ball=True).frames
    clip = builder.recover(read_video(frames, motion.fps))
    conditions = clip.conditions()
    pictures = {
        "source": frames[-1],
        "plate": clip.scene.plates[0].picture,
        "mesh video": conditions.mesh[-1],
        "depth video": conditions.depth_video()[-1],
    }
    save("conditions.jpg", [tile(picture, title) for title, picture in pictures.items()])

    clip, tiles = builder.recover(draw_clip(motion, camera, seed=0).frames), []
    for name in PATH_NAMES:
        moved = clip.conditions(name, (2 * TILE[0], 2 * TILE[1]))
        depth = DepthEncoding().encode(moved.depth)[-1]
        tiles.append(tile(torch.where(moved.mask[-1, ..., None], moved.mesh[-1], depth), name))
    save("cameras.jpg", tiles)


if __name__ == "__main__":
    main()
