"""Settling a call once, before the first pass: its guides, size, length, rate and steps."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from remove_diffusers.backbones import Backbone
from remove_diffusers.camera import Size
from remove_diffusers.control import SLOTS
from remove_diffusers.errors import InputError
from remove_diffusers.motion import Motion
from remove_diffusers.pipeline.arguments import Arguments
from remove_diffusers.pipeline.shots import Shot, read_shots
from remove_diffusers.video import Video

announce = logging.getLogger(__name__).warning

# A source up to this much faster than the base keeps its rate: 30 fps passes for Wan's 24.
FPS_MARGIN = 1.26


@dataclass(frozen=True, eq=False)
class Plan:
    arguments: Arguments
    shots: list[Shot]  # one for each video, at the rate and length below
    slots: tuple[str, ...]
    slots_to_draw: tuple[str, ...]  # those that were not given ready-made
    size: Size
    num_frames: int
    fps: float
    steps: int
    guidance_scale: float
    draft_size: Size
    draft_steps: int

    @property
    def needs_coarse_pass(self) -> bool:
        first = self.shots[0]
        return bool(self.slots_to_draw) and first.coarse_video is None and first.motion is None

    @property
    def images(self) -> Tensor:
        """uint8 (B, H, W, 3)."""
        return torch.cat([shot.image.resampled(self.size).tensor() for shot in self.shots])


def settle(arguments: Arguments, backbone: Backbone, control: Mapping[str, Any]) -> Plan:
    """Check everything that can be checked, and announce whatever has to change."""
    if unknown := sorted(arguments.base_options.keys() - backbone.options.keys()):
        raise InputError(f"{unknown[0]} is not an argument of ReMoVe on {backbone.title}")
    shots = read_shots(arguments, backbone.fps)
    slots, slots_to_draw = _choose_slots(arguments, shots[0], control["trained_slots"])
    source = next(iter(shots[0].guides.values()), None) or shots[0].coarse_video or shots[0].motion
    fps = source.fps if source else backbone.fps
    if fps > FPS_MARGIN * backbone.fps and not shots[0].guides:
        announce(f"Resampling from {fps:g} fps to the {backbone.fps:g} of {backbone.title}.")
        fps = backbone.fps
    size = _settle_size(arguments, backbone, shots[0].image, source)
    num_frames = _settle_length(arguments, backbone, source, fps)
    if num_frames > (trained := control["trained_frames"] or backbone.num_frames):
        announce(f"{num_frames} frames is beyond the {trained} of training; faces may drift.")

    shots = [_fitted(shot, size, fps, num_frames) for shot in shots]
    shots = [shot for shot in shots for _ in range(arguments.num_videos_per_prompt)]
    _check_noise(arguments, backbone, len(shots), size, num_frames)
    steps = arguments.num_inference_steps or backbone.num_inference_steps
    if not any(arguments.strength(slot, step, steps) for slot in slots for step in range(steps)):
        announce("Every guide has no strength or no steps, so this video will not be guided.")
    guidance = arguments.guidance_scale
    return Plan(
        arguments,
        shots,
        slots,
        slots_to_draw,
        size,
        num_frames,
        fps,
        steps,
        backbone.guidance_scale if guidance is None else guidance,
        backbone.draft_size(size, arguments.draft_scale),
        arguments.draft_steps or steps,
    )


def _choose_slots(
    arguments: Arguments, shot: Shot, trained: list[str]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The slots in use, and those of them that steps 2 to 4 must draw."""
    # Ready-made guides stand alone unless there is something to draw the other one from.
    alone = shot.guides and not (shot.coarse_video or shot.motion)
    wanted = arguments.slots
    if wanted is None:
        wanted = list(shot.guides) if alone else trained
    wanted = [wanted] if isinstance(wanted, str) else wanted
    if not wanted or not set(wanted) <= set(SLOTS):
        raise InputError(f"slots is {wanted}; list mesh, depth or both")

    needs = {f"{slot}_video": slot for slot in shot.guides} | {"portrait": "mesh"}
    needs = {name: slot for name, slot in needs.items() if getattr(arguments, name) is not None}
    for name, slot in [*needs.items(), *(("slots", slot) for slot in wanted)]:
        if slot not in trained:
            raise InputError(
                f"{name} needs the {slot} slot, but this adapter has trained only {trained[0]}"
            )
        if slot not in wanted:
            raise InputError(f"{name} would have no effect, because the {slot} slot is not in use")

    to_draw = tuple(slot for slot in SLOTS if slot in wanted and slot not in shot.guides)
    unused = [] if to_draw else ["coarse_video", "motion", "camera", "subject", "body"]
    for name in unused + ["portrait"] * ("mesh" not in to_draw):
        if getattr(arguments, name) is not None:
            raise InputError(f"{name} would have no effect beside ready-made guide videos")
    return tuple(slot for slot in SLOTS if slot in wanted), to_draw


def _settle_size(
    arguments: Arguments, backbone: Backbone, image: Video, source: Video | Motion | None
) -> Size:
    shape = source.size if isinstance(source, Video) else image.size
    aspect = shape[0] / shape[1]
    native = backbone.native_size(aspect)
    width, height = arguments.width, arguments.height
    if width is not None:
        wanted = (width, round(width / aspect) if height is None else height)
    elif height is not None:
        wanted = (round(height * aspect), height)
    elif arguments.latents is not None:
        rows, columns = arguments.latents.shape[-2:]
        wanted = (columns * backbone.spatial_stride, rows * backbone.spatial_stride)
    elif isinstance(source, Video) and shape[0] * shape[1] <= native[0] * native[1]:
        wanted = shape
    else:
        wanted = native
    size = backbone.fit_size(wanted)
    if size != wanted:
        announce(
            f"Using {_text(size)}, not {_text(wanted)}: {backbone.title} needs multiples of "
            f"{backbone.size_multiple}."
        )
    return size


def _settle_length(
    arguments: Arguments, backbone: Backbone, source: Video | Motion | None, fps: float
) -> int:
    wanted = arguments.num_frames
    if wanted is None and arguments.latents is not None:
        frames = backbone.stock_layout(arguments.latents).shape[2] - backbone.patch_size[0]
        wanted = frames * backbone.temporal_stride + 1
    if wanted is None:
        wanted = min(_length(source, fps), backbone.num_frames) if source else backbone.num_frames
    count = backbone.fit_frames(wanted)
    if count != wanted:
        announce(
            f"Using {count} frames, not {wanted}: {backbone.title} needs one more than a multiple "
            f"of {backbone.frame_multiple}."
        )
    return count


def _fitted(shot: Shot, size: Size, fps: float, num_frames: int) -> Shot:
    """The shot with all its media cut alike, and its guides scaled and cropped.

    The image and the coarse video keep their pixels for the tracker. They get the same crop later.
    """

    def cut(name: str, source: Video | Motion) -> None:
        length = _length(source, fps)
        if length < num_frames:
            raise InputError(f"{name} has {length} frames at {fps:g} fps; {num_frames} are needed")
        if length > num_frames:
            announce(f"Using the first {num_frames} of the {length} frames of {name}.")

    guides = {slot: replace(video, fps=fps) for slot, video in shot.guides.items()}  # one for one
    timed = {"the coarse video": shot.coarse_video, "the motion": shot.motion}
    for name, source in (timed | {f"{slot}_video": guides[slot] for slot in guides}).items():
        if source:
            cut(name, source)
        if isinstance(source, Video) and source.size != size:
            announce(f"Scaling and cropping {name} from {_text(source.size)} to {_text(size)}.")
    if shot.image.size != size and not shot.coarse_video:
        announce(f"Scaling and cropping the image from {_text(shot.image.size)} to {_text(size)}.")
    coarse = shot.coarse_video
    return replace(
        shot,
        coarse_video=coarse.resampled(fps=fps, length=num_frames) if coarse else None,
        guides={slot: video.resampled(size, length=num_frames) for slot, video in guides.items()},
        motion=shot.motion.resampled(fps, num_frames) if shot.motion else None,
    )


def _check_noise(
    arguments: Arguments, backbone: Backbone, batch: int, size: Size, num_frames: int
) -> None:
    if isinstance(arguments.generator, list) and len(arguments.generator) != batch:
        raise InputError(
            f"there are {batch} videos to make and {len(arguments.generator)} generators"
        )
    shape = torch.empty(batch, *backbone.latent_shape(size, num_frames), device="meta")
    expected = tuple(backbone.stock_layout(shape).shape)
    if arguments.latents is not None and arguments.latents.shape != expected:
        raise InputError(
            f"latents are {tuple(arguments.latents.shape)}; this call needs {expected}"
        )


def _length(source: Video | Motion, fps: float) -> int:
    return max(1, round(len(source) * fps / source.fps))


def _text(size: Size) -> str:
    return f"{size[0]}x{size[1]}"
