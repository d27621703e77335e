"""The clean plate as a picture for other tools: the source without its people."""

from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image

from remove_diffusers.background import Plate
from remove_diffusers.background.filters import dilate
from remove_diffusers.background.plate import masked_median
from remove_diffusers.background.surface import same_view
from remove_diffusers.camera import Camera
from remove_diffusers.files import atomic_path
from remove_diffusers.guides import View
from remove_diffusers.video import Video

_FRAMES = 12  # that are held at full size
_MAX_DIFFERENCE = 20  # levels from the plate, beyond which a frame shows something in front of it
_MARGIN = 4  # pixels of the plate around such a place


def write_plates(view: View, path: Path) -> None:
    """The first shot's."""
    view = view.shots[0]
    assert view.scene.motion.camera is not None
    picture = clean_plate(view.video, view.scene.motion.camera, view.scene.plates[0])
    with atomic_path(path) as partial:
        Image.fromarray(picture).save(partial, "PNG", compress_level=1)


def clean_plate(video: Video, camera: Camera, plate: Plate) -> np.ndarray:
    """uint8 (H, W, 3). A plate is made small, for the depth network, so where `camera` is still it
    takes its detail back from the frames that agree with it."""
    small, size = plate.picture.numpy(), plate.camera.size
    if size == video.size or not same_view(plate.camera, camera.resized(size)):
        return small

    def enlarged(mask: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(cv2.resize(255 * mask.byte().numpy(), video.size) > 0)

    frames = video[:: -(-len(video) // _FRAMES)].tensor()
    covered = torch.empty(frames.shape[:3], dtype=torch.bool)
    for frame, mask in zip(frames.numpy(), covered, strict=True):
        difference = cv2.absdiff(cv2.resize(frame, size, interpolation=cv2.INTER_AREA), small)
        differs = torch.from_numpy(difference.max(-1) > _MAX_DIFFERENCE)
        mask.copy_(enlarged(dilate(differs, _MARGIN) | ~plate.seen))
    blurred = cv2.resize(small, video.size, interpolation=cv2.INTER_CUBIC)
    return np.where(covered.all(0)[..., None], blurred, masked_median(frames, covered).numpy())
