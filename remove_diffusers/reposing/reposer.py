"""`Reposer`: a video with its faults mended, one frame at a time."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from remove_diffusers.faults import Fault
from remove_diffusers.motion import Motion
from remove_diffusers.reposing import settings
from remove_diffusers.reposing.bridging import Bridge
from remove_diffusers.reposing.patch import Patch, blend
from remove_diffusers.reposing.sliding import Unslider
from remove_diffusers.reposing.stretching import Unstretcher
from remove_diffusers.video import Video


class Frame(NamedTuple):
    """Outside the mask, the two pictures are equal."""

    before: np.ndarray  # (H, W, 3) uint8
    after: np.ndarray
    mask: np.ndarray  # (H, W) bool: where a model should draw again


class Reposer:
    """`motions` has the repaired motion, with the video's camera, of each fault's `person`.

    Faults that are not sure are left alone.
    """

    def __init__(
        self, video: Video, faults: Iterable[Fault], motions: Mapping[int, Motion]
    ) -> None:
        self._video, self._motions, self.faults = video, motions, list(faults)
        self._menders: dict[Fault, Bridge | Unslider] = {}
        self._hopeless: dict[Fault, bool] = {}

    def frames(self, span: slice = slice(None)) -> Iterator[Frame]:
        for number, source in zip(range(len(self._video))[span], self._video[span], strict=True):
            active = [fault for fault in self.faults if fault.sure and number in fault.frames]
            self._menders = {f: self._menders.get(f) or self._mender(f) for f in active}
            mask = np.zeros(source.shape[:2], bool)
            frame = source.copy() if active else source
            for fault, mender in self._menders.items():
                patch = mender.patch
                if mender.hopeless:
                    changed = patch.region | patch.anywhere
                else:
                    mended, weight = mender.mend(number, frame[patch.box].copy())
                    weight[weight < 0.01] = 0
                    frame[patch.box] = blend(frame[patch.box], mended, weight)
                    changed = patch.region | (weight > 0)
                margin = settings.BODY_MARGIN if fault.part == "body" else settings.REDRAW_MARGIN
                mask[patch.box] |= patch.grown(changed.astype(np.uint8), margin) > 0
            yield Frame(source, frame, mask)

    def can_mend(self, fault: Fault) -> bool:
        """False if it is broken beyond re-posing. Its pixels then stay, and all are masked."""
        if fault not in self._hopeless:
            self._mender(fault)
        return not self._hopeless[fault]

    def _mender(self, fault: Fault) -> Bridge | Unslider:
        patch = Patch(fault, self._video.size)
        bridge = Unstretcher if fault.kind == "stretch" else Bridge
        mender = (
            bridge(self._video, patch, self._motions[fault.person])
            if fault.slide is None
            else Unslider(self._video, patch)
        )
        self._hopeless[fault] = mender.hopeless
        return mender
