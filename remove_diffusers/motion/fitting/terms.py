"""The fit's cost terms: evidence from the picture or the joints, and priors on motion.

Each function returns a term for `solve`. A weight is one over a standard deviation, per frame.
"""

import roma
import torch
from torch import Tensor

from remove_diffusers.camera.pinhole import Camera
from remove_diffusers.motion.fitting import rig
from remove_diffusers.motion.fitting.solver import Term, Window
from remove_diffusers.motion.fitting.state import FLOOR, TURN
from remove_diffusers.motion.prior.network import KEY, KEY_NAMES

# Standard deviations for one frame at 30 fps.
_SOLE_ERROR, _SINK_ERROR, _HOVER_ERROR, _COLLISION_ERROR = 0.01, 0.006, 0.04, 0.008  # metres
_PLANTED_SPEED = 0.012  # m/s
_LIMIT_ERROR = 0.03  # radians
_ANGLE_RATE = 7  # an angle's spreads a second
_STEP_HEIGHT, _JUMP_HEIGHT = 0.06, 0.1  # metres above which the floor stops attracting

HIPS = rig.points("*_hip")
FEET = rig.points("*_ankle *_foot")
_SOLES = rig.points("*_heel *_foot")
_SMOOTHED = rig.points(" ".join([*KEY_NAMES[:16], "head", "nose"]))
_GUIDES = [*range(16), KEY["skull"], KEY["skull"]]
# The flesh between each point and a floor that it rests on, in metres.
_PADDING = {
    "*_heel": 0.03,
    "*_foot": 0.025,
    "*_toe": 0.018,
    "*_ankle": 0.035,
    "*_knee": 0.05,
    "*_hip": 0.08,
    "spine2": 0.07,
    "*_shoulder": 0.05,
    "*_elbow": 0.035,
    "*_wrist": 0.025,
    "*_hand": 0.02,
    "head": 0.09,
}
PADDED = rig.points(" ".join(_PADDING))
PADDING = torch.tensor([metres for name, metres in _PADDING.items() for _ in rig.points(name)])
# Points that keep out of a capsule: its two ends and its radius. All are well inside the skin,
# so that a hand that rests on the body is left alone.
_OBSTACLES = [
    ("*_elbow *_wrist *_hand", "pelvis spine3", 0.11),
    ("*_wrist *_hand", "neck head", 0.08),
    ("left_knee left_ankle", "right_knee right_ankle", 0.07),
    ("right_knee right_ankle", "left_knee left_ankle", 0.07),
]
_COLLIDERS, _STARTS, _ENDS = torch.tensor(
    [(point, *rig.points(ends)) for names, ends, _ in _OBSTACLES for point in rig.points(names)]
).T
_RADII = torch.tensor([radius for names, _, radius in _OBSTACLES for _ in rig.points(names)])


def frame_weight(fps: float) -> float:
    """The weight of one frame, such that a second weighs the same at any rate."""
    return (30 / fps) ** 0.5


def _cauchy(error: Tensor, tolerance: float) -> Tensor:
    """Robust weights (..., 1), which fall for errors (..., k) beyond `tolerance`."""
    return (1 + error.square().sum(-1, keepdim=True) / tolerance**2).rsqrt()


def positions(points: list[int], targets: Tensor, weight: Tensor) -> Term:
    """Points lie at `targets` (T, n, 3), with `weight` (T, n, 1 or 3)."""

    def term(window: Window) -> None:
        scale = weight[window.frames]
        error = window.points[:, points] - targets[window.frames]
        window.add(scale * error, scale[..., None] * window.derivatives[:, points])

    return term


def posture(points: list[int], about: list[int], targets: Tensor, whiten: Tensor) -> Term:
    """Points lie at `targets` (T, n, 3) from the middle of others, with `whiten` (T, n, 3, 3)."""

    def term(window: Window) -> None:
        relative, derivative = (
            x[:, points] - x[:, about].mean(1, keepdim=True)
            for x in (window.points, window.derivatives)
        )
        scale = whiten[window.frames]
        error = (scale @ (relative - targets[window.frames])[..., None])[..., 0]
        window.add(error, scale @ derivative)

    return term


def reprojection(
    points: list[int], camera: Camera, pixels: Tensor, weight: Tensor, tolerance: Tensor
) -> Term:
    """Points show at `pixels` (T, n, 2). `weight` (T, n, 1) is per metre across the view.

    Errors beyond `tolerance` (T, 1, 1) standard deviations are taken for the tracker's mistakes.
    """

    def term(window: Window) -> None:
        error, across = _off_rays(window, points, camera, pixels)
        scale = weight[window.frames]
        scale = scale * _cauchy(scale * error / tolerance[window.frames], 1)
        window.add(scale * error, scale[..., None] * across @ window.derivatives[:, points])

    return term


def leash(points: list[int], camera: Camera, pixels: Tensor, weight: Tensor, reach: float) -> Term:
    """Points show within `reach` metres of `pixels` (T, n, 2), with `weight` (T, n).

    Unlike `reprojection`, the pull does not fade with distance (Huber's loss).
    """

    def term(window: Window) -> None:
        error, across = _off_rays(window, points, camera, pixels)
        distance = error.norm(dim=-1, keepdim=True).clamp(min=1e-9)
        excess = (distance - reach).clamp(min=0)
        scale = weight[window.frames, :, None] * (excess > 0) * _cauchy(excess, reach).sqrt()
        if scale.any():
            outward = (scale * error / distance)[..., None, :] @ across
            window.add(scale * excess, outward @ window.derivatives[:, points])

    return term


def _off_rays(
    window: Window, points: list[int], camera: Camera, pixels: Tensor
) -> tuple[Tensor, Tensor]:
    """Metres (t, n, 2) from points to their pixels across the view, and the slope (t, n, 2, 3)."""
    view = camera[window.frames]
    rays = (pixels[window.frames] - view.K[:, None, :2, 2]) / view.K[:, None, :1, 0]
    seen = view.to_camera(window.points[:, points])
    depth = seen[..., 2:].clamp(min=0.2)
    slope, axes = seen[..., :2] / depth, view.world_to_camera[:, None, :3, :3].double()
    return depth * (slope - rays), axes[..., :2, :] - slope[..., None] * axes[..., 2:, :]


def steps(points: list[int], targets: Tensor, whiten: Tensor) -> Term:
    """Points move by `targets` (T, n, 3) to the next frame, with `whiten` (T, n, 3, 3)."""

    def term(window: Window) -> None:
        scale, derivative = whiten[window.frames][:-1], window.derivatives[:, points]
        error = window.points[:, points].diff(dim=0) - targets[window.frames][:-1]
        window.add(scale @ error[..., None], -scale @ derivative[:-1], scale @ derivative[1:])

    return term


def foot_contact(planted: Tensor, fps: float) -> Term:
    """Ankles and balls stay where they are, weighted by their contact probabilities (T, 4)."""
    contact = planted.minimum(planted.roll(-1, 0)) if fps < 20 else planted  # a longer step
    speed = _PLANTED_SPEED + 5 * _PLANTED_SPEED * (1 - contact) / (contact + 1e-3)  # m/s
    whiten = (frame_weight(fps) * fps / speed)[..., None, None] * torch.eye(3)
    return steps(FEET, whiten.new_zeros(len(planted), len(FEET), 3), whiten)


def smoothness(fps: float, usual: float, guide: Tensor) -> Term:
    """Accelerations are within about `usual` m/s² of those of the keys `guide` (T, 19, 3).

    Pulling them towards zero instead would slow every swing and kick.
    """
    guide = guide[:, _GUIDES].double()

    def term(window: Window) -> None:
        error = (window.points[:, _SMOOTHED] - guide[window.frames]).diff(n=2, dim=0) * (
            fps**2 / usual
        )
        scale = frame_weight(fps) * _cauchy(error, 1).sqrt()
        change = (scale * fps**2 / usual)[..., None]
        derivative = window.derivatives[:, _SMOOTHED]
        stencil = (
            change * derivative[:-2],
            -2 * change * derivative[1:-1],
            change * derivative[2:],
        )
        window.add(scale * error, *stencil)

    return term


def angle_prior(fps: float, limits: bool = True) -> Term:
    """Angles stay near rest, change slowly, and keep inside their `limits`."""
    weight = frame_weight(fps)

    def term(window: Window) -> None:
        angles = window.state.angles
        window.add_angles(angles - rig.RESTING, weight / rig.ANGLE_SPREAD)
        window.add_angles(
            angles.diff(dim=0), weight * fps / (_ANGLE_RATE * rig.ANGLE_SPREAD), (-1, 1)
        )
        excess = angles - angles.clamp(rig.LOWEST, rig.HIGHEST)
        window.add_angles(excess, weight * (excess != 0) / (_LIMIT_ERROR * (1 if limits else 10)))

    return term


def heights(points: Tensor, floor: Tensor) -> Tensor:
    """How far points (..., 3) are above the floor of a `State`."""
    return points[..., 1] - floor[0] * points[..., 0] - floor[1] * points[..., 2] - floor[2]


def ground(planted: Tensor, fps: float) -> Term:
    """Nothing is under the floor, and heels and balls that are `planted` (T, 4) rest on it."""
    weight = frame_weight(fps)
    soles = [PADDED.index(point) for point in _SOLES]
    # Someone on tiptoe holds their heel still too, so a heel is held down more gently.
    firmness = torch.tensor([0.4, 0.4, 1, 1]) / _SOLE_ERROR

    def term(window: Window) -> None:
        points, floor = window.points[:, PADDED], window.state.floor
        clearance = heights(points, floor) - PADDING
        scale = (clearance < 0) / torch.tensor(_SINK_ERROR, dtype=points.dtype)
        # A foot that rests well above the floor is on a step.
        on_floor = _cauchy(clearance[:, soles, None], _STEP_HEIGHT)[..., 0] ** 2
        scale[:, soles] = scale[:, soles].maximum(planted[window.frames] * firmness * on_floor)
        # A weak pull on the lowest point stops hovering without lowering a jump.
        least, lowest = clearance.min(1, keepdim=True)
        pull = _cauchy(least, _JUMP_HEIGHT) ** 2 / _HOVER_ERROR
        scale = scale.scatter_reduce(1, lowest, pull, "amax")
        normal = torch.stack([-floor[0], floor.new_ones(()), -floor[1]])
        derivative = normal @ window.derivatives[:, PADDED]
        derivative[..., FLOOR] = -torch.nn.functional.pad(points[..., ::2], (0, 1), value=1)
        window.add(weight * scale * clearance, weight * scale[..., None] * derivative)

    return term


def penetrations(points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For each point and capsule: the depth inside, the outward normal, the place on the axis."""
    start, axis = points[:, _STARTS], points[:, _ENDS] - points[:, _STARTS]
    away = points[:, _COLLIDERS] - start
    along = ((away * axis).sum(-1) / axis.square().sum(-1)).clamp(0, 1)[..., None]
    away = away - along * axis
    distance = away.norm(dim=-1).clamp(min=1e-6)
    return (_RADII - distance).clamp(min=0), away / distance[..., None], along


def self_collision(fps: float) -> Term:
    """Limbs do not pass through the torso, the head or each other."""

    def term(window: Window) -> None:
        depth, out, along = penetrations(window.points)
        if depth.any():
            d = window.derivatives
            apart = d[:, _COLLIDERS] - d[:, _STARTS].lerp(d[:, _ENDS], along[..., None])
            scale = frame_weight(fps) * (depth > 0) / _COLLISION_ERROR
            window.add(scale * depth, -scale[..., None] * (out[..., None] * apart).sum(2))

    return term


def turning_limit(radians_a_frame: float) -> Term:
    """The pelvis turns no faster than this."""

    def term(window: Window) -> None:
        orientation = window.state.orientation
        turn = roma.rotmat_to_rotvec(orientation[1:] @ orientation[:-1].mT)
        angle = turn.norm(dim=-1, keepdim=True)
        if (angle > radians_a_frame).any():
            scale = (angle > radians_a_frame) / (0.005 * radians_a_frame)
            derivative = torch.zeros_like(window.derivatives[1:, 0, 0])
            derivative[:, TURN] = scale * turn / angle.clamp(min=1e-9)
            window.add(scale * (angle - radians_a_frame), -derivative, derivative)

    return term
