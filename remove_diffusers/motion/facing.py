"""Which way a blurred video's people face, read from a sharp picture of its first frame.

Without a face to go by, the landmark model often takes a front for a back. Nobody turns round
without passing side-on, so until then they face as they do in the picture.
"""

from dataclasses import replace

import torch
from scipy.ndimage import median_filter
from torch import Tensor

from remove_diffusers.body.skeleton import other_side
from remove_diffusers.tracking.models import LandmarkModels
from remove_diffusers.tracking.pose import LANDMARK, LANDMARK_NAMES
from remove_diffusers.tracking.tracker import track_people
from remove_diffusers.tracking.tracks import Track, Tracking
from remove_diffusers.video import Video

_SHOULDERS, _HIPS = ([LANDMARK[f"{s}_{j}"] for s in ("left", "right")] for j in ("shoulder", "hip"))
_OTHER_SIDE = [LANDMARK[other_side(name)] for name in LANDMARK_NAMES]
_SIDE_ON = 0.3  # of `_frontality`, which is about 0.7 from the front


def facing_as_in(picture: Video, tracking: Tracking, models: LandmarkModels) -> Tracking:
    """`tracking` of a video that starts on `picture`, scaled and cropped to the video's shape."""
    scale = max(1.0, min(a / b for a, b in zip(picture.size, tracking.size, strict=True)))
    size = round(scale * tracking.size[0]), round(scale * tracking.size[1])
    sharp = [
        each.points[0] / scale for each in track_people(picture.resampled(size), models).people
    ]
    return replace(tracking, people=[_turned(track, sharp) for track in tracking.people])


def _turned(track: Track, sharp: list[Tensor]) -> Track:
    if not (sharp and track.seen[0]):
        return track
    chest = track.points[0, _SHOULDERS].mean(0)
    own = min(sharp, key=lambda points: float((points[_SHOULDERS].mean(0) - chest).norm()))
    torso = (track.points[0, _HIPS].mean(0) - chest).norm()
    wanted, frontality = _frontality(own[None])[0], _frontality(track.points).nan_to_num()
    if (own[_SHOULDERS].mean(0) - chest).norm() > torso / 2 or not wanted.abs() > _SIDE_ON:
        return track

    width = torch.from_numpy(median_filter(frontality.abs().numpy(), 3, mode="nearest"))
    opening = (width > _SIDE_ON).cumprod(0).bool()
    wrong = opening & (frontality * wanted < 0)
    if not wrong[0] and 2 * wrong.sum() <= opening.sum():
        return track  # A brief flip may be the video's own fault, which is for others to report.

    def mixed(values: Tensor, turned: Tensor) -> Tensor:
        return turned.where(wrong.view(-1, *[1] * (values.ndim - 1)), values)

    mirrored = track.points_3d[:, _OTHER_SIDE] * torch.tensor([1, 1, -1])
    return replace(
        track,
        points=mixed(track.points, track.points[:, _OTHER_SIDE]),
        points_3d=mixed(track.points_3d, mirrored),
        visibility=mixed(track.visibility, track.visibility[:, _OTHER_SIDE]),
        hands=track.hands.masked_fill(wrong[:, None, None, None], torch.nan),
    )


def _frontality(points: Tensor) -> Tensor:
    """(T,) from pixels (T, 33, 2): the shoulders' width in torso lengths, negative from behind."""
    across = -points[:, _SHOULDERS].diff(dim=1)[:, 0]
    down = points[:, _HIPS].mean(1) - points[:, _SHOULDERS].mean(1)
    return (across[:, 0] * down[:, 1] - across[:, 1] * down[:, 0]) / down.square().sum(1)
