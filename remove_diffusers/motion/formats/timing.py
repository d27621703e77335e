"""A motion file's frame rate and length, settled before its frames are worked on."""

from collections.abc import Callable
from dataclasses import dataclass, field

from remove_diffusers.errors import InputError

MAX_FRAMES = 108_000
MAX_JOINT_FRAMES = 100 * MAX_FRAMES
FPS_RANGE = (0.1, 2000)


@dataclass
class Timing:
    """What the caller asked of a file's timing, and what to tell them about it."""

    name: str  # the file's
    given_fps: float | None = None
    check_seconds: Callable[[float], None] | None = None  # raises if that is too long to fit
    notes: list[str] = field(default_factory=list)

    def rate(
        self,
        frames: int,
        stated: float | None = None,
        usual: float | None = None,
        joints: int = 1,
        refined: bool = False,
    ) -> float:
        """The rate that the file states, or else the given one, or else its format's `usual` one.

        Refuses a motion that is too long. One that is already `refined` will not be fitted.
        """
        limit = min(MAX_FRAMES, MAX_JOINT_FRAMES // joints)
        if frames < 1:
            raise InputError("it has no frames")
        if frames > limit:
            raise InputError(f"its {frames:,} frames are over the limit of {limit:,}; cut it")
        fps = next((rate for rate in (stated, self.given_fps, usual) if rate is not None), None)
        if fps is None:
            raise InputError("it states no frame rate; give one with `motion --fps`")
        if not FPS_RANGE[0] <= fps <= FPS_RANGE[1]:
            raise InputError(
                f"the frame rate is {fps:g}; it must be from {FPS_RANGE[0]} to {FPS_RANGE[1]}"
            )
        if self.check_seconds and not refined:
            self.check_seconds(frames / fps)
        if stated is None and self.given_fps is None and frames > 1:
            self.notes.append(
                f"{self.name} states no frame rate, so {fps:g} fps was assumed; "
                "`remove-diffusers motion --fps` sets another."
            )
        elif stated is not None and self.given_fps not in (None, stated):
            self.notes.append(f"{self.name} states {fps:g} fps, so --fps was not used.")
        return float(fps)
