"""From a person's landmarks to a first 3D motion, by the lifter network."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import normalize

from remove_diffusers.body.skeleton import other_side
from remove_diffusers.camera.pinhole import Camera
from remove_diffusers.motion.calibration import Calibration, calibrate, predicted_up
from remove_diffusers.motion.out_of_frame import standing_where_hidden
from remove_diffusers.motion.prior.inputs import CUE_NAMES, lifter_input, middle, view_frames
from remove_diffusers.motion.prior.network import FPS, KEY_OTHER_SIDE, Prediction
from remove_diffusers.motion.prior.weights import trained
from remove_diffusers.motion.resampled_track import CUES, ResampledTrack
from remove_diffusers.motion.side_swaps import resolve_swaps
from remove_diffusers.series import retime, smooth
from remove_diffusers.tracking import LANDMARK_NAMES, Track, Tracking

_TRUSTED_OPENING = 0.5  # seconds for which the first frames must agree to keep their left and right
_TRACKER_DEPTH = torch.tensor([1, 1, 0.4])  # the tracker's depth is noisier than its x and y
_MIRROR = torch.tensor([-1.0, 1, 1])
_OTHER_CUE = [CUE_NAMES.index(other_side(name)) for name in CUE_NAMES]


@dataclass(frozen=True, eq=False)
class Lifted:
    """The lifter's prediction at one rate, in the world of `calibration.camera`."""

    calibration: Calibration
    camera: Camera
    view: Tensor  # (T, 3, 3) from the world's axes to the prediction's
    landmark_view: Tensor  # (T, 3, 3) from the world's axes to those of the tracker's 3D points
    prediction: Prediction
    hips: Tensor  # (T, 1, 3)

    @property
    def posture(self) -> Tensor:
        """The keys (T, 19, 3) from between the hips, in the world's axes."""
        return self.prediction.joints @ self.view


def lift(
    track: Track, tracking: Tracking, rate: float, learnt: bool, given: Calibration | None = None
) -> Lifted:
    """Without `learnt`, the joints are the tracker's own. A calibration may be `given`."""
    if learnt:
        track = _without_swaps(track, tracking.fps)
    observed, calibration = ResampledTrack.of(track, tracking, FPS), given
    if calibration is None:
        upright = Calibration(tracking.egomotion.focal, torch.tensor([0.0, -1, 0]), False, 0)
        calibration = calibrate(observed, *_predict(observed, upright, tracking.fps), tracking)
    prediction, view = _predict(observed, calibration, tracking.fps, learnt)
    if not given and not calibration.from_lines:
        calibration = replace(calibration, up=predicted_up(observed, prediction, view))

    observed = ResampledTrack.of(track, tracking, rate)
    count, camera = len(observed.seen), calibration.camera(observed)
    prediction = Prediction(
        **{name: retime(x, FPS, rate, count) for name, x in vars(prediction).items()}
    )
    view = retime(view, FPS, rate, count)
    hips = observed.locate_hips(calibration.focal, prediction.joints @ view)
    hips = hips + calibration.travel_scale * observed.travel[:, None]
    axes = calibration.axes
    landmark_view = _landmark_view(observed, calibration.focal) @ axes
    prediction = standing_where_hidden(prediction, view @ axes, observed, rate)
    return Lifted(calibration, camera, view @ axes, landmark_view, prediction, hips @ axes)


def _predict(
    observed: ResampledTrack, calibration: Calibration, fps: float, learnt: bool = True
) -> tuple[Prediction, Tensor]:
    """The prediction, and its axes (T, 3, 3) from the first frame's camera axes."""
    # The lifter takes a camera that is not rolled.
    x, y = normalize(-calibration.up[:2], dim=0).tolist()
    axes = torch.tensor([[y, -x, 0], [x, y, 0], [0, 0, 1]])
    rays = observed.rays(calibration.focal) @ axes.T
    view = view_frames(smooth(middle(rays, "hip")[:, 0], 4)) @ axes
    points_3d = observed.points_3d[:, CUES] @ _landmark_view(observed, calibration.focal) @ view.mT
    travel = calibration.travel_scale * observed.travel[:, None] @ axes.T
    velocity = FPS * smooth(travel.diff(dim=0, append=travel[-1:]), 2)
    visibility, rate = observed.visibility[:, CUES], torch.tensor(fps)
    shown = lifter_input(rays, points_3d, visibility, rate, velocity)
    rays, points_3d = (x[:, _OTHER_CUE] * _MIRROR for x in (rays, points_3d))
    mirrored = lifter_input(rays, points_3d, visibility[:, _OTHER_CUE], rate, velocity * _MIRROR)
    prediction = _averaged(
        *(trained("lifter").predict(x.features, x.guess) for x in (shown, mirrored))
    )
    return prediction if learnt else replace(prediction, joints=shown.guess), view


def _averaged(prediction: Prediction, mirrored: Prediction) -> Prediction:
    """The mean of a prediction and one for the mirror image, which errs differently."""
    return Prediction(
        joints=(prediction.joints + mirrored.joints[:, KEY_OTHER_SIDE] * _MIRROR) / 2,
        spread=(prediction.spread + mirrored.spread[:, KEY_OTHER_SIDE]) / 2,
        planted=(prediction.planted + mirrored.planted[:, [1, 0, 3, 2]]) / 2,
        velocity=(prediction.velocity + mirrored.velocity * _MIRROR) / 2,
        velocity_spread=(prediction.velocity_spread + mirrored.velocity_spread) / 2,
        up=(prediction.up + mirrored.up * _MIRROR) / 2,
    )


def _landmark_view(observed: ResampledTrack, focal: float) -> Tensor:
    """(T, 3, 3) from the first frame's camera axes. The tracker sees a crop as if head-on."""
    hips = middle(observed.rays(focal), "hip") @ observed.rotations.mT
    return view_frames(hips[:, 0]) @ observed.rotations


def _without_swaps(track: Track, fps: float) -> Track:
    points_3d = track.points_3d.where(track.seen[:, None, None], torch.nan) * _TRACKER_DEPTH
    order, signs = resolve_swaps(points_3d, LANDMARK_NAMES, fps, views="z", foreshortened=True)
    opening = _relabelled_opening(order, track.seen, fps)
    order[opening], signs[opening] = torch.arange(order.shape[1]), 1
    return replace(
        track,
        points=track.points.take_along_dim(order[..., None], 1),
        points_3d=signs * track.points_3d.take_along_dim(order[..., None], 1),
        visibility=track.visibility.gather(1, order),
        heat=track.heat.gather(1, order),
    )


def _relabelled_opening(order: Tensor, seen: Tensor, fps: float) -> slice:
    """The first frames, if they are many and `order` exchanges their left and right.

    The guided video starts from the first picture, so its sides are kept, and the change that
    follows becomes a step or a turn. A short opening is more likely the tracker's mistake.
    """
    relabelled = (order != torch.arange(order.shape[1])).any(1) | ~seen
    length = int(relabelled.cumprod(0).sum())
    return slice(length if seen[0] and length >= _TRUSTED_OPENING * fps else 0)
