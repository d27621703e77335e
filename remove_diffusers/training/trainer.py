"""`Trainer`: fits a control adapter on accelerate, and goes on from its latest checkpoint."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from datetime import timedelta
from itertools import islice
from statistics import fmean

import torch
from accelerate import Accelerator, DistributedType, InitProcessGroupKwargs
from accelerate.tracking import get_available_trackers
from diffusers.optimization import get_scheduler
from torch import Tensor
from torch.utils.data import DataLoader

from remove_diffusers import progress
from remove_diffusers.backbones import load_backbone
from remove_diffusers.errors import InputError
from remove_diffusers.results import Results, fingerprint
from remove_diffusers.steering.adapter import ADAPTER_FILES
from remove_diffusers.training.checkpoints import Checkpoints
from remove_diffusers.training.components import claim_on_main, load_component, on_cpu
from remove_diffusers.training.config import TrainingConfig
from remove_diffusers.training.dataset import Batches, TrainingSet, model_fingerprint
from remove_diffusers.training.model import GuidedTransformer
from remove_diffusers.training.validation import Validation
from remove_diffusers.video import write_video


class Trainer:
    """Making one checks the run and loads its models and latest checkpoint; `run` does the rest."""

    def __init__(self, config: TrainingConfig) -> None:
        self.config, self.data = config, TrainingSet.load(config.data)
        if not self.data.clips:
            raise InputError(f"{config.data} holds no clips; its report.json says why")
        backbone = load_backbone(config.model)
        self.accelerator = accelerator = _accelerator(config)
        with self._claim():  # Refuse a folder before the models load.
            pass
        vae = load_component(config.model, "vae", torch.float32)
        if model_fingerprint(vae) != self.data.vae:
            raise InputError(f"{config.data} was prepared for another model than {config.model}")

        self.model = model = GuidedTransformer.load(backbone, config, self.data)
        self.validation = None
        if config.validation:
            self.validation = Validation(config, model, vae, accelerator.device)
        self.whole_batch = config.batch_size * config.accumulation * accelerator.num_processes
        run = config.decisive() | {
            "whole batch": self.whole_batch,
            "model's fingerprint": model_fingerprint(model),
            "data's fingerprint": fingerprint([(c.latents, c.prompt) for c in self.data.clips]),
        }
        self.checkpoints = Checkpoints(config.out / "checkpoints", run, config.keep_checkpoints)

        optimizer = torch.optim.AdamW(
            model.trained().values(),
            lr=config.learning_rate,
            betas=(0.9, 0.99),
            weight_decay=config.weight_decay,
            fused=True,
        )
        self._wrapped, self.optimizer = accelerator.prepare(model, optimizer)
        self._weights = list(model.trained().values())
        self.losses = self.checkpoints.restore(model, self.optimizer)
        if len(self.losses) > config.steps:
            raise InputError(f"{config.out} is at step {len(self.losses)}, past {config.steps}")
        optimizer.param_groups[0]["initial_lr"] = config.learning_rate
        self.schedule = get_scheduler(
            "cosine" if config.schedule == "cosine" else "constant_with_warmup",
            optimizer,
            num_warmup_steps=config.warmup_steps,
            num_training_steps=config.steps,
            last_epoch=len(self.losses) - 1,
        )

    def _claim(self) -> AbstractContextManager[Results | None]:
        return claim_on_main(self.accelerator, self.config.out, "train", ADAPTER_FILES)

    def run(self) -> Iterator[float]:
        """Yield the loss of each step that is left. At the end, `config.out` is the adapter."""
        config, accelerator = self.config, self.accelerator
        with self._claim() as results:
            accelerator.init_trackers("remove-diffusers")
            batches = self.batches()
            while len(self.losses) < config.steps:
                (rate,) = self.schedule.get_last_lr()
                loss = self.step(list(islice(batches, config.accumulation)))
                step = len(self.losses)
                accelerator.log({"loss": loss, "learning_rate": rate}, step)
                if step % config.checkpoint_every == 0 or step == config.steps:
                    self.checkpoints.save(self.model, self.optimizer, self.losses, bool(results))
                if step % config.validate_every == 0 and step < config.steps:
                    self.validate()
                progress.report("Training", step, config.steps)
                yield loss
            if results:
                self.model.adapter().save_pretrained(results.staging, training=self._account())
                if not results.may_replace("README.md"):  # The user has written a card.
                    (results.staging / "README.md").unlink()
                results.finish()
            self.validate()
        accelerator.wait_for_everyone()
        for tracker in accelerator.trackers:
            tracker.finish()

    def batches(self) -> Iterator[dict[str, Tensor]]:
        """This process's batches for the steps that are left: `accumulation` of them a step."""
        config, device = self.config, self.accelerator.device
        first = self.accelerator.process_index * config.batch_size * config.accumulation
        starts = [first + part * config.batch_size for part in range(config.accumulation)]
        keys = (
            (step, range(start, start + config.batch_size))
            for step in range(len(self.losses), config.steps)
            for start in starts
        )
        loader = DataLoader(
            Batches(self.data, config, self.whole_batch),
            batch_size=None,
            sampler=keys,
            num_workers=config.workers,
            pin_memory=device.type == "cuda",
        )
        try:
            for batch in loader:
                yield {key: values.to(device, non_blocking=True) for key, values in batch.items()}
        except InputError as error:  # a worker's traceback comes before its message
            raise InputError(str(error).rpartition("InputError: ")[2].strip()) from None

    def step(self, batches: list[dict[str, Tensor]]) -> float:
        """One update from this process's part of a whole batch. Returns the whole batch's loss."""
        accelerator, losses = self.accelerator, []
        for batch in batches:
            with nullcontext() if batch is batches[-1] else accelerator.no_sync(self._wrapped):
                loss = self._wrapped(batch) / len(batches)
                accelerator.backward(loss)
            losses.append(loss.detach())
        norm = accelerator.clip_grad_norm_(self._weights, self.config.max_grad_norm)
        mean = accelerator.reduce(torch.stack(losses).sum(), "mean").item()
        if not math.isfinite(mean + norm.item()):
            raise InputError(
                f"the loss or its gradient is not finite at step {len(self.losses) + 1}; "
                f"{self.checkpoints.advice()}"
            )
        self.optimizer.step()
        self.schedule.step()
        self.optimizer.zero_grad()
        self.losses.append(mean)
        return mean

    def validate(self) -> list[Tensor]:
        """Make and write the validation videos; returns their frames (T, H, W, 3), from 0 to 1."""
        videos = self.validation.videos() if self.validation else []
        for number, (frames, fps) in enumerate(videos if self.accelerator.is_main_process else []):
            name = f"case-{number}-step-{len(self.losses)}.mp4"
            write_video(self.config.out / "validation" / name, frames, fps, generated=True)
        return [frames for frames, _ in videos]

    def _account(self) -> str:
        """The card's words on this run. They name no path and no caption."""
        config, clips = self.config, self.data.clips
        sizes = ", ".join(f"{w}x{h}" for w, h in sorted({clip.size for clip in clips}))
        tenth = max(1, config.steps // 10)
        return (
            f"`remove-diffusers train` ran {config.steps:,} steps with a batch of "
            f"{self.whole_batch}, on {len(clips):,} clips ({sizes} at {self.data.fps:g} fps), in "
            f"{config.precision}, with a {config.schedule} learning rate of "
            f"{config.learning_rate:g}. The LoRA has rank {config.lora_rank} and alpha "
            f"{config.lora_alpha}. The mean loss was {fmean(self.losses[:tenth]):.4f} over the "
            f"first tenth of the steps and {fmean(self.losses[-tenth:]):.4f} over the last."
        )


def _accelerator(config: TrainingConfig) -> Accelerator:
    if missing := set(config.trackers) - set(map(str, get_available_trackers())):
        raise InputError(f"trackers has {min(missing)}, which is unknown or not installed")
    accelerator = Accelerator(
        cpu=on_cpu(),
        mixed_precision="no",  # The model autocasts itself, as the recipe says.
        log_with=config.trackers or None,
        project_dir=config.out / "logs",
        # The others wait while the first process writes.
        kwargs_handlers=[InitProcessGroupKwargs(timeout=timedelta(hours=1))],
    )
    if accelerator.distributed_type == DistributedType.FSDP:
        raise InputError("training does not support FSDP; launch with --multi_gpu")
    if accelerator.gradient_accumulation_steps != 1:
        raise InputError("set accumulation in the recipe, not in accelerate's config")
    return accelerator
