"""`prepare`: captioned videos in, cached latents and text embeddings out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from accelerate import PartialState
from accelerate.utils import gather_object
from safetensors.torch import save_file
from torch import Tensor

from remove_diffusers import __version__, progress
from remove_diffusers.backbones import Backbone, load_backbone
from remove_diffusers.background import DepthModel
from remove_diffusers.body import AnnyBody, Body
from remove_diffusers.camera import Size
from remove_diffusers.conditions import ConditionBuilder, DepthEncoding
from remove_diffusers.control import SLOTS, MeshDepthControlModel
from remove_diffusers.errors import InputError
from remove_diffusers.files import PathLike, atomic_path
from remove_diffusers.guides import GUIDES, DepthGuide
from remove_diffusers.hub import repos
from remove_diffusers.results import fingerprint
from remove_diffusers.steering import FunControl, adapter_class
from remove_diffusers.tracking import LandmarkModels
from remove_diffusers.training.buckets import bucket_size, cuts
from remove_diffusers.training.components import (
    claim_on_main,
    load_component,
    load_text_models,
    on_cpu,
)
from remove_diffusers.training.dataset import (
    INDEX_NAME,
    Clip,
    Skipped,
    TrainingSet,
    model_fingerprint,
)
from remove_diffusers.training.sources import Source, find_sources
from remove_diffusers.video import Video, read_video
from remove_diffusers.video.limits import check_fps

LEAST_PRESENCE = 0.5  # of a clip's frames must show the person


def prepare(
    videos: PathLike,
    out: PathLike,
    model: PathLike,
    *,
    size: Size | None = None,
    frames: int | None = None,
    fps: float | None = None,
    text_tokens: int | None = None,
    clothed: bool = True,
    slots: Sequence[str] = ("mesh", "depth"),
    depth_model: str | None = None,
    landmark_models: str | None = None,
) -> TrainingSet:
    """Turn a folder of videos into training data for `model`, keeping what earlier runs made.

    Size, length, rate and the tokens in a caption default to the base's own. Under
    `accelerate launch`, the processes share the videos.
    """
    out, model = Path(out), str(model)
    if not slots or not set(slots) <= set(SLOTS):
        raise InputError(f"slots is {list(slots)}; choose from {', '.join(SLOTS)}")
    slots = [slot for slot in SLOTS if slot in slots]
    backbone = load_backbone(model)
    backbone.check_takes_adapters()
    size = backbone.fit_size(size or backbone.native_size(16 / 9))
    frames = backbone.fit_frames(backbone.num_frames if frames is None else frames)
    check_fps(fps := backbone.fps if fps is None else fps)
    if text_tokens is not None:
        if not 0 < text_tokens <= backbone.max_sequence_length:
            raise InputError(f"text tokens must be from 1 to {backbone.max_sequence_length}")
        backbone.max_sequence_length = text_tokens
    sources, skipped = find_sources(Path(videos))
    # A process may wait for hours on one that drew longer videos.
    state = PartialState(on_cpu(), timeout=timedelta(days=7))
    share = sources[state.process_index :: state.num_processes]
    with claim_on_main(state, out, "prepare", [INDEX_NAME]) as folder:
        prompts = _cache_prompts(
            backbone, model, ["", *(each.caption for each in share)], out, state
        )
        encoder = _ClipEncoder(
            backbone,
            load_component(model, "vae", torch.float32).to(state.device),
            _control_config(model),
            out,
            size,
            frames,
            fps,
            clothed,
            slots,
            DepthModel(depth_model, device=state.device),
            LandmarkModels(landmark_models),
        )
        encoder.check_models(share)
        results: list[Clip | Skipped] = []
        for source in progress.track(share, "Preparing videos", len(share)):
            results += encoder.clips(source, prompts[source.caption])

        results = sorted(skipped + gather_object(results), key=lambda each: each.video)
        data = TrainingSet(
            vae=encoder.vae_fingerprint,
            fps=fps,
            depth_encoding=encoder.encoding,
            clothed=clothed,
            slots=slots,
            fun_control=encoder.fun_control,
            empty_prompt=prompts[""],
            skipped=[each for each in results if isinstance(each, Skipped)],
            clips=[each for each in results if isinstance(each, Clip)],
        )
        if folder:
            folder.finish(data.model_dump(mode="json"))
    state.wait_for_everyone()
    if not data.clips:
        first = data.skipped[0]
        raise InputError(
            f"no video could be used; {out / INDEX_NAME} gives each reason. "
            f"{first.video}: {first.reason}"
        )
    return data


def _control_config(model: str) -> dict[str, Any]:
    """That of the control weights in a ReMoVe repo, whose conventions the data must follow."""
    if not any(repos.read_index(model).get("control_model", ())):
        return {}
    return MeshDepthControlModel.load_config(model, subfolder="control_model")


def _cache_prompts(
    backbone: Backbone, model: str, captions: list[str], out: Path, state: PartialState
) -> dict[str, str]:
    """Each caption's file. This comes first, so the text encoder is gone before the VAE runs."""
    tokenizer, text_encoder = load_text_models(model, state.device)
    encoder = model_fingerprint(text_encoder), backbone.max_sequence_length
    files = {text: f"prompts/{fingerprint(encoder, text)}.safetensors" for text in captions}
    for text, name in progress.track(files.items(), "Encoding captions", len(files)):
        if not (out / name).exists():
            _save({"prompt": backbone.encode_prompt(tokenizer, text_encoder, [text])}, out / name)
    return files


def _save(batch_of_one: dict[str, Tensor], path: Path) -> None:
    tensors = {key: value[0].to("cpu", torch.bfloat16) for key, value in batch_of_one.items()}
    if not all(value.isfinite().all() for value in tensors.values()):
        raise InputError("the model encodes it to values that are not finite")
    with atomic_path(path) as partial:
        save_file({key: value.contiguous() for key, value in tensors.items()}, partial)


@dataclass
class _ClipEncoder:
    backbone: Backbone
    vae: Any
    control: dict[str, Any]
    out: Path
    size: Size
    frames: int
    fps: float
    clothed: bool
    slots: list[str]
    depth_model: DepthModel
    landmark_models: LandmarkModels
    body: Body = field(default_factory=AnnyBody)

    @cached_property
    def vae_fingerprint(self) -> str:
        return model_fingerprint(self.vae)

    @property
    def encoding(self) -> DepthEncoding:
        return DepthEncoding(**self.control.get("depth_encoding") or {})

    @property
    def fun_control(self) -> bool:
        return adapter_class(self.control) is FunControl

    def check_models(self, sources: list[Source]) -> None:
        """A model that cannot be had must stop the run, not count against each clip."""
        self.landmark_models.path("face_landmark")
        if not all(source.depth for source in sources):
            self.depth_model.check()

    def clips(self, source: Source, prompt: str) -> list[Clip | Skipped]:
        try:
            video = read_video(source.video)
            spans = cuts(len(video.resampled(fps=self.fps)), self.frames)
            digests = source.digests()
        except (InputError, OSError) as error:
            return [Skipped(source.name, str(error))]
        size = bucket_size(self.backbone, self.size, video.size)
        models = (self.vae_fingerprint, self.depth_model.name, self.landmark_models.source)
        guides = (self.slots, self.encoding, self.clothed)
        made_from = (digests, models, size, self.fps, guides, self.fun_control, __version__)

        results: list[Clip | Skipped] = []
        for span in spans:
            name = f"latents/{fingerprint(made_from, span)}.safetensors"
            try:
                if not (self.out / name).exists():
                    _save(self._encode(source, video, span, size), self.out / name)
            except InputError as error:
                part = f"from {span.start / self.fps:.1f} s: " if len(spans) > 1 else ""
                results.append(Skipped(source.name, f"{part}{error}"))
            else:
                length = span.stop - span.start
                results.append(
                    Clip(source.name, span.start, length, size, source.caption, name, prompt)
                )
        return results

    def _encode(self, source: Source, video: Video, span: slice, size: Size) -> dict[str, Tensor]:
        motion = source.motion_for(video, self.fps, span)
        builder = ConditionBuilder(
            motion=motion,
            clothed=self.clothed,
            fps=self.fps,
            body=self.body,
            depth_model=self.depth_model,
            landmark_models=self.landmark_models,
            device=self.vae.device,
        )
        clip = video.resampled(fps=self.fps)[span]
        recovered = builder.recover(clip, training=True, **source.scene_for(video, self.fps, span))
        # The builder moves a motion from elsewhere onto the person, which would teach a mismatch.
        if motion and not recovered.motion.root.allclose(motion.root, atol=1e-3):
            raise InputError("its motion, seen by its camera, does not lie on the video's person")
        conditions = recovered.conditions(size=size)
        shown = int(conditions.mask.flatten(1).any(1).sum())
        if shown < LEAST_PRESENCE * len(clip):
            raise InputError(f"the person is in only {shown} of its {len(clip)} frames")

        pixels = conditions.footage.tensor()[None]
        backbone, vae = self.backbone, self.vae
        latents = {
            "video": backbone.encode_video(vae, pixels),
            "image": backbone.encode_image(vae, pixels[:, 0]),
        }
        guides = GUIDES["fun"] | {"depth": DepthGuide(self.encoding, self.clothed)}
        for slot in self.slots:
            latents[slot] = backbone.encode_video(vae, guides[slot].frames(conditions)[None])
        kind = adapter_class(self.control)
        return latents | kind.extra_latents(backbone, vae, pixels[:, 0], len(clip))
