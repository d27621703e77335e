"""Limbs that jump, vanish or double, and bodies that flip. A break starts and ends each."""

import cv2
import numpy as np

from remove_diffusers.faults import settings
from remove_diffusers.faults.breaks import Break
from remove_diffusers.faults.fault import LIMBS, Fault
from remove_diffusers.faults.pictures import distance_to, grown, mismatch, recut, significance
from remove_diffusers.faults.steps import HIPS, SHOULDERS, Person
from remove_diffusers.tracking import LANDMARK

_COLOUR_BINS = 16


def sudden_faults(breaks: list[Break], person: Person, cuts: list[int]) -> list[Fault]:
    """A break that a later one undoes is a fault. A lone break is a doubt."""
    longest = int(settings.LONGEST_BREAK * person.fps)
    pairs = [
        (first, last)
        for index, first in enumerate(breaks)
        for last in breaks[index + 1 : index + 1 + longest]
        if last.frame - first.frame <= longest
        and not any(first.frame < cut < last.frame for cut in cuts)
        and _is_undone(first, last, person.fps)
    ]
    groups = _grouped(pairs, breaks, settings.FLICKER * person.fps)

    faults = []
    for first, last in groups:
        inside = [each for each in breaks if first.frame <= each.frame <= last.frame]
        kind, part = _name(*((first, 0) if first.opening > last.closing else (last, 1)), person)
        # Amid fast motion, a body that leaves and comes back may really have hopped or spun.
        is_long = last.frame - first.frame > settings.LONGEST_GUESS * person.fps
        if part == "body" and is_long and not (first.is_lone or last.is_lone):
            faults.append(person.doubt(kind, part, first.frame, last.frame))
            continue
        inside = [
            each
            for each in inside
            if each in (first, last) or each.strength >= settings.FAINT_BREAK
        ]
        spots = np.concatenate([_spots(each, each.where) for each in inside])
        faults.append(
            person.fault(kind, part, first.frame, last.frame, None if part == "body" else spots)
        )
    for each in breaks:
        if each.is_lone and not any(f.start <= each.frame <= f.stop for f in faults):
            part = _name(each, 0, person)[1]
            faults.append(person.doubt("break", part, each.frame - 1, each.frame + 1))
    return faults


def _clarity(first: Break, last: Break) -> float:
    return (first.opening + settings.BUSY_WORTH * first.area) * (
        last.closing + settings.BUSY_WORTH * last.area
    )


def _grouped(
    pairs: list[tuple[Break, Break]], breaks: list[Break], gap: float
) -> list[tuple[Break, Break]]:
    """The clearest pairs, each widened over the breaks that crowd around it if it flickers."""
    groups: list[tuple[Break, Break]] = []
    for first, last in sorted(pairs, key=lambda pair: -_clarity(*pair)):
        if any(a.frame <= last.frame and first.frame <= b.frame for a, b in groups):
            continue
        for each in breaks[::-1]:
            if 0 < first.frame - each.frame <= gap and each.opening >= settings.FLICKER_BREAK:
                first = each
        for each in breaks:
            if 0 < each.frame - last.frame <= gap and each.closing >= settings.FLICKER_BREAK:
                last = each
        groups.append((first, last))
    return groups


def _is_undone(first: Break, last: Break, fps: float) -> bool:
    """Whether the second break puts right what the first one spoilt."""
    faint, clear = sorted((first.opening, last.closing))
    lone = first.is_lone or last.is_lone
    if faint < settings.FAINT_BREAK and not lone:
        return False
    # Something fast, such as a rope, comes and goes too, but the steps around it mostly excuse it.
    standing_out = max(first.opening / first.area, last.closing / last.area)
    if clear < settings.CLEAR_BREAK and standing_out < settings.STANDING_OUT:
        return False
    seconds = min((last.frame - first.frame) / fps, settings.DRIFT_TIME)
    reach = round(2 + settings.DRIFT * seconds * settings.SIDE / settings.WINDOW)
    less, more = sorted((_reversed(first, last, reach), _reversed(last, first, reach)))
    size = (faint * clear) ** 0.5
    undone = (
        (less >= settings.UNDONE_EXACTLY and faint >= settings.FAINT_BREAK)
        or (less >= settings.UNDONE and size >= settings.SMALL_BREAK)
        or (more >= settings.UNDONE and size >= settings.CLEAR_BREAK)
        # One end may be lost among fast motion, and still reverse the other.
        or (less >= settings.UNDONE and lone)
    )
    return undone and max(_foreign(first, 0), _foreign(last, 1)) < settings.FOREIGN


def _reversed(one: Break, other: Break, reach: int) -> float:
    """The share of a break's changes of colour that the other makes backwards, within reach."""
    y, x = np.nonzero(one.where)
    y, x = y[:: 1 + len(y) // 200], x[:: 1 + len(x) // 200]
    before, after = (picture[y, x].astype(np.int16) for picture in one.pictures)
    wanted = np.concatenate([after, before], -1)
    theirs = np.dstack([recut(picture, other.window, one.window) for picture in other.pictures])
    dy, dx = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1, 1)
    found = theirs[(y + dy).clip(0, settings.SIDE - 1), (x + dx).clip(0, settings.SIDE - 1)]
    errors = np.abs(found - wanted).sum(-1).min(0)
    return float((errors < 0.5 * np.abs(after - before).sum(-1)).mean())


def _foreign(change: Break, sound: int) -> float:
    """The share of the broken frame's new colours that cannot be the person or what they hid."""
    bins = [picture // (256 // _COLOUR_BINS) for picture in change.pictures]
    person, where = change.masks[sound], change.where > 0

    def unknown(known: np.ndarray, asked: np.ndarray) -> int:
        palette = np.zeros((_COLOUR_BINS + 2,) * 3, bool)
        palette[*(bins[sound][known] + 1).T] = True
        for axis in range(3):
            palette |= np.roll(palette, 1, axis) | np.roll(palette, -1, axis)
        return int((~palette[*(bins[1 - sound][asked] + 1).T]).sum())

    near = grown(person, 2) > 0
    foreign = unknown(np.ones_like(near), where & near) + unknown(near, where & ~near)
    return foreign / where.sum()


def _spots(change: Break, where: np.ndarray) -> np.ndarray:
    """(n, 2) pixels of the frame."""
    return change.window.to_picture((np.argwhere(where.T) + 0.5) / settings.SIDE)


def _name(change: Break, sound: int, person: Person) -> tuple[str, str]:
    """The kind of fault and its part, from the break whose picture `sound` is the sound one."""
    points, mask = person.points[change.frame - 1 + sound], change.masks[sound]
    lost, gained = change.where & mask, change.where & (1 - grown(mask, 1))
    if lost.sum() > 0.7 * mask.sum() > gained.sum() * 4:
        return "vanish", "body"
    if _is_mirrored(change, sound):
        return "flip", "body"
    kind = "jump"
    if gained.sum() < 0.3 * lost.sum():
        kind = "vanish"
    elif lost.sum() < 0.3 * gained.sum():
        kind = "extra"

    if kind == "extra":
        return kind, _doubled(_spots(change, change.where), person, change.frame - sound)

    spots = _spots(change, lost)
    lines = {name: points[limb[:3]] for name, limb in LIMBS.items()}
    lines["body"] = np.stack([points[HIPS].mean(0), points[SHOULDERS].mean(0)])
    lines["head"] = np.stack([points[SHOULDERS].mean(0), points[LANDMARK["nose"]]])
    nearest = np.argmin([distance_to(line, spots) for line in lines.values()], axis=0)
    shares = np.bincount(nearest, minlength=1) / max(1, len(spots))
    if shares.max() > settings.ONE_PART:
        return kind, list(lines)[shares.argmax()]
    across = np.diff(person.points[change.frame - 1 : change.frame + 1, SHOULDERS], axis=1)[:, 0]
    return "flip" if across[0] @ across[1] < 0 else kind, "body"


def _doubled(spots: np.ndarray, person: Person, frame: int) -> str:
    """The limb that the tracker has put on an extra one's `spots`, or whose root they grow from."""
    limbs = {name: person.points[frame, limb[:3]] for name, limb in LIMBS.items()}
    gaps = {name: float(np.median(distance_to(line, spots))) for name, line in limbs.items()}
    if min(gaps.values()) > settings.ON_LIMB * person.heights[frame]:
        gaps = {name: np.linalg.norm(spots - x[0], axis=1).min() for name, x in limbs.items()}
    return min(gaps, key=gaps.__getitem__)


def _is_mirrored(change: Break, sound: int) -> bool:
    """Whether the broken frame holds the sound one's person, left to right."""
    picture, broken, mask = change.pictures[sound], change.pictures[1 - sound], change.masks[sound]
    if not mask.any():
        return False
    x, y, width, height = cv2.boundingRect(mask)
    box, rows = np.s_[y : y + height, x : x + width], broken[y : y + height]
    mirror, outline = picture[box][:, ::-1].copy(), mask[box][:, ::-1].copy()
    left = int(cv2.matchTemplate(rows, mirror, cv2.TM_SQDIFF, mask=outline).argmin())
    mirrored = significance(mismatch(mirror, rows[:, left : left + width].copy()))[outline > 0]
    return bool(mirrored.mean() < 0.5 * significance(mismatch(picture, broken))[mask > 0].mean())
