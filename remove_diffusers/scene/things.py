"""Sightings joined into things that move, each at a plausible distance."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
import torch

from remove_diffusers.background import Background, PeopleMasks, Plate
from remove_diffusers.camera import Camera
from remove_diffusers.motion import Motion
from remove_diffusers.rendering import Things
from remove_diffusers.rendering.clothes import THICKNESS, joint_poses, rays_through
from remove_diffusers.rendering.limbs import CARRIERS, HANDS, Limbs
from remove_diffusers.rendering.silhouettes import Silhouettes
from remove_diffusers.scene.broken_parts import PARTS
from remove_diffusers.scene.lookalikes import common_looks, find_lookalikes
from remove_diffusers.scene.people import Filmed
from remove_diffusers.scene.sightings import Sighting, find_sightings
from remove_diffusers.series import fill_gaps, running_median, smooth, spans
from remove_diffusers.video import Video

_FASTEST = 1.0  # widths of the picture a second, beyond where a thing was heading
_LONGEST_GAP, _SHORTEST_LIFE, _GRIP_TIME, _SMOOTHING = 0.3, 0.25, 0.2, 0.1  # seconds
_FEWEST_SIGHTINGS = 4
_LEAST_TRAVEL = 3.0  # its own radii
_GRIP, _REACH = 0.1, 1.0  # metres from a hand, and from a body
_ON_LIMB = 0.2  # metres from the middle of one
_ALWAYS_HELD = 0.8  # of its sightings
_CLEARANCE = 0.97  # of the background's depth
_CARRYING = [index for index, part in enumerate(PARTS) if "foot" not in part]

Row = tuple[int, Silhouettes, np.ndarray, tuple[int, int]]
"""A frame, and the outline, the pose and the holder that `Things` has for it."""


def find_things(
    video: Video,
    people: list[Filmed],
    masks: PeopleMasks,
    background: Background,
    plates: list[Plate],
) -> Things | None:
    """What moves in `video` and is nobody. No network runs: depth comes from what it touches."""
    camera = people[0].motion.camera
    assert camera is not None
    behind = _Behind(background, plates[0].camera)
    paths = list(_linked(find_sightings(video, camera, plates, masks), video.fps))
    # A glimpse is enough to know a thing by, but a patch that lasts and stays is no thing.
    brief = _shortest(video.fps)
    seeds = [p for p in paths if len(p) < brief or _travel(p, people, behind) > _LEAST_TRAVEL]
    again = _linked(find_lookalikes(video, common_looks(seeds, brief), masks), video.fps)
    if found := [s for path in again if _is_loose(path, people) for s in path]:
        paths = list(_linked(_merged(found, [s for path in paths for s in path]), video.fps))
    rows = sorted((r for path in paths for r in _placed(path, people, behind)), key=lambda r: r[0])
    if not rows:
        return None
    frames, outlines, poses, holders = zip(*rows, strict=True)
    joined = np.array(frames), Silhouettes.joined(outlines), np.stack(poses), np.array(holders)
    return Things(video.fps, len(video), *joined)


def _shortest(fps: float) -> float:
    """The fewest sightings that make a thing."""
    return max(_FEWEST_SIGHTINGS, _SHORTEST_LIFE * fps)


def _merged(whole: list[Sighting], parts: list[Sighting]) -> list[Sighting]:
    """Both in order of frames, less the `parts` that lie in one of `whole`."""
    by_frame = defaultdict(list)
    for each in whole:
        by_frame[each.frame].append(each)
    apart = (
        part
        for part in parts
        if all(
            np.linalg.norm(part.centre - x.centre) > x.radius + part.radius / 2
            for x in by_frame[part.frame]
        )
    )
    return sorted([*whole, *apart], key=lambda each: each.frame)


def _is_loose(path: list[Sighting], people: list[Filmed]) -> bool:
    """Whether it moves on its own or with a hand, and not with a limb as a shoe or a face does."""
    for motion in (each.motion for each in people):
        if len(beside := [s for s in path if motion.present[s.frame]]) > len(path) / 2:
            limbs = [Limbs.of(motion, sighting.frame) for sighting in beside]
            offsets = [
                (s.centre - x.places.mean(axis=0)) * x.depths.mean(axis=0)[:, None] / x.focal
                for s, x in zip(beside, limbs, strict=True)
            ]
            distances = np.percentile(np.linalg.norm(offsets, axis=-1), 80, axis=0)
            wandering = np.ptp(offsets, axis=0).max(axis=1)
            if distances[HANDS].min() > _ON_LIMB > min(distances.min(), wandering.min()):
                return False
    return len(path) >= _shortest(people[0].motion.fps)


def _travel(path: list[Sighting], people: list[Filmed], behind: "_Behind") -> float:
    """How far it goes across the background, in its own radii."""
    places = [behind.look(people[0].motion, s.frame, s.centre[None])[0][0] for s in path]
    return float(np.linalg.norm(np.ptp(places, axis=0)) / np.median([s.radius for s in path]))


def _linked(sightings: Iterable[Sighting], fps: float) -> Iterator[list[Sighting]]:
    """Each sighting continues the path that was heading nearest to it, or starts one."""
    paths: list[list[Sighting]] = []

    def miss(path: list[Sighting], new: Sighting) -> float:
        last, before = path[-1], path[-2:][0]
        frames = new.frame - last.frame
        if not frames or not 1 / 2.5 < new.radius / last.radius < 2.5:
            return np.inf
        step = (last.centre - before.centre) / max(1, last.frame - before.frame)
        apart = min(np.linalg.norm(last.centre + n * step - new.centre) for n in (0, frames))
        return float(apart) / (last.radius + new.radius + _FASTEST / fps)

    for new in sightings:
        oldest = new.frame - max(1, _LONGEST_GAP * fps)
        yield from (path for path in paths if path[-1].frame < oldest)
        paths = [path for path in paths if path[-1].frame >= oldest]
        misses = [miss(path, new) for path in paths]
        if min(misses, default=1) < 1:
            paths[int(np.argmin(misses))].append(new)
        else:
            paths.append([new])
    yield from paths


class _Behind:
    """The background's depth along any ray of the source camera."""

    def __init__(self, background: Background, view: Camera) -> None:
        self._view, self._depth = view, background.draw(view)[0][0].numpy()

    def look(self, motion: Motion, frame: int, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where `places` (N, 2) lie on the plate, in widths of it, and the depth (N,) there."""
        turn = (self._view.K[0] @ self._view.world_to_camera[0, :3, :3]).numpy()
        rays = rays_through(motion, frame, places)[1] @ turn.T
        ahead = rays[:, 2].clip(min=1e-3)
        pixels = rays[:, :2] / ahead[:, None]
        columns, rows = pixels.clip(0, np.array(self._view.size) - 1).astype(int).T
        return pixels / self._view.size[0], self._depth[rows, columns] / ahead


def _placed(path: list[Sighting], people: list[Filmed], behind: _Behind) -> list[Row]:
    """The rows of one path, or none if it is only flicker or a part of a broken person."""
    motion = people[0].motion
    broken = torch.stack([each.broken[:, _CARRYING].any(dim=1) for each in people], dim=1)
    contacts = [_contact(sighting, people) for sighting in path]
    sound = [
        (sighting, contact)
        for sighting, contact in zip(path, contacts, strict=True)
        if contact is None or not broken[sighting.frame, contact[0]]
    ]
    if len(sound) < _shortest(motion.fps):
        return []

    is_free = sum(not sighting.touching for sighting in path) >= _FEWEST_SIGHTINGS / 2
    if not is_free and np.mean([sighting.blends for sighting in path]) > 0.5:
        return []  # a hem or a hand that the mask missed

    looks = [behind.look(motion, s.frame, np.vstack([s.centre, s.rim])) for s in path]
    in_hand = [bool(s.touching and c and HANDS[c[1]]) for s, c in zip(path, contacts, strict=True)]
    held = running_median(torch.tensor(in_hand).float(), round(_GRIP_TIME * motion.fps)) > 0
    if _travel(path, people, behind) < _LEAST_TRAVEL / (1 + held.float().mean()):
        return []

    # What stays within reach of people is as far off as they are. The rest is at the background.
    farthest = _CLEARANCE * torch.tensor([np.median(depths) for _, depths in looks])
    depths = _CLEARANCE * torch.tensor([depths.min() for _, depths in looks])
    near = torch.tensor([contact is not None for contact in contacts])
    touching = near & torch.tensor([sighting.touching for sighting in path])
    if held.any() or near.float().mean() > 0.5:
        known = touching if touching.any() else near
        touched = torch.tensor([contact[2] if contact else 0.0 for contact in contacts])
        depths = smooth(fill_gaps(touched, known), _SMOOTHING * motion.fps)
        depths = depths.where(~touching, depths.minimum(touched))
    else:
        depths = running_median(depths, round(_LONGEST_GAP * motion.fps))

    rows: dict[int, Row] = {}
    for sighting, contact, depth, grip in zip(
        path, contacts, depths.minimum(farthest), held, strict=True
    ):
        if contact and broken[sighting.frame, contact[0]] and not (is_free or sighting.look):
            continue  # it may be the broken limb
        pose, holder = _pose(sighting, motion, float(depth)), (-1, -1)
        if grip and contact and HANDS[contact[1]]:
            holder = contact[0], int(CARRIERS[contact[1]])
            hand = joint_poses(people[holder[0]].motion, sighting.frame)[holder[1]]
            pose = np.linalg.inv(hand) @ pose
        rows[sighting.frame] = sighting.frame, sighting.outline, pose, holder

    # A broken arm takes what it holds with it, so that keeps the grip of the frame beside.
    for person in range(len(people)) if held.float().mean() > _ALWAYS_HELD else ():
        for start, stop in spans(broken[:, person]):
            grips = [rows[t] for t in (start - 1, stop) if t in rows and rows[t][3][0] == person]
            for frame in range(start, stop) if grips else ():
                if len(grips) == 2 or stop - start <= 2 * _LONGEST_GAP * motion.fps:
                    rows[frame] = frame, *grips[0][1:]
    return list(rows.values())


def _contact(sighting: Sighting, people: list[Filmed]) -> tuple[int, int, float] | None:
    """The person and the limb that are nearest, if any is within reach, and the depth beside it."""
    found = []
    for index, each in enumerate(people):
        if each.motion.present[sighting.frame]:
            limbs = Limbs.of(each.motion, sighting.frame)
            gaps, depths = limbs.beside(np.vstack([sighting.centre, sighting.rim]))
            gap, depths = gaps.min(axis=1), depths[:, 0]
            limb = int(np.where(HANDS & (gap < _GRIP), gap - _REACH, gap).argmin())
            # It shows, so it is in front of every limb that it overlaps.
            fronts = depths - THICKNESS - sighting.radius * depths / limbs.focal
            depth = fronts[(gap == 0) & ~HANDS].min(initial=depths[limb])
            found.append((gap.min(), index, limb, max(float(depth), 0.5 * float(depths[limb]))))
    return min(found)[1:] if found and min(found)[0] < _REACH else None


def _pose(sighting: Sighting, motion: Motion, depth: float) -> np.ndarray:
    """(4, 4) from the sighting's square to the world; its third axis is the line of sight."""
    left, top, side = sighting.outline.squares[0]
    places = np.array([[left, top], [left + side, top], [left, top + side], sighting.centre])
    eye, (corner, right, down, ahead) = rays_through(motion, sighting.frame, places)
    across, pose = depth * (right - corner), np.eye(4, dtype=np.float32)
    along = ahead * np.linalg.norm(across) / np.linalg.norm(ahead)
    pose[:3] = np.column_stack([across, depth * (down - corner), along, eye + depth * corner])
    return pose
