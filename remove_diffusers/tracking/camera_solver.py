"""A camera pose for every frame, from tracked corners: keyframes first, then the rest."""

from dataclasses import replace

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.spatial.transform import Rotation

from remove_diffusers.tracking.bundle import NOISE, Bundle, Observations, adjust

_MIN_TURN_FOR_FOCAL = np.radians(4)
_MAX_UNEXPLAINED = 0.75  # of the tracks' movement
_MIN_PARALLAX = 1.6  # pixels; less may be the tracks' own drift


def solve_cameras(
    seen: Observations, count: int, keyframes: list[int], focal: float
) -> Bundle | None:
    """Poses relative to the first frame's, in units of the background's median depth.

    None if no camera's motion explains the tracks: they lie on water, leaves or reflections.
    """
    host_rows = np.zeros(seen.track.max() + 1)
    host_rows[seen.track] = seen.host_pixel[:, 1]
    # Sideways travel looks the same with near and far swapped; the floor makes low things near.
    guessed_depths = (1 + host_rows / focal).clip(min=0.3)
    unmoved = Bundle(np.tile(np.eye(3), (count, 1, 1)), np.zeros((count, 3)), guessed_depths, focal)
    seen = seen[seen.frame != seen.host]
    guess = _orient(unmoved, seen)

    keys = np.union1d(keyframes, np.linspace(0, count - 1, 12).astype(int))
    at_keys = seen[np.isin(seen.frame, keys)]
    if not len(at_keys.frame):
        return None
    at_keys = replace(
        at_keys, frame=keys.searchsorted(at_keys.frame), host=keys.searchsorted(at_keys.host)
    )
    guess = replace(guess, orientations=guess.orientations[keys], centres=guess.centres[keys])

    best = _adjust(guess, at_keys, travel=False)
    if (parallax := best.large_error(at_keys)) > _MIN_PARALLAX:
        travelled = _adjust(guess, at_keys, travel=True)
        if travelled.large_error(at_keys) < 0.6 * parallax:
            best = travelled

    if best.mean_error(at_keys) > _MAX_UNEXPLAINED * replace(
        guess, orientations=unmoved.orientations[keys]
    ).mean_error(at_keys):
        return None

    # One frame alone cannot tell travel from turning, so its position is interpolated.
    orientations = unmoved.orientations.copy()
    orientations[keys] = best.orientations
    centres = PchipInterpolator(keys, best.centres)(np.arange(count))
    whole = _orient(replace(best, orientations=orientations, centres=centres), seen, keep=keys)
    first_view = np.unique(at_keys.track[at_keys.host == at_keys.host.min()])
    inverse_depth = max(np.median(best.inverse_depths[first_view]), 0.05)
    return replace(
        whole, centres=centres * inverse_depth, inverse_depths=best.inverse_depths / inverse_depth
    )


def _adjust(guess: Bundle, seen: Observations, travel: bool) -> Bundle:
    bundle = adjust(guess, seen, travel, focal=False)
    if Rotation.from_matrix(bundle.orientations).magnitude().max() < _MIN_TURN_FOR_FOCAL:
        return bundle
    return adjust(bundle, seen, travel, focal=True)


def _orient(bundle: Bundle, seen: Observations, keep: np.ndarray | None = None) -> Bundle:
    """Turn each frame in order, but those in `keep`, to face the points that it sees."""
    bundle = replace(bundle, orientations=bundle.orientations.copy())
    frames = np.arange(1, len(bundle.centres))
    for frame in frames if keep is None else np.setdiff1d(frames, keep):
        rows = seen[slice(*seen.frame.searchsorted([frame, frame + 1]))]
        orientation = bundle.orientations[frame - 1]
        if len(rows.frame) >= 4:
            world, camera = _unit(bundle.directions(rows)), _unit(bundle.rays(rows.pixel))
            for _ in range(4):
                misses = bundle.focal * np.linalg.norm(camera @ orientation.T - world, axis=1)
                weights = 1 / (1 + np.square(misses / max(np.median(misses), NOISE)))
                left, _, right = np.linalg.svd((world.T * weights) @ camera)
                orientation = left * [1, 1, np.linalg.det(left @ right)] @ right
        bundle.orientations[frame] = orientation
    return bundle


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
