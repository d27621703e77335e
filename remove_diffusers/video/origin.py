"""What a `Video` remembers of its file, so that an edited copy can keep its sound and colours."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class ColorTags:
    """How a file encodes its colours, numbered as in ITU-T H.273. The defaults are sRGB."""

    matrix: int = 1  # BT.709
    primaries: int = 1  # BT.709, which sRGB shares
    transfer: int = 13  # sRGB
    full_range: bool = False


@dataclass(frozen=True)
class Origin:
    """The file that a video is decoded from."""

    path: Path
    start: float  # when the video's first frame appears, in seconds on the file's own clock
    colors: ColorTags  # tags under which the decoded frames look as the file does
