"""The folder that `prepare` writes, and the batches that training draws from it."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np
import torch
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from remove_diffusers.camera import Size
from remove_diffusers.conditions import DepthEncoding
from remove_diffusers.errors import InputError
from remove_diffusers.results import fingerprint
from remove_diffusers.training.config import TrainingConfig

INDEX_NAME = "report.json"


@dataclass(frozen=True, slots=True)
class Clip:
    video: str
    start: int  # its first frame, at the training set's rate
    frames: int
    size: Size
    caption: str
    latents: str  # a file with `video`, `image`, each slot and, for Fun-Control, `start`
    prompt: str  # a file with the caption's embedding, `prompt`


@dataclass(frozen=True)
class Skipped:
    video: str
    reason: str


class TrainingSet(BaseModel):
    """The index of a prepared folder. Its files are named by what they were made from."""

    format_version: Literal[1] = 1
    vae: str  # its `model_fingerprint`
    fps: float
    depth_encoding: DepthEncoding
    clothed: bool = False  # whether the depth has clothes, hair and things that move
    slots: list[str] = ["mesh", "depth"]
    fun_control: bool  # whether the clips have `start` latents
    empty_prompt: str
    skipped: list[Skipped]
    clips: list[Clip]

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            return cls.model_validate_json((folder / INDEX_NAME).read_bytes())
        except (OSError, ValidationError):
            raise InputError(
                f"{folder} is not training data of this version; run `prepare` to its end"
            ) from None


def model_fingerprint(model: nn.Module) -> str:
    """Tells models apart by the first values of each weight, whatever their float type."""
    weights = sorted(model.named_parameters())
    return fingerprint(
        [(name, w.detach().flatten()[:16].bfloat16().tolist()) for name, w in weights]
    )


class Batches(torch.utils.data.Dataset):
    """`batches[step, places]` holds those places of that step's whole batch.

    Clips, noise and dropped conditions depend on the seed, the step and the place alone. That is
    why a resumed run needs no random state, and why any number of processes gives one result.
    """

    def __init__(self, data: TrainingSet, config: TrainingConfig, whole_batch: int) -> None:
        self.data, self.config, self.whole_batch = data, config, whole_batch
        buckets = defaultdict(list)
        for index, clip in enumerate(data.clips):
            buckets[clip.size, clip.frames].append(index)
        self.buckets = [np.array(indices) for indices in buckets.values()]
        self._epoch, self._turns = -1, np.empty((0, 2), int)

    def __getitem__(self, key: tuple[int, range]) -> dict[str, Tensor]:
        step, places = key
        clips = self._clips(step)
        samples = [self._sample(self.data.clips[clips[place]], step, place) for place in places]
        return torch.utils.data.default_collate(samples)

    def _clips(self, step: int) -> np.ndarray:
        counts = [-(-len(bucket) // self.whole_batch) for bucket in self.buckets]
        epoch, turn = divmod(step, sum(counts))
        if epoch != self._epoch:
            random = np.random.default_rng([self.config.seed, epoch])
            # A bucket's last batch is filled up from its first clips.
            batches = [
                np.resize(random.permutation(bucket), (count, self.whole_batch))
                for bucket, count in zip(self.buckets, counts, strict=True)
            ]
            self._epoch, self._turns = epoch, random.permutation(np.concatenate(batches))
        return self._turns[turn]

    def _sample(self, clip: Clip, step: int, place: int) -> dict[str, Tensor]:
        config = self.config
        random = np.random.default_rng([config.seed, step, place, 1])
        level, guide, text = random.random(3, dtype=np.float32).tolist()
        sample = self._read(clip.latents)
        sample |= self._read(self.data.empty_prompt if text < config.drop_prompt else clip.prompt)
        generator = torch.Generator().manual_seed(int(random.integers(2**63)))
        one_guide = len(config.slots) == 1
        return sample | {
            "noise": torch.randn(sample["video"].shape, generator=generator),
            "level": torch.tensor(level),
            "mesh_kept": torch.tensor(one_guide or guide >= config.drop_mesh),
            "depth_kept": torch.tensor(one_guide or guide < 1 - config.drop_depth),
            "pose_kept": torch.tensor(
                one_guide or not 0 <= guide - config.drop_mesh < config.drop_pose
            ),
        }

    def _read(self, name: str) -> dict[str, Tensor]:
        path = self.config.data / name
        try:
            return load_file(path)
        except (OSError, SafetensorError):
            raise InputError(f"{path} is missing or damaged; delete it and run `prepare`") from None
