"""Making the pipeline from a stock one, and its repos on disk and on the Hub."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from diffusers import DiffusionPipeline
from huggingface_hub import create_repo, file_exists

from remove_diffusers.errors import InputError
from remove_diffusers.files import PathLike
from remove_diffusers.hub import model_card, repos
from remove_diffusers.hub.repos import BASE_COMPONENTS
from remove_diffusers.tracking import LandmarkModels

HUB_OPTIONS = ("revision", "token", "cache_dir", "local_files_only", "force_download")


class StorageMixin(DiffusionPipeline):
    @classmethod
    def from_pipe(cls, pipeline: Any, **components: Any) -> Self:
        """Share the models of a stock Wan or CogVideoX pipeline. Their dtypes stay as they are."""
        repos.check_base({**pipeline.config, "_class_name": type(pipeline).__name__})
        if isinstance(pipeline, cls):
            shared = pipeline.components | pipeline.parameters
        elif missing := [name for name in BASE_COMPONENTS if not hasattr(pipeline, name)]:
            raise InputError(f"ReMoVe cannot run on a {type(pipeline).__name__}: no {missing[0]}")
        else:
            shared = {name: getattr(pipeline, name) for name in BASE_COMPONENTS}
        pipe = cls(**shared | components)
        pipe.set_progress_bar_config(**getattr(pipeline, "_progress_bar_config", {}))
        return pipe

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: PathLike, **kwargs: Any) -> Self:
        """Load a ReMoVe repo, or a stock base that awaits `load_control_adapter`.

        It needs no `trust_remote_code` for a repo whose only code is what `save_pretrained` wrote.
        """
        source = str(pretrained_model_name_or_path)
        hub_options = {key: kwargs[key] for key in HUB_OPTIONS if key in kwargs}
        kwargs = {"use_safetensors": True} | kwargs
        if repos.read_index(source, **hub_options)["_class_name"] != repos.PIPELINE_ENTRY:
            ours = {
                key: kwargs.pop(key) for key in ("landmark_models", "depth_model") & kwargs.keys()
            }
            return cls.from_pipe(DiffusionPipeline.from_pretrained(source, **kwargs), **ours)
        if not kwargs.get("trust_remote_code"):
            source = str(repos.local_folder(source, **hub_options))
            repos.check_code(source)
        return super().from_pretrained(source, **kwargs | {"trust_remote_code": True})

    def save_pretrained(
        self, save_directory: PathLike, push_to_hub: bool = False, **kwargs: Any
    ) -> None:
        """Write a repo that `DiffusionPipeline.from_pretrained(trust_remote_code=True)` loads."""
        names = ("repo_id", "private", "token", "commit_message", "create_pr")
        upload: dict[str, Any] = {"repo_id": Path(save_directory).name}
        upload |= {name: kwargs.pop(name) for name in names if name in kwargs}
        if any(getattr(transformer, "peft_config", None) for transformer in self.transformers):
            raise InputError(
                "a transformer saved with LoRA layers in it would not load; call fuse_lora() to "
                "keep their effect, and then unload_lora_weights()"
            )
        if push_to_hub and self.depth_model and Path(self.depth_model).is_dir():
            raise InputError(
                f"the depth model {self.depth_model} is a local folder; name a Hub repo"
            )
        if push_to_hub:
            options = {name: upload.get(name) for name in ("private", "token")}
            upload["repo_id"] = create_repo(upload["repo_id"], exist_ok=True, **options).repo_id
            upload.pop("private", None)

        adapter = self.control_adapter
        with repos.staged(save_directory, self.config_name, self._optional_components) as folder:
            # diffusers saves the models that it knows how to; the other two parts are plain files.
            models = type(self).from_pipe(self, control_lora=None, landmark_models=None)
            DiffusionPipeline.save_pretrained(models, str(folder), **kwargs)
            if adapter and adapter.lora:
                adapter.lora.save_pretrained(folder / "control_lora")
            (self.landmark_models or LandmarkModels()).save(folder / "landmark_models")
            repos.add_entry_points(folder)
            has_card = Path(save_directory, "README.md").exists() or (
                push_to_hub
                and file_exists(upload["repo_id"], "README.md", token=upload.get("token"))
            )
            if adapter and not has_card:
                repo_id = upload["repo_id"] if push_to_hub else None
                model_card(adapter.model.config, "pipeline", repo_id).save(folder / "README.md")
        if push_to_hub:
            self._upload_folder(save_directory, **upload)

    def push_to_hub(self, repo_id: str, **kwargs: Any) -> None:
        with TemporaryDirectory() as folder:
            self.save_pretrained(folder, push_to_hub=True, repo_id=repo_id, **kwargs)
