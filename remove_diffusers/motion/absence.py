"""Saying when a motion's person was out of the picture."""

import numpy as np

from remove_diffusers.motion.motion import Motion

MOST_SPANS = 6


def describe_absence(motion: Motion, lead: str = "Nobody was seen") -> str | None:
    """A sentence with the times at which `present` is false, or None if there are none."""
    edges = np.flatnonzero(np.diff(motion.present.numpy(), prepend=True, append=True))
    spans = edges.reshape(-1, 2) / motion.fps
    if not len(spans):
        return None
    times = ", ".join(f"{start:.1f} to {end:.1f} s" for start, end in spans[:MOST_SPANS])
    more = f" and {len(spans) - MOST_SPANS} more times" if len(spans) > MOST_SPANS else ""
    total, duration = np.diff(spans).sum(), len(motion) / motion.fps
    return f"{lead} for {total:.1f} of {duration:.1f} seconds: {times}{more}."
