"""The settings of a training run, and the TOML recipes that hold them."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from remove_diffusers.errors import InputError, explain
from remove_diffusers.files import PathLike
from remove_diffusers.training.captions import read_text

RECIPES = {path.stem: path for path in sorted(Path(__file__).with_name("recipes").glob("*.toml"))}

Count = Annotated[int, Field(gt=0, le=10**9)]
Whole = Annotated[int, Field(ge=0, lt=2**63)]
Positive = Annotated[float, Field(gt=0)]
Chance = Annotated[float, Field(ge=0, le=1)]
Location = Annotated[Path, Field(strict=False)]

Slot = Literal["mesh", "depth", "pose"]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)


class ValidationCase(_Strict):
    """A video to make as training goes, at the size and length of its guides."""

    image: Location  # a picture, or a video to take the first frame of
    prompt: str
    mesh_video: Location | None = None
    depth_video: Location | None = None
    pose_video: Location | None = None
    steps: Count | None = None
    guidance_scale: Positive | None = None


class TrainingConfig(_Strict):
    """docs/training.md explains each key."""

    model: str
    data: Location
    out: Location
    start_from: str | None = None  # an adapter, or "model" for the control weights in `model`

    slots: Annotated[list[Slot], Field(min_length=1)] = ["mesh", "depth"]
    drop_mesh: Chance = 0.25
    drop_depth: Chance = 0.25
    drop_pose: Chance = 0.25
    drop_prompt: Chance = 0.1

    lora_rank: Count = 64
    lora_alpha: Count = 64
    lora_targets: Annotated[list[str], Field(min_length=1)] | None = None

    steps: Count = 10_000
    batch_size: Count = 1
    accumulation: Count = 1
    learning_rate: Positive = 1e-4
    warmup_steps: Whole = 100
    schedule: Literal["constant", "cosine"] = "constant"
    weight_decay: Chance = 0.01
    max_grad_norm: Positive = 1.0
    seed: Whole = 0

    precision: Literal["bf16", "fp32"] = "bf16"
    gradient_checkpointing: bool = True
    compile: bool = False
    workers: Annotated[int, Field(ge=0, le=256)] = 2

    checkpoint_every: Count = 250
    keep_checkpoints: Count = 2
    validate_every: Count = 1000
    validation: list[ValidationCase] = []
    trackers: list[str] = []

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        drops = [self.drop_mesh, self.drop_depth, self.drop_pose * ("pose" in self.slots)]
        if sum(drops) > 1:
            raise ValueError(
                "drop_mesh, drop_depth and drop_pose exclude each other, so their sum is at most 1"
            )
        if len(set(self.slots)) < len(self.slots):
            raise ValueError("slots names a guide twice")
        if 1 in drops and len(self.slots) > 1:
            raise ValueError("a guide that is always dropped is not trained; take it out of slots")
        if any(not (x.mesh_video or x.depth_video or x.pose_video) for x in self.validation):
            raise ValueError("each validation case needs a mesh_video, depth_video or pose_video")
        return self

    def decisive(self) -> dict[str, Any]:
        """The settings that a resumed run must keep. The batch counts only as a whole."""
        free = {"model", "data", "out", "steps", "batch_size", "accumulation", "compile", "workers"}
        free |= {"gradient_checkpointing", "checkpoint_every", "keep_checkpoints"}
        free |= set() if "pose" in self.slots else {"drop_pose"}
        settings = self.model_dump(exclude=free | {"validate_every", "validation", "trackers"})
        # The rate of every step on a cosine schedule depends on how many there are.
        return settings | (
            {"cosine schedule's length": self.steps} if self.schedule == "cosine" else {}
        )


def read_config(recipe: PathLike, **overrides: Any) -> TrainingConfig:
    """Read a TOML file, or one of `RECIPES` by name. Overrides that are None are ignored."""
    path = Path(recipe) if Path(recipe).is_file() else RECIPES.get(str(recipe))
    if path is None:
        raise InputError(f"{recipe} is neither a file nor one of the recipes {', '.join(RECIPES)}")
    try:
        settings = tomllib.loads(read_text(path))
        return TrainingConfig(**settings | {k: v for k, v in overrides.items() if v is not None})
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not TOML: {error}") from None
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error, TrainingConfig.model_fields)}") from None
