"""Which keypoints a 2D detector could see from a view's camera, and where."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from remove_diffusers.background.surface import shrunk
from remove_diffusers.body.skeleton import BODY_JOINTS, JOINT, resting_fingers
from remove_diffusers.camera import Camera
from remove_diffusers.guides.keypoints import FACE, HANDS, KEYPOINT, KEYPOINTS, world_keypoints
from remove_diffusers.guides.view import View
from remove_diffusers.motion import Motion
from remove_diffusers.series import bridged, running_median

# Each part's outward direction on the head, and the cosine with the way to the camera below which
# it is hidden. A detector still marks a face in profile, but not its far eye and ear.
_HEAD_PARTS = [
    ([KEYPOINT["nose"], KEYPOINT["left_eye"], KEYPOINT["right_eye"]], (0.0, 0, 1), -0.25),
    (list(range(KEYPOINTS)[FACE]), (0.0, 0, 1), -0.25),
    ([KEYPOINT["left_eye"]], (0.5, 0, 0.87), -0.3),
    ([KEYPOINT["right_eye"]], (-0.5, 0, 0.87), -0.3),
    ([KEYPOINT["left_ear"]], (1.0, 0, 0), -0.75),
    ([KEYPOINT["right_ear"]], (-1.0, 0, 0), -0.75),
]
# Balls that stand for a person who hides another: joints, and radii in metres.
_TRUNK = {"pelvis": 0.14, "spine1": 0.14, "spine2": 0.14, "spine3": 0.14, "head": 0.09}
_MIN_FINGER_BEND = 0.15  # radians from rest, at any one joint, in a hand that was measured
_HAND_GAP = 0.5  # seconds for which a hand stays drawn between two measurements
_FLICKER = 0.1  # seconds; a point that is hidden or shown for less stays as it was
_WALL_PIXELS_ACROSS, _WALL_FRAMES = 320, 32


def view_keypoints(view: View) -> Tensor:
    """Pixels (T, people, 133, 2) in COCO-WholeBody's order, NaN where not seen."""
    camera, motions = view.camera, [person.motion for person in view.scene.people]
    world = torch.stack([world_keypoints(person) for person in view.scene.people], dim=1)
    points = camera.to_camera(world.flatten(1, 2)).view_as(world)
    pixels = camera.project(world.flatten(1, 2)).unflatten(1, world.shape[1:3])
    inside = ((pixels >= 0) & (pixels < torch.tensor(camera.size))).all(-1) & (points[..., 2] > 0)
    inside &= torch.stack([motion.present for motion in motions], dim=1)[..., None]

    hidden = _behind_walls(view, pixels.where(inside[..., None], 0), points[..., 2])
    for index, motion in enumerate(motions):
        others = motions[:index] + motions[index + 1 :]
        hidden[:, index] |= _turned_away(motion, camera) | _unmeasured_hands(motion)
        hidden[:, index] |= _behind_people(points[:, index], others, camera)
    hidden = running_median(hidden.byte(), round(_FLICKER * motions[0].fps)) > 0
    return pixels.where((inside & ~hidden)[..., None], torch.nan)


def _turned_away(motion: Motion, camera: Camera) -> Tensor:
    """(T, 133)."""
    axes, head = (part[:, JOINT["head"]] for part in motion.posed)
    to_camera = -normalize(camera.to_camera(head[:, None]), dim=-1)
    to_camera = (to_camera @ camera.world_to_camera[:, :3, :3] @ axes)[:, 0]
    hidden = torch.zeros(len(motion), KEYPOINTS, dtype=torch.bool)
    for points, outward, least in _HEAD_PARTS:
        hidden[:, points] |= (to_camera @ torch.tensor(outward) < least)[:, None]
    return hidden


def _unmeasured_hands(motion: Motion) -> Tensor:
    """(T, 133). Where nothing is known of a motion's fingers they rest, or hold one pose."""
    bends = (motion.rotations[:, BODY_JOINTS:] - resting_fingers()).unflatten(1, (2, -1))
    hidden = torch.zeros(len(motion), KEYPOINTS, dtype=torch.bool)
    for points, hand in zip(HANDS, bends.unbind(1), strict=True):
        moves = not torch.allclose(hand, hand[:1], atol=1e-3)
        measured = moves & (hand.norm(dim=-1).amax(1) > _MIN_FINGER_BEND)
        hidden[:, points] = ~bridged(measured, _HAND_GAP * motion.fps)[:, None]
    return hidden


def _behind_people(points: Tensor, people: Sequence[Motion], camera: Camera) -> Tensor:
    """(T, N) for points (T, N, 3) in the camera's axes."""
    hidden = torch.zeros(points.shape[:2], dtype=torch.bool)
    radii = torch.tensor(list(_TRUNK.values()))
    for motion in people:
        balls = camera.to_camera(motion.joints[:, [JOINT[name] for name in _TRUNK]])
        along = normalize(points, dim=-1) @ balls.mT  # (T, N, balls)
        crossed = balls.square().sum(-1)[:, None] - along.square() < radii.square()
        in_front = (along > 0) & (along + radii < points.norm(dim=-1, keepdim=True))
        hidden |= (crossed & in_front).any(-1) & motion.present[:, None]
    return hidden


def _behind_walls(view: View, pixels: Tensor, depths: Tensor) -> Tensor:
    """(T, people, 133), by the rule that hides the mesh. With no background, nothing is."""
    hidden, background = torch.zeros_like(depths, dtype=torch.bool), view.scene.background
    if background is None:
        return hidden
    camera = view.camera.resized(shrunk(view.camera.size, _WALL_PIXELS_ACROSS))
    draw = background.renderer(camera, view.options.device)
    x, y = (pixels / torch.tensor(view.camera.size) * torch.tensor(camera.size)).long().unbind(-1)
    for start in range(0, len(camera), _WALL_FRAMES):
        frames = slice(start, start + _WALL_FRAMES)
        at = (torch.arange(len(x[frames]))[:, None, None], y[frames], x[frames])
        wall, seen = (each.cpu()[at] for each in draw(frames))
        hidden[frames] = seen & (wall < (1 - background.tolerance) * depths[frames])
    return hidden
