"""Bundle adjustment: the camera poses, point depths and focal length that best explain tracks.

Pixels are counted from the principal point. A track is a ray in the frame where it began, its
host, and an inverse depth along that ray, so points at infinity need no special care.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve
from scipy.spatial.transform import Rotation

NOISE = 0.3  # pixels that a good track is off by
_STEP_SPREAD = 0.05  # how far a camera usually travels between poses, in background depths
_TILT_SPREAD = 0.005  # radians that it pitches or rolls; rising looks much like pitching
_DEPTH_SPREAD = 0.5  # of inverse depths about their guess
_FOCAL_SPREAD = 0.1  # of the log focal length; tight, as one track's errors repeat in each frame


@dataclass(frozen=True, eq=False)
class Observations:
    """Where tracks were seen: one row for each track in each frame."""

    frame: np.ndarray  # (N,)
    track: np.ndarray  # (N,)
    pixel: np.ndarray  # (N, 2)
    host: np.ndarray  # (N,) the frame in which that track began
    host_pixel: np.ndarray  # (N, 2)

    def __getitem__(self, rows: np.ndarray | slice) -> "Observations":
        return Observations(**{name: column[rows] for name, column in vars(self).items()})


@dataclass(frozen=True, eq=False)
class Bundle:
    orientations: np.ndarray  # (T, 3, 3) camera to world
    centres: np.ndarray  # (T, 3)
    inverse_depths: np.ndarray  # (tracks,)
    focal: float

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        return np.column_stack([pixels / self.focal, np.ones(len(pixels))])

    def directions(self, seen: Observations) -> np.ndarray:
        """(N, 3) world vectors from the camera of each observation towards its point."""
        host_ray = np.einsum("nij,nj->ni", self.orientations[seen.host], self.rays(seen.host_pixel))
        baseline = self.centres[seen.host] - self.centres[seen.frame]
        return host_ray + self.inverse_depths[seen.track, None] * baseline

    def in_camera(self, seen: Observations) -> np.ndarray:
        points = np.einsum("nji,nj->ni", self.orientations[seen.frame], self.directions(seen))
        points[:, 2] = points[:, 2].clip(min=0.05)
        return points

    def errors(self, seen: Observations) -> np.ndarray:
        """(N, 2) pixels from where each point was seen to where the bundle puts it."""
        points = self.in_camera(seen)
        return self.focal * points[:, :2] / points[:, 2:] - seen.pixel

    def mean_error(self, seen: Observations) -> float:
        """In pixels, with no lost track counting for more than a few."""
        return float(np.hypot(*self.errors(seen).T).clip(max=5).mean())

    def large_error(self, seen: Observations) -> float:
        """The pixels that a tenth of the observations are off by: few points may be near ones."""
        return float(np.quantile(np.hypot(*self.errors(seen).T), 0.9))


def adjust(guess: Bundle, seen: Observations, travel: bool, focal: bool, steps: int = 25) -> Bundle:
    """Refine the orientations and, as asked, the centres with the depths, and the focal length.

    The first pose stays. What the observations leave open stays near `guess`.
    """
    poses, tracks = len(guess.centres), len(guess.inverse_depths)
    free = np.r_[np.tile([True] * 3 + [travel] * 3, poses), np.full(tracks, travel), focal]
    free[:6] = False
    priors = sparse.block_diag(
        [
            sparse.kron(
                sparse.eye(poses - 1, poses, 1) - sparse.eye(poses - 1, poses),
                np.diag([1 / _TILT_SPREAD, 0, 1 / _TILT_SPREAD] + [1 / _STEP_SPREAD] * 3),
            ),
            sparse.eye(tracks) / _DEPTH_SPREAD,
            [[1 / _FOCAL_SPREAD]],
        ]
    )
    bundle = guess
    for _ in range(steps):
        # Tracks that fit badly, as in generated video, must count for less against the priors.
        errors = bundle.errors(seen)
        noise = max(NOISE, 2 * float(np.median(np.hypot(*errors.T))))
        errors /= noise
        weights = np.repeat((1 + np.square(errors).sum(axis=1)) ** -0.5, 2)
        turned = Rotation.from_matrix(bundle.orientations)
        steps_turned = (turned[1:] * turned[:-1].inv()).as_rotvec()
        departure = np.r_[
            np.hstack([np.r_[[[0, 0, 0]], steps_turned].cumsum(axis=0), bundle.centres]).ravel(),
            bundle.inverse_depths - guess.inverse_depths,
            np.log(bundle.focal / guess.focal),
        ]
        rows = sparse.vstack([sparse.diags(weights / noise) @ _jacobian(bundle, seen), priors])
        jacobian = rows.tocsc()[:, free]
        residuals = np.r_[weights * errors.ravel(), priors @ departure]
        gradient = jacobian.T @ residuals
        normal = jacobian.T @ jacobian + sparse.eye(len(gradient))  # holds poses that saw nothing
        step = np.zeros(len(free))
        step[free] = -spsolve(normal.tocsc(), gradient, permc_spec="MMD_AT_PLUS_A")
        turns, moves = np.split(step[: 6 * poses].reshape(poses, 6), 2, axis=1)
        bundle = replace(
            bundle,
            orientations=Rotation.from_rotvec(turns).as_matrix() @ bundle.orientations,
            centres=bundle.centres + moves,
            inverse_depths=(bundle.inverse_depths + step[6 * poses : -1]).clip(min=0),
            focal=float(np.clip(bundle.focal * np.exp(step[-1]), guess.focal / 3, guess.focal * 3)),
        )
        if -step[free] @ gradient < 2e-5 * len(residuals):
            break
    return bundle


def _jacobian(bundle: Bundle, seen: Observations) -> sparse.csr_matrix:
    """(2N, 6T + tracks + 1): errors by each pose's turn and move, each depth, and the log focal."""
    points = bundle.in_camera(seen)
    on_plane = points[:, :2] / points[:, 2:]
    to_camera = bundle.orientations[seen.frame].transpose(0, 2, 1)
    by_direction = to_camera[:, :2] - on_plane[..., None] * to_camera[:, 2:]
    by_direction *= bundle.focal / points[:, 2:, None]  # (N, 2, 3)

    host = bundle.orientations[seen.host]
    host_ray = np.einsum("nij,nj->ni", host, bundle.rays(seen.host_pixel))
    by_move = by_direction * bundle.inverse_depths[seen.track, None, None]
    baseline = bundle.centres[seen.host] - bundle.centres[seen.frame]
    values = np.concatenate(
        [
            np.cross(by_direction, bundle.directions(seen)[:, None]),
            -by_move,
            np.cross(host_ray[:, None], by_direction),
            by_move,
            by_direction @ baseline[..., None],
            by_direction @ (host[..., 2] - host_ray)[..., None]
            + bundle.focal * on_plane[..., None],
        ],
        axis=2,
    )
    first_depth = 6 * len(bundle.centres)
    last = first_depth + len(bundle.inverse_depths)
    columns = np.column_stack(
        [
            6 * seen.frame[:, None] + np.arange(6),
            6 * seen.host[:, None] + np.arange(6),
            first_depth + seen.track,
            np.full(len(points), last),
        ]
    ).repeat(2, axis=0)
    row_starts = np.arange(len(columns) + 1) * columns.shape[1]
    return sparse.csr_matrix(
        (values.ravel(), columns.ravel(), row_starts), shape=(len(columns), last + 1)
    )
