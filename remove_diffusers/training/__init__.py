"""From a folder of captioned videos to a control adapter: `prepare`, then `Trainer`."""

from remove_diffusers.training.config import TrainingConfig, read_config
from remove_diffusers.training.dataset import Batches, TrainingSet
from remove_diffusers.training.preparation import prepare
from remove_diffusers.training.trainer import Trainer

__all__ = ["Batches", "Trainer", "TrainingConfig", "TrainingSet", "prepare", "read_config"]
