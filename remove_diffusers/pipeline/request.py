"""`Request`: a call's arguments, checked and settled once, before the first pass."""

import logging
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from remove_diffusers.backbones import Backbone
from remove_diffusers.camera import Size
from remove_diffusers.control import SLOTS
from remove_diffusers.errors import InputError
from remove_diffusers.motion import Motion
from remove_diffusers.pipeline.inputs import Inputs, open_inputs
from remove_diffusers.pipeline.output import OUTPUT_TYPES
from remove_diffusers.steering import Steering
from remove_diffusers.video import Video
from remove_diffusers.video.limits import check_fps

announce = logging.getLogger(__name__).warning

FPS_MARGIN = 1.26  # a source up to this many times the base's rate keeps it: 30 fps on Wan's 24


class Request:
    """`arguments` are `ReMoVePipeline.__call__`'s. Whatever has to change is announced."""

    def __init__(
        self, arguments: Mapping[str, Any], backbone: Backbone, steering: Steering
    ) -> None:
        self.arguments, self.backbone, self.steering = arguments, backbone, steering
        check_ranges(arguments)
        inputs = open_inputs(arguments, arguments["fps"] or backbone.fps)
        first = inputs[0]
        self.only_faults = arguments["redraw"] == "faults"
        self.new_camera = any(each.camera is not None for each in inputs)
        self.slots = self._choose_slots(first)
        to_draw = [slot for slot in self.slots if slot not in first.guides]
        self.guides_to_draw = steering.guides_for(to_draw, self.new_camera) if to_draw else {}
        self.needs_coarse_pass = bool(to_draw) and not (first.coarse_video or first.motion)
        # Latents, given or returned, are those of one pass.
        self.is_one_window = (
            arguments["latents"] is not None or arguments["output_type"] == "latent"
        )
        if self.only_faults:
            self._check_only_faults(first)

        source = next(iter(first.guides.values()), None) or first.coarse_video or first.motion
        self.fps = arguments["fps"] or (source.fps if source else backbone.fps)
        keeps_rate = first.guides or arguments["fps"] or self.only_faults
        if self.fps > FPS_MARGIN * backbone.fps and not keeps_rate:
            announce(f"Resampling from {self.fps:g} fps to the model's {backbone.fps:g}.")
            self.fps = backbone.fps
        self.size = self._choose_size(first.image, source)
        self.draft_size = backbone.draft_size(self.size, arguments["draft_scale"])
        self.num_frames, self.window_frames = self._choose_length(source)
        self.pass_frames = backbone.pad_frames(min(self.num_frames, self.window_frames))
        repeats = range(arguments["num_videos_per_prompt"])
        self.inputs = [each for each in map(self._fitted, inputs) for _ in repeats]
        self._check_noise()

        self.guided = self._sampling(steering.defaults)
        self.coarse = self._sampling({})
        if arguments["draft_steps"]:
            self.coarse["num_inference_steps"] = arguments["draft_steps"]
        steps = self.guided["num_inference_steps"]
        self.strengths = [self._strengths((step + 0.5) / steps) for step in range(steps)]
        steering.check_call(arguments, steps)
        if self.strengths[0] and not any(any(each.values()) for each in self.strengths):
            announce("Every guide has no strength or no steps, so this video will not be guided.")

    def _sampling(self, defaults: Mapping[str, Any]) -> dict[str, Any]:
        """A pass's steps and guidance: the caller's, else `defaults`, else the base's."""
        given = {key: self.arguments[key] for key in ("num_inference_steps", "guidance_scale")}
        base = {key: defaults.get(key, getattr(self.backbone, key)) for key in given}
        return base | {key: value for key, value in given.items() if value is not None}

    def _strengths(self, progress: float) -> dict[str, float]:
        ranges = {slot: self.arguments[f"{slot}_range"] for slot in self.slots if slot in SLOTS}
        return {
            slot: self.arguments[f"{slot}_strength"] * (start <= progress < end)
            for slot, (start, end) in ranges.items()
        }

    def _choose_slots(self, inputs: Inputs) -> list[str]:
        given = {name for name, value in self.arguments.items() if value is not None}
        known, wanted = list(self.steering.guides), self.arguments["slots"]
        if wanted is None:  # Ready-made guides stand alone, unless the others can be drawn.
            alone = inputs.guides and not (inputs.coarse_video or inputs.motion)
            wanted = list(inputs.guides) if alone else self.steering.default_slots(self.new_camera)
            if self.steering.has_one_input:  # Any argument of a slot chooses that slot.
                settings = {
                    x: (self.arguments[f"{x}_strength"], *self.arguments[f"{x}_range"])
                    for x in known
                }
                wanted = (
                    list(inputs.guides) or [x for x in known if settings[x] != (1, 0, 1)] or wanted
                )
        wanted = [wanted] if isinstance(wanted, str) else list(wanted)
        if not wanted or not set(wanted) <= {*SLOTS, *known}:
            raise InputError(f"slots is {wanted}; choose from {', '.join(SLOTS)}")

        needs = [(f"{slot}_video", slot) for slot in inputs.guides]
        needs += [("portrait", "mesh")] * ("portrait" in given)
        for name, slot in [*needs, *(("slots", slot) for slot in wanted)]:
            if slot not in known:
                raise InputError(self.steering.missing_slot(name, slot))
            if slot not in wanted:
                raise InputError(f"{name} would have no effect: the {slot} slot is not in use")
        if self.steering.has_one_input and len(set(wanted)) > 1:
            raise InputError("these weights have one input, for pose or for depth; choose one")

        to_draw = set(wanted) - inputs.guides.keys()
        unused = set() if to_draw else {"coarse_video", "motion", "camera", "subject", "body"}
        unused |= set() if "mesh" in to_draw else {"portrait"}
        if inputs.clip:
            unused |= {"motion", "subject", "body", "portrait"}
        if unused & given:
            ready = "a recovered clip" if inputs.clip else "ready-made guide videos"
            raise InputError(f"{min(unused & given)} would have no effect beside {ready}")
        return [slot for slot in known if slot in wanted]

    def _check_only_faults(self, inputs: Inputs) -> None:
        given = self.arguments
        for name, is_given in {
            "camera": self.new_camera,
            "motion": inputs.motion,
            "ready-made guides": inputs.guides,
            "refine=False": not given["refine"],
            "image beside the coarse video": inputs.coarse_video and given["image"] is not None,
            "latents, in or out": self.is_one_window,
        }.items():
            if is_given:
                raise InputError(f'redraw="faults" keeps the video, so it takes no {name}')

    def _choose_size(self, image: Video, source: Video | Motion | None) -> Size:
        backbone, shape = self.backbone, source.size if isinstance(source, Video) else image.size
        aspect = shape[0] / shape[1]
        width, height, latents = (self.arguments[name] for name in ("width", "height", "latents"))
        wanted = backbone.native_size(aspect)
        if width is not None:
            wanted = (width, round(width / aspect) if height is None else height)
        elif height is not None:
            wanted = (round(height * aspect), height)
        elif latents is not None:
            rows, columns = latents.shape[-2:]
            wanted = (columns * backbone.spatial_stride, rows * backbone.spatial_stride)
        elif isinstance(source, Video) and math.prod(shape) <= math.prod(wanted):
            wanted = shape
        if (size := backbone.fit_size(wanted)) != wanted and not self.only_faults:
            need = f"{backbone.title} needs multiples of {backbone.size_multiple}"
            announce(f"Using {_text(size)}, not {_text(wanted)}: {need}.")
        return size

    def _choose_length(self, source: Video | Motion | None) -> tuple[int, int]:
        """That of the video, and the most that the model draws at once."""
        backbone, count = self.backbone, self.arguments["num_frames"]
        trained = self.steering.trained_frames or backbone.num_frames
        if count is None and (latents := self.arguments["latents"]) is not None:
            frames = backbone.stock_layout(latents).shape[2] - backbone.patch_size[0]
            count = frames * backbone.temporal_stride + 1
        if count is None:
            count = self._length(source) if source else backbone.num_frames
            count = min(count, backbone.num_frames) if self.is_one_window else count
        if not (self.is_one_window or self.needs_coarse_pass):
            return count, backbone.fit_frames(max(trained, backbone.pad_frames(2)))
        if (padded := backbone.pad_frames(count)) > trained:
            announce(f"{padded} frames is beyond the {trained} of training; faces may drift.")
        return count, padded

    def _fitted(self, inputs: Inputs) -> Inputs:
        """All media at one rate and length, and the guides at the model's size.

        The image and the coarse video keep their pixels for the tracker, and are cropped later.
        """
        fps, size, count = self.fps, self.size, self.num_frames
        guides = {slot: replace(video, fps=fps) for slot, video in inputs.guides.items()}
        coarse, motion = inputs.coarse_video, inputs.motion
        named = {"the coarse video": coarse, "the motion": motion}
        for name, source in (named | {f"{slot}_video": guides[slot] for slot in guides}).items():
            if (length := self._length(source) if source else count) < count:
                raise InputError(f"{name} has {length} frames at {fps:g} fps; {count} are needed")
            if length > count:
                announce(f"Using the first {count} of the {length} frames of {name}.")
            if isinstance(source, Video) and source.size != size and not self.only_faults:
                announce(f"Scaling and cropping {name} from {_text(source.size)} to {_text(size)}.")
        if inputs.image.size != size and not coarse:
            announce(f"Scaling and cropping the image to {_text(size)}.")
        return replace(
            inputs,
            coarse_video=coarse and coarse.resampled(fps=fps, length=count),
            clip=inputs.clip and inputs.clip.resampled(fps, count),
            guides={slot: video.resampled(size, length=count) for slot, video in guides.items()},
            motion=motion and motion.resampled(fps, count),
        )

    def _length(self, source: Video | Motion) -> int:
        return max(1, round(len(source) * self.fps / source.fps))

    def _check_noise(self) -> None:
        generator, latents = self.arguments["generator"], self.arguments["latents"]
        batch = len(self.inputs)
        if isinstance(generator, list) and len(generator) != batch:
            raise InputError(f"there are {batch} videos to make and {len(generator)} generators")
        wanted = self.backbone.stock_shape(batch, self.size, self.pass_frames)
        if latents is not None and latents.shape != wanted:
            raise InputError(f"latents are {tuple(latents.shape)}; this call needs {wanted}")


def check_ranges(arguments: Mapping[str, Any]) -> None:
    """Raise for values that no model takes. It needs no weights, and skips absent names."""

    def need(name: str, holds: Callable[[Any], bool], rule: str) -> None:
        if name in arguments and not holds(arguments[name]):
            raise InputError(f"{name} is {arguments[name]!r}; it must {rule}")

    given = {name for name, value in arguments.items() if value is not None}
    if len(given & {"prompt", "prompt_embeds"}) != 1:
        raise InputError("give either a prompt or prompt_embeds")
    if given >= {"negative_prompt", "negative_prompt_embeds"}:
        raise InputError("give either a negative_prompt or negative_prompt_embeds, not both")
    if "fps" in given:
        check_fps(arguments["fps"])
    need("output_type", lambda x: x in OUTPUT_TYPES, f"be one of {OUTPUT_TYPES}")
    need("redraw", lambda x: x in ("all", "faults"), 'be "all" or "faults"')
    for name in ("draft_scale", "strength"):
        need(name, lambda x: x is None or 0 < x <= 1, "be above 0 and at most 1")
    for name in ("num_inference_steps", "draft_steps", "num_videos_per_prompt"):
        need(name, lambda x: x is None or 1 <= x <= 1000, "be from 1 to 1000")
    for name in ("guidance_scale", *(f"{slot}_strength" for slot in SLOTS)):
        need(name, lambda x: x is None or 0 <= x < math.inf, "be 0 or more")
    for name in (f"{slot}_range" for slot in SLOTS):
        need(name, _is_range, "rise within 0 to 1")


def _is_range(value: tuple[float, float] | None) -> bool:
    return value is not None and len(value) == 2 and 0 <= value[0] < value[1] <= 1


def _text(size: Size) -> str:
    return f"{size[0]}x{size[1]}"
