"""A fault of a video, as plain data."""

from dataclasses import dataclass, field, replace

import numpy as np

from remove_diffusers.tracking import LANDMARK

# Each limb's landmarks, from the hip or shoulder outwards.
LIMBS = {
    f"{side} {limb}": [LANDMARK[f"{side}_{name}"] for name in names.split()]
    for limb, names in (
        ("leg", "hip knee ankle heel toe"),
        ("arm", "shoulder elbow wrist pinky index thumb"),
    )
    for side in ("left", "right")
}


@dataclass(frozen=True, eq=False)
class Site:
    """Where a fault is in the picture. Masks are square, cover `window`, and are packed as bits."""

    window: tuple[float, float, float]  # its centre and its side, in pixels
    region_bits: np.ndarray  # where the fault shows
    person_bits: np.ndarray  # the person in each broken frame, and in one before and one after

    @property
    def region(self) -> np.ndarray:
        """(S, S) uint8, 0 or 1."""
        return np.unpackbits(self.region_bits, axis=-1)

    def person(self, index: int) -> np.ndarray:
        """(S, S) uint8, 0 or 1. Index 0 is the frame before the fault."""
        return np.unpackbits(self.person_bits[index], axis=-1)


@dataclass(frozen=True, eq=False)
class Fault:
    """One thing that is, or may be, wrong with one person in frames `start` to `stop` - 1."""

    kind: str
    part: str  # a key of `LIMBS`, "feet" or "body"
    person: int
    start: int
    stop: int
    site: Site | None = field(default=None, repr=False)  # None where we are unsure
    # (stop - start, 2) pixels by which a sliding person is out of place.
    slide: np.ndarray | None = field(default=None, repr=False)

    @property
    def sure(self) -> bool:
        return self.site is not None

    @property
    def frames(self) -> range:
        return range(self.start, self.stop)

    def overlaps(self, start: float, stop: float) -> bool:
        return self.start < stop and start < self.stop


def retimed(faults: list[Fault], shown: np.ndarray) -> list[Fault]:
    """The faults of a video whose frames are these (T,) of the one that they were found in."""
    kept = []
    for fault in faults:
        start, stop = np.searchsorted(shown, [fault.start, fault.stop]).tolist()
        rows, site = (shown[start:stop] - fault.start).astype(int), fault.site
        if start < stop:
            site = site and replace(site, person_bits=site.person_bits[[0, *(rows + 1), -1]])
            slide = None if fault.slide is None else fault.slide[rows]
            kept.append(replace(fault, start=start, stop=stop, site=site, slide=slide))
    return kept
