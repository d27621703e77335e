"""Saying what refinement changed, by comparing what was seen with what was fitted."""

from typing import Any

import torch
from torch import Tensor

from remove_diffusers.faults import describe_faults, entry
from remove_diffusers.motion.fitting import rig, terms
from remove_diffusers.motion.fitting.start import initial_state
from remove_diffusers.motion.key_joints import presence
from remove_diffusers.motion.prior.network import KEY_OTHER_SIDE, LIMB_KEYS
from remove_diffusers.series import bridged, fill_gaps, smooth, spans

Report = dict[str, Any]

LIMBS = {  # each one's keys, from the hip or shoulder outwards
    "left leg": [0, 2, 4, 12],
    "right leg": [1, 3, 5, 13],
    "left arm": [6, 8, 10, 14],
    "right arm": [7, 9, 11, 15],
}
_PAIRS = {"legs": [2, 3, 4, 5], "arms": [8, 9, 10, 11]}
_TORSO = [0, 1, 6, 7]
_MERGE_GAP = 0.3  # seconds; a fault that returns sooner is listed once
_MAX_STRETCH = 0.12  # of a limb's length
_MAX_OFFSET, _MAX_JITTER, _MAX_FOOT_HEIGHT, _MAX_PENETRATION = 0.2, 0.005, 0.03, 0.04  # metres
_MAX_FOOT_SPEED = 0.1  # m/s
_MAX_EXCESS_BEND = 0.3  # radians


def find_repairs(
    seen: Tensor, known: Tensor, fitted: Tensor, planted: Tensor, fps: float
) -> Report:
    """From the limb joints (T, 12, 3), where `known` (T, 12), and `planted` (T, 2) ankles."""
    seen = seen.where(known[..., None], fitted)
    moved = (seen - fitted).norm(dim=-1)
    faults = _mixed_sides(seen, fitted)
    mixed = torch.stack(list(faults.values())).any(0)
    sound = ~mixed & known.all(1)
    lost = ~known.any(1)
    absent = ~presence(~lost, fps)  # for too long to fill
    faults["gap", "body"] = lost & ~absent
    for limb, (*joints, _) in LIMBS.items():
        lengths = [x[:, joints].diff(dim=1).norm(dim=-1).sum(1) for x in (seen, fitted)]
        stretch = smooth((lengths[0] / lengths[1] - 1).clamp(-0.3, 0.3), 0.08 * fps).abs()
        faults["stretch", limb] = (stretch > _MAX_STRETCH) & ~mixed
        displaced = moved[:, joints].amax(1) > _MAX_OFFSET
        faults["outlier", limb] = displaced & (stretch <= _MAX_STRETCH) & ~mixed
        faults["gap", limb] = ~known[:, joints].all(1) & ~lost

    change = fill_gaps(seen - fitted, sound)
    shake = (change - smooth(change, 1)).norm(dim=-1).median(1).values
    faults["jitter", "body"] = smooth(shake, 0.3 * fps) > _MAX_JITTER
    ankles = smooth(change[:, 4:6], 0.1 * fps)
    speed = fps * ankles.diff(dim=0, append=ankles[-1:])[..., ::2].norm(dim=-1)
    for side, foot in enumerate(("left foot", "right foot")):
        down = planted[:, side] & sound
        faults["skate", foot] = down & (speed[:, side] > _MAX_FOOT_SPEED)
        faults["float", foot] = down & (ankles[:, side, 1] > _MAX_FOOT_HEIGHT)
        faults["sink", foot] = down & (ankles[:, side, 1] < -_MAX_FOOT_HEIGHT)

    before, after = (_violations(joints) for joints in (seen, fitted))
    faults["joint limit", "body"], faults["self-intersection", "body"] = before & ~after & sound

    repairs = [
        entry(fault, part, a / fps, b / fps)
        for (fault, part), frames in faults.items()
        for a, b in spans(bridged(frames, _MERGE_GAP * fps))
    ]
    return {
        "mean_change_mm": round(1000 * float(moved[known].mean().nan_to_num()), 1),
        "repairs": sorted(repairs, key=lambda repair: repair["start"]),
        "unsure": [entry("gap", "body", a / fps, b / fps, sure=False) for a, b in spans(absent)],
    }


def exchanged(seen: Tensor, fitted: Tensor, other_side: list[int], group: list[int]) -> Tensor:
    """(T,): whether a group of points (T, n, k) is nearer the fit with its sides exchanged."""
    kept, swapped = (
        (x[:, group] - fitted[:, group]).norm(dim=-1).mean(1) for x in (seen, seen[:, other_side])
    )
    return swapped < 0.7 * kept


def _mixed_sides(seen: Tensor, fitted: Tensor) -> dict[tuple[str, str], Tensor]:
    other_side = KEY_OTHER_SIDE[:LIMB_KEYS]
    flipped = exchanged(seen, fitted, other_side, _TORSO)
    return {("flip", "body"): flipped} | {
        ("swap", pair): exchanged(seen, fitted, other_side, joints) & ~flipped
        for pair, joints in _PAIRS.items()
    }


def _violations(joints: Tensor) -> Tensor:
    """(2, T): whether a joint is well past its limit, and whether a limb is inside the body."""
    state = initial_state(joints)
    excess = (state.angles - state.angles.clamp(rig.LOWEST, rig.HIGHEST)).abs()
    depth = terms.penetrations(state.pose()[1])[0]
    return torch.stack([excess.amax(1) > _MAX_EXCESS_BEND, depth.amax(1) > _MAX_PENETRATION])


def describe(report: Report) -> str:
    """A report, as the commands print it."""
    lines = []
    if "people" in report:
        found = f"Found {report['people']} {'person' if report['people'] == 1 else 'people'}"
        choice = f"; followed subject {report['subject']} (0 is the largest; choose with --subject)"
        lines.append(found + (choice if report["people"] > 1 else "") + ".")
    lines.append(describe_faults(report) if "repairs" in report else "Not refined.")
    return "\n".join(lines)
