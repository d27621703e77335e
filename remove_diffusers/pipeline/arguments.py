"""The arguments of `ReMoVePipeline.__call__`, as the caller gave them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Self

from torch import Generator, Tensor

from remove_diffusers.errors import InputError

OUTPUT_TYPES = ("np", "pt", "pil", "latent")


@dataclass
class Arguments:
    """Where an argument is None, the inputs decide, and then the base's full-quality setting.

    Images, videos, motions, cameras and portraits are one for all, or a list with one per prompt.
    """

    # As in diffusers' own image-to-video pipelines.
    image: Any = None
    prompt: str | list[str] | None = None
    negative_prompt: str | list[str] | None = None
    height: int | None = None
    width: int | None = None
    num_frames: int | None = None
    num_inference_steps: int | None = None
    guidance_scale: float | None = None
    num_videos_per_prompt: int = 1
    generator: Generator | list[Generator] | None = None
    latents: Tensor | None = None
    prompt_embeds: Tensor | None = None
    negative_prompt_embeds: Tensor | None = None
    output_type: str = "np"
    attention_kwargs: dict[str, Any] | None = None
    callback_on_step_end: Callable[..., dict[str, Any]] | None = None
    callback_on_step_end_tensor_inputs: Sequence[str] = ("latents",)
    max_sequence_length: int | None = None

    # What the conditions show.
    camera: Any = None  # a named path such as "orbit_left", a camera file or a `Camera`
    portrait: Any = None  # the face that the mesh wears
    subject: int | None = None  # whom to follow: 0 is the largest person, 1 the next
    refine: bool = True  # whether to repair the recovered motion
    body: Any = None  # the mesh to pose, from `body.load_body`; Anny by default

    # Entering later than step 1.
    coarse_video: Any = None
    motion: Any = None  # a `Motion` or a motion file
    mesh_video: Any = None
    depth_video: Any = None  # grey frames, not metres

    # How the guides steer. A range is a part of the steps, from 0 to 1.
    slots: Sequence[str] | None = None
    mesh_strength: float = 1.0
    depth_strength: float = 1.0
    mesh_range: tuple[float, float] = (0.0, 1.0)
    depth_range: tuple[float, float] = (0.0, 1.0)

    # A cheaper coarse pass: fewer steps, and a fraction of the width and height.
    draft_steps: int | None = None
    draft_scale: float = 1.0

    # Arguments of one base's pipeline only, such as CogVideoX's `use_dynamic_cfg`.
    base_options: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, **given: Any) -> Self:
        names = {each.name for each in fields(cls)} - {"base_options"}
        ours = {name: given.pop(name) for name in names & given.keys()}
        return cls(**ours, base_options=given)

    def __post_init__(self) -> None:
        if (self.prompt is None) == (self.prompt_embeds is None):
            raise InputError("give either a prompt or prompt_embeds")
        if self.negative_prompt is not None and self.negative_prompt_embeds is not None:
            raise InputError("give either a negative_prompt or negative_prompt_embeds, not both")
        if self.output_type not in OUTPUT_TYPES:
            raise InputError(f"output_type is {self.output_type!r}; choose from {OUTPUT_TYPES}")
        for name in ("num_inference_steps", "draft_steps", "num_videos_per_prompt"):
            if (count := getattr(self, name)) is not None and not 1 <= count <= 1000:
                raise InputError(f"{name} is {count}; it must be from 1 to 1000")
        if not 0 <= (self.guidance_scale or 0) < math.inf:
            raise InputError(f"guidance_scale is {self.guidance_scale}; it must be 0 or more")
        if not 0 < self.draft_scale <= 1:
            raise InputError(f"draft_scale is {self.draft_scale}; it must be above 0 and at most 1")
        for name, (start, end) in (("mesh", self.mesh_range), ("depth", self.depth_range)):
            if not 0 <= start < end <= 1:
                raise InputError(f"{name}_range is ({start}, {end}); it must rise within 0 to 1")
            if not 0 <= (strength := getattr(self, f"{name}_strength")) < math.inf:
                raise InputError(f"{name}_strength is {strength}; it must be 0 or more")

    def strength(self, slot: str, step: int, steps: int) -> float:
        """How hard a guide steers in one step: its strength if the step's middle is in range."""
        start, end = getattr(self, f"{slot}_range")
        return getattr(self, f"{slot}_strength") if start <= (step + 0.5) / steps < end else 0.0
