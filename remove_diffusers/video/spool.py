"""`Spool`: frames in a temporary file, so that a long video takes no more memory than a short."""

import math
import weakref
from collections.abc import Iterator
from dataclasses import replace
from tempfile import TemporaryFile
from threading import Lock

import numpy as np

from remove_diffusers.video.video import Video


class Spool:
    """`video` with some of its frames replaced. Frames are uint8 (H, W, 3)."""

    def __init__(self, video: Video) -> None:
        self._original, self._shape = video, (*video.size[::-1], 3)
        self._places: dict[int, int] = {}
        self._file, self._lock = TemporaryFile(), Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def __setitem__(self, number: int, frame: np.ndarray) -> None:
        with self._lock:
            place = self._places.setdefault(number, len(self._places))
            self._file.seek(place * math.prod(self._shape))
            self._file.write(frame.tobytes())

    @property
    def video(self) -> Video:
        """It keeps the original's sound, and shows later changes too."""
        return replace(self._original, fetch=self._fetch, shown=np.arange(len(self._original)))

    def _fetch(self, numbers: np.ndarray) -> Iterator[np.ndarray]:
        places = [self._places.get(number) for number in numbers.tolist()]
        rest = self._original.shown[numbers[[place is None for place in places]]]
        originals = iter(replace(self._original, shown=rest) if len(rest) else ())
        for place in places:
            yield next(originals) if place is None else self._read(place)

    def _read(self, place: int) -> np.ndarray:
        frame = np.empty(self._shape, np.uint8)
        with self._lock:
            self._file.seek(place * frame.size)
            self._file.readinto(frame.data)
        return frame
