"""The whole-clip fit of a body to a person's landmarks and the lifter's prediction."""

import math

import torch
from torch import Tensor

from remove_diffusers.body.skeleton import other_side
from remove_diffusers.camera.pinhole import Camera
from remove_diffusers.motion.fault_report import Report, exchanged, find_repairs
from remove_diffusers.motion.fitting import rig, terms
from remove_diffusers.motion.fitting.result import KEY_POINTS, with_floor_height
from remove_diffusers.motion.fitting.solver import Term, shared_spread, solve
from remove_diffusers.motion.fitting.start import initial_state
from remove_diffusers.motion.fitting.state import State
from remove_diffusers.motion.lifting import Lifted
from remove_diffusers.motion.prior.network import LIMB_KEYS
from remove_diffusers.motion.resampled_track import ResampledTrack
from remove_diffusers.series import running_median, smooth
from remove_diffusers.tracking import LANDMARK

# How far, in metres across the view, the tracker usually puts each landmark from the body's point.
_LANDMARK_ERRORS = {
    "*_hip": 0.035,
    "*_knee *_ankle": 0.02,
    "*_shoulder": 0.025,
    "*_elbow *_wrist": 0.02,
    "*_heel *_toe": 0.03,
    "*_index *_pinky": 0.035,
    "nose *_eye *_ear": 0.018,
}
_POINTS = rig.points(" ".join(_LANDMARK_ERRORS))  # the first twelve are the limb keys
_NAMES = [rig.POINT_NAMES[point] for point in _POINTS]
_LANDMARKS = [LANDMARK[name] for name in _NAMES]
_ERRORS = torch.tensor([e for names, e in _LANDMARK_ERRORS.items() for _ in rig.points(names)])
_OTHER_SIDE = [_NAMES.index(other_side(name)) for name in _NAMES]
_FACE, _EARS = rig.points("nose *_eye *_ear"), rig.points("*_ear")
# Landmarks that swap sides together: those that decide, and those that follow.
_GROUPS = [
    ("*_hip *_shoulder", "*_eye *_ear"),
    ("*_knee *_ankle", "*_heel *_toe"),
    ("*_elbow *_wrist", "*_index *_pinky"),
]
# Metres by which the lifter's limbs, its feet and hands, and its torso differ from our body's.
_RIG_TOLERANCE = torch.tensor([0.008] * LIMB_KEYS + [0.02] * 4 + [0.06] * 3)[:, None]
_MAX_TURN_RATE = math.radians(800)  # a second
_RAW_ERROR = 0.06  # metres by which the tracker's own 3D joints are off
_FACE_ERROR = 0.05  # and its 3D face landmarks
_OUTLIER, _RAW_OUTLIER = 2.0, 5.0  # standard deviations beyond which a landmark counts less
_FIRST_FRAME_WEIGHT, _FIRST_FRAME_OUTLIER = 8, 80
_ACCELERATION_ERROR = 2.0  # m/s² from the lifter's accelerations
_MIN_VISIBILITY = 0.3
_SHARP_HEAT = 0.85  # a landmark's error grows about as the inverse square of its heat below this
_CLOSE_UP = 1.0  # metres across the picture's shorter side
_FLOOR_TILT = 0.02  # radians by which the floor may differ from the lifter's level
_SLIDE = 0.4  # m/s beyond which a foot that the lifter calls planted is taken to move
# A landmark is clear from this visibility and heat, unless it leaves its neighbours in time by
# more than a body can. The body then stays within `_LEASH` of it, whatever the priors say.
_CLEAR_VISIBILITY, _CLEAR_HEAT = 0.7, 0.45
_JUMP, _MAX_ACCELERATION = 0.05, 120  # metres; m/s²
_LEASH, _LEASH_ERROR = 0.04, 0.002  # metres across the view


def _columns(names: str) -> list[int]:
    return [_POINTS.index(point) for point in rig.points(names)]


def _spread(frames: int, tilts: bool) -> Tensor:
    # Frames share their errors, so the prior on the floor's tilt tightens with their number.
    return shared_spread(lengths=0.5, tilt=_FLOOR_TILT / frames**0.5 if tilts else 1e-5)


def fit_to_landmarks(observed: ResampledTrack, lifted: Lifted, fps: float) -> State:
    """The body on the tracker's own joints, with no repair."""
    weight = observed.visibility[:, _LANDMARKS, None].double() / _ERRORS[:, None]
    pixels, tolerance = (
        observed.pixels[:, _LANDMARKS],
        torch.full((len(weight), 1, 1), _RAW_OUTLIER),
    )
    whiten = lifted.view[:, None].double().expand(-1, LIMB_KEYS, 3, 3) / _RAW_ERROR
    posture = lifted.posture[:, :LIMB_KEYS]
    evidence = [
        terms.reprojection(_POINTS, lifted.camera, pixels, weight, tolerance),
        terms.posture(KEY_POINTS[:LIMB_KEYS], terms.HIPS, posture, whiten),
        terms.positions(terms.HIPS, lifted.hips.expand(-1, 2, 3), torch.ones(len(weight), 1, 1)),
        terms.angle_prior(fps, limits=False),
    ]
    start = initial_state(lifted.hips + lifted.posture).within_limits()
    return with_floor_height(solve(start, evidence, 5, _spread(len(start), False)))


def fit_and_repair(
    observed: ResampledTrack, lifted: Lifted, fps: float, hands: Term, tilts: bool
) -> tuple[State, Report]:
    """The most probable physically valid motion, given landmarks that may be wrong.

    With `tilts` the floor may slope, which corrects the lifter's estimate of up.
    """
    prediction, view = lifted.prediction, lifted.view[:, None].double()
    frame_weight, spread = terms.frame_weight(fps), _spread(len(view), tilts)
    keys = lifted.hips + lifted.posture
    order, flipped = _match_sides(observed, lifted.camera.project(keys[:, :LIMB_KEYS]))
    pixels = observed.pixels.take_along_dim(order[..., None], 1)
    visibility, heat = observed.visibility.gather(1, order), observed.heat.gather(1, order)
    visibility[:, -len(_FACE) :] *= ~flipped[:, None]

    confidence = (visibility * (heat / _SHARP_HEAT).clamp(max=1)) ** 2
    weight = frame_weight * confidence[..., None].double() / _ERRORS[:, None]
    weight[:, -len(_FACE) :] *= _closeness(keys, lifted.camera)
    tolerance = torch.full((len(weight), 1, 1), _OUTLIER)
    # The guided video starts from the first frame's picture, so its landmarks weigh more.
    first = _FIRST_FRAME_WEIGHT * frame_weight * (2 * visibility[0]).clamp(max=1) ** 2 / _ERRORS
    weight[0, :LIMB_KEYS, 0], tolerance[0] = first[:LIMB_KEYS], _FIRST_FRAME_OUTLIER
    posture = frame_weight / prediction.spread.add(_RIG_TOLERANCE)[..., None] * view
    step_error = 5 * prediction.velocity_spread.add(0.02)[:, None, :, None] / fps
    stride = (prediction.velocity[:, None] @ lifted.view / fps).expand(-1, 2, 3)
    guide = smooth((stride.cumsum(0) - stride)[:, :1] + lifted.posture, 0.06 * fps)
    clear = (visibility > _CLEAR_VISIBILITY) & (heat > _CLEAR_HEAT)
    evidence = [
        terms.reprojection(_POINTS, lifted.camera, pixels, weight, tolerance),
        _leash(keys, pixels[:, :LIMB_KEYS], clear[:, :LIMB_KEYS], lifted.camera, fps),
        terms.posture(KEY_POINTS, terms.HIPS, lifted.posture, posture),
        terms.steps(terms.HIPS, stride, frame_weight / step_error * view),
        terms.positions(terms.HIPS, lifted.hips.expand(-1, 2, 3), torch.ones(len(weight), 1, 1)),
        _head_direction(observed, lifted, frame_weight * ~flipped),
        hands,
        terms.smoothness(fps, _ACCELERATION_ERROR, guide),
        terms.angle_prior(fps),
        terms.self_collision(fps),
        terms.turning_limit(_MAX_TURN_RATE / fps),
    ]
    state = with_floor_height(solve(initial_state(keys).within_limits(), evidence, 3, spread))

    planted = prediction.planted.sigmoid().double() * _resting(state, lifted.view, fps)
    feet_in_view = visibility[:, _columns("*_ankle")].amax(1, keepdim=True) > _MIN_VISIBILITY
    evidence += [terms.foot_contact(planted * feet_in_view, fps), terms.ground(planted, fps)]
    state = solve(state, evidence, 5, spread)

    fitted = state.pose()[1][:, _POINTS[:LIMB_KEYS]]
    seen = _at_depth_of(fitted, observed.pixels[:, _LANDMARKS[:LIMB_KEYS]], lifted.camera)
    known = observed.visibility[:, _LANDMARKS[:LIMB_KEYS]] > _MIN_VISIBILITY
    return state, find_repairs(seen, known, fitted, planted[:, :2] > 0.5, fps)


def _leash(keys: Tensor, pixels: Tensor, clear: Tensor, camera: Camera, fps: float) -> Term:
    """Keeps the limb joints, near `keys`, on their `pixels` (T, 12, 2) where `clear`."""
    metres = camera.to_camera(keys)[..., 2:].mean(1, keepdim=True) / camera.K[0, 0, 0]
    flat = (pixels - pixels[:, :2].mean(1, keepdim=True)) * metres
    possible = (flat - running_median(flat, 2)).norm(dim=-1) < _JUMP + _MAX_ACCELERATION / fps**2
    weight = terms.frame_weight(fps) * (clear & possible) / _LEASH_ERROR
    return terms.leash(_POINTS[:LIMB_KEYS], camera, pixels, weight, _LEASH)


def _closeness(keys: Tensor, camera: Camera) -> Tensor:
    """(T, 1, 1): over 1 in a close-up, where only the face says how large the person is."""
    depth = camera.to_camera(keys)[..., 2:].mean(1, keepdim=True).clamp(min=0.2)
    return (_CLOSE_UP * camera.K[0, 0, 0] / depth / min(camera.size)).clamp(min=1)


def _resting(state: State, view: Tensor, fps: float) -> Tensor:
    """(T, 4): near 1 for feet that hardly move across the view, and near 0 for a rider's."""
    feet = state.pose()[1][:, terms.FEET]
    velocity = fps * feet.diff(dim=0, append=feet[-1:]) @ view.double().mT
    speed = running_median(velocity[..., :2].norm(dim=-1), round(0.05 * fps))
    return 1 / (1 + (speed / _SLIDE) ** 6)


def _match_sides(observed: ResampledTrack, predicted: Tensor) -> tuple[Tensor, Tensor]:
    """Each point's landmark (T, n), with sides as `predicted`, and where the torso was flipped."""
    pixels = observed.pixels[:, _LANDMARKS]
    order = torch.tensor(_LANDMARKS).repeat(len(pixels), 1)
    wrong = [exchanged(pixels, predicted, _OTHER_SIDE, _columns(tell)) for tell, _ in _GROUPS]
    for frames, group in zip(wrong, _GROUPS, strict=True):
        for column in _columns(" ".join(group)):
            order[frames, column] = _LANDMARKS[_OTHER_SIDE[column]]
    return order, wrong[0]


def _head_direction(observed: ResampledTrack, lifted: Lifted, frame_weight: Tensor) -> Term:
    """From the 3D face landmarks, since 2D ones fit a head turned towards us or away."""
    face = observed.points_3d[:, _LANDMARKS[-len(_FACE) :]]
    face = (face - face[:, -2:].mean(1, keepdim=True)) @ lifted.landmark_view
    weight = frame_weight * observed.visibility[:, LANDMARK["nose"]] / _FACE_ERROR
    whiten = weight[:, None, None, None].double() * lifted.view[:, None]
    return terms.posture(_FACE, _EARS, face, whiten)


def _at_depth_of(points: Tensor, pixels: Tensor, camera: Camera) -> Tensor:
    """World points (T, n, 3) moved across the view until they show at `pixels`."""
    shift = (
        (pixels - camera.project(points)) * camera.to_camera(points)[..., 2:] / camera.K[0, 0, 0]
    )
    return points + shift @ camera.world_to_camera[:, :2, :3].double()
