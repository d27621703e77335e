"""One video's second pass, window by window: what each starts from, and where its frames go."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable

import cv2
import numpy as np
import torch
from torch import Tensor

from remove_diffusers.backbones import as_frames
from remove_diffusers.conditions import Conditions
from remove_diffusers.guides import GUIDES
from remove_diffusers.pipeline.colours import Colours, recoloured
from remove_diffusers.pipeline.inputs import Inputs
from remove_diffusers.pipeline.request import Request, announce
from remove_diffusers.pipeline.windows import Window, around, cover
from remove_diffusers.steering import PassInputs
from remove_diffusers.video import Video
from remove_diffusers.video.spool import Spool

_FEATHER = 0.01  # of the picture's height: the width of the blend inside a mask's edge


class Redraw(ABC):
    """`conditions` is None if all guides are ready-made."""

    windows: list[Window]

    def __init__(self, request: Request, inputs: Inputs, conditions: Conditions | None) -> None:
        self.request, self.inputs, self.conditions = request, inputs, conditions
        source = conditions.footage if conditions else inputs.image.resampled(request.size)
        self.source = source.resampled(fps=request.fps, length=request.num_frames)
        self.shots = [slice(0, request.num_frames)]
        if conditions and not request.is_one_window:
            self.shots = [shot.frames for shot in conditions.scene.shots]
        self._spool = Spool(self.source)

    @property
    def result(self) -> Video:
        return self._spool.video

    @property
    def is_one_pass(self) -> bool:
        """Whether the result is just what the model draws in one go."""
        return False

    @abstractmethod
    def pass_inputs(self, window: Window) -> PassInputs:
        """A batch of one."""

    def add(self, window: Window, pixels: Tensor) -> None:
        """Put in what the model drew: (1, 3, T, h, w) in [-1, 1], with its padding."""
        self._add(window, as_frames(pixels[:, :, : len(window)])[0].numpy())

    @abstractmethod
    def _add(self, window: Window, drawn: np.ndarray) -> None:
        """`drawn` is uint8 (T, h, w, 3)."""

    def _guides(self, window: Window) -> dict[str, Tensor]:
        guides: dict[str, Iterable] = {k: v[window.frames] for k, v in self.inputs.guides.items()}
        for name, guide in self.request.guides_to_draw.items():
            assert self.conditions is not None
            guides[name] = guide.frames(self.conditions[window.frames]).numpy()
        return {name: self._for_model(frames, window) for name, frames in guides.items()}

    def _for_model(self, frames: Iterable[np.ndarray], window: Window) -> Tensor:
        """(1, T, H, W, ...) at the model's size, with the last frame held to its length."""
        fitted = [_resized(frame, self.request.size) for frame in frames]
        padding = self.request.backbone.pad_frames(max(2, len(window))) - len(fitted)
        return torch.from_numpy(np.stack(fitted + fitted[-1:] * padding))[None]


class WholeRedraw(Redraw):
    """Every frame. A window starts from the last frames of the one before, or from its shot's."""

    def __init__(self, request: Request, inputs: Inputs, conditions: Conditions | None) -> None:
        super().__init__(request, inputs, conditions)
        longest, backbone = request.window_frames, request.backbone
        self.windows = [each for shot in self.shots for each in cover(shot, longest, backbone)]

    @property
    def is_one_pass(self) -> bool:
        return len(self.windows) == 1

    def pass_inputs(self, window: Window) -> PassInputs:
        guides = self._guides(window)
        if window.overlap:
            known = self._for_model(self.result[window.frames][: window.overlap], window)
            redraw = torch.ones(known.shape[:4], dtype=torch.bool)
            # The overlap's last latent is free, so that its seam falls inside the cross-fade.
            redraw[:, : max(1, window.overlap - self.request.backbone.temporal_stride)] = False
            return PassInputs(known[:, 0], guides, known, redraw)
        image = self.source[window.start :][:1]
        if window.start == 0 and self.conditions:
            image = self.conditions.framed(self.inputs.image)
        return PassInputs(image.tensor(), guides)

    def _add(self, window: Window, drawn: np.ndarray) -> None:
        overlap = window.overlap
        shot = next(shot for shot in self.shots if window.start < shot.stop)
        if window.frames == shot:
            for number, frame in enumerate(drawn, window.start):
                self._spool[number] = frame
            return
        # A window starts in the colours that it continues, and ends in those of its shot's first
        # frame, changed as the source's own have changed since.
        before = self.result[window.frames][:overlap].tensor().numpy() if overlap else drawn[:1]
        first = Colours.of(drawn[: len(before)]).to(Colours.of(before))
        anchor = Colours.of(self.result[shot.start] if overlap else drawn[0])
        ends = (Colours.of(self.source[number]) for number in (shot.start, window.stop - 1))
        last = Colours.of(drawn[-1]).to(anchor.changed(*ends))
        progress = np.interp(range(len(drawn)), [len(before) - 1, len(drawn) - 1], [0, 1])
        for index, (frame, part) in enumerate(zip(drawn, progress, strict=True)):
            frame = recoloured(frame, first + part * (last - first))
            if index < overlap:
                new = (index + 1) / (overlap + 1)
                frame = cv2.addWeighted(frame, new, before[index], 1 - new, 0)
            self._spool[window.start + index] = frame


class FaultRedraw(Redraw):
    """Only what the redraw mask covers. Every other pixel stays the source's."""

    conditions: Conditions

    def __init__(self, request: Request, inputs: Inputs, conditions: Conditions | None) -> None:
        super().__init__(request, inputs, conditions)
        chunks = GUIDES["fun"]["redraw_mask"].chunks(self.conditions)
        broken = torch.cat([chunk.flatten(1).any(1).bool() for chunk in chunks]).numpy()
        longest, backbone = request.window_frames, request.backbone
        self.windows = around(broken, self.shots, request.fps, longest, backbone)
        if not self.windows:
            announce("Found no fault to redraw, so there is no second pass.")

    def pass_inputs(self, window: Window) -> PassInputs:
        known, mask = self._known(window)
        frames = self._for_model(known, window)
        redraw = self._for_model(255 * mask.view(np.uint8), window) > 0
        return PassInputs(frames[:, 0], self._guides(window), frames, redraw)

    def _add(self, window: Window, drawn: np.ndarray) -> None:
        known, mask = self._known(window)
        if not mask.any():
            return
        drawn = np.stack([_resized(frame, self.source.size) for frame in drawn])
        # Colours are compared where the mask is in some frames and not in others, and beside it.
        x, y, width, height = cv2.boundingRect(mask.any(0).view(np.uint8))
        box = np.s_[:, y : y + height, x : x + width]
        change, sound = np.eye(3, 4), ~mask[box]
        if sound.any():
            change = Colours.of(drawn[box][sound]).to(Colours.of(known[box][sound]))
        feather = max(1.0, _FEATHER * self.source.size[1])
        for index in np.flatnonzero(mask.any(axis=(1, 2))).tolist():
            inside = cv2.distanceTransform(mask[index].view(np.uint8), cv2.DIST_L2, 3)
            weight = np.minimum(inside / feather, 1)[..., None]
            frame = known[index] + weight * (recoloured(drawn[index], change) * 1.0 - known[index])
            self._spool[window.start + index] = frame.round().astype(np.uint8)

    def _known(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """The result so far, re-posed where it is still to be drawn, and that mask (T, H, W)."""
        view, guides = self.conditions[window.frames], GUIDES["fun"]
        mask = guides["redraw_mask"].frames(view)[..., 0].numpy() > 0
        mask[: window.overlap] = False
        known = self.result[window.frames].tensor().numpy()
        np.copyto(known, guides["reposed"].frames(view).numpy(), where=mask[..., None])
        return known, mask


REDRAWS: dict[str, Callable[..., Redraw]] = {"all": WholeRedraw, "faults": FaultRedraw}


def _resized(frame: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Stretched and not cropped, so that it can be stretched back."""
    if frame.shape[1::-1] == size:
        return frame
    shrinks = size[0] < frame.shape[1]
    return cv2.resize(frame, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC)
