"""A person's landmarks as they would be without the video's faults."""

from collections.abc import Iterable
from dataclasses import replace

import torch
from torch import Tensor

from remove_diffusers.faults.fault import LIMBS, Fault
from remove_diffusers.tracking import Track


def corrected_track(track: Track, faults: Iterable[Fault]) -> Track:
    """Slides are taken off, and broken parts are filled from the sound frames around them."""
    points, broken = track.points.clone(), torch.zeros_like(track.visibility, dtype=torch.bool)
    faults = [fault for fault in faults if fault.sure]
    for fault in faults:
        frames = slice(fault.start, fault.stop)
        if fault.slide is not None:
            points[frames] -= (
                torch.from_numpy(fault.slide)[:, None] * track.seen[frames, None, None]
            )
        else:
            broken[frames, LIMBS.get(fault.part, slice(None))] = True
    filled = replace(track, points=points).without(broken)
    for fault in (fault for fault in faults if fault.kind == "stretch"):
        limb = (slice(fault.start, fault.stop), LIMBS[fault.part])
        filled.points[limb] = _turned(filled.points[limb], track.points[limb])
    return filled


def _turned(limb: Tensor, seen: Tensor) -> Tensor:
    """A limb (T, n, 2), turned about its root to point as `seen` does: a stretch keeps that."""
    limb, seen = (torch.view_as_complex(x.contiguous()) for x in (limb, seen))
    turn = ((seen[:, 2] - seen[:, 0]) * (limb[:, 2] - limb[:, 0]).conj()).angle()
    return torch.view_as_real(limb[:, :1] + (limb - limb[:, :1]) * (1j * turn[:, None]).exp())
