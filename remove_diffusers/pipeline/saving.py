"""Writing a pipeline as a repo that `DiffusionPipeline.from_pretrained` loads."""

from pathlib import Path
from typing import Any

from diffusers import DiffusionPipeline
from huggingface_hub import create_repo, file_exists

from remove_diffusers.errors import InputError
from remove_diffusers.files import PathLike
from remove_diffusers.hub import model_card, repos
from remove_diffusers.tracking import LandmarkModels


def save_repo(pipe: Any, target: PathLike, push_to_hub: bool, **options: Any) -> None:
    """`options` are those of `DiffusionPipeline.save_pretrained`."""
    names = ("repo_id", "private", "token", "commit_message", "create_pr")
    upload: dict[str, Any] = {"repo_id": Path(target).name}
    upload |= {n: options.pop(n) for n in names if n in options}
    if any(getattr(transformer, "peft_config", None) for transformer in pipe.transformers):
        raise InputError(
            "a transformer saved with LoRA layers in it would not load; call fuse_lora() to "
            "keep their effect, and then unload_lora_weights()"
        )
    has_card, repo_id = Path(target, "README.md").exists(), None
    if push_to_hub:
        if pipe.depth_model and Path(pipe.depth_model).is_dir():
            raise InputError(f"the depth model {pipe.depth_model} is a folder; name a Hub repo")
        token, private = upload.get("token"), upload.pop("private", None)
        repo = create_repo(upload["repo_id"], exist_ok=True, token=token, private=private)
        repo_id = upload["repo_id"] = repo.repo_id
        has_card = has_card or file_exists(repo_id, "README.md", token=token)

    adapter = pipe.control_adapter
    with repos.staged(target, pipe.config_name, pipe._optional_components) as folder:
        # diffusers saves the models that it knows; the other two parts are plain files.
        models = type(pipe).from_pipe(pipe, control_lora=None, landmark_models=None)
        DiffusionPipeline.save_pretrained(models, str(folder), **options)
        if adapter and adapter.lora:
            adapter.lora.save_pretrained(folder / "control_lora")
        (pipe.landmark_models or LandmarkModels()).save(folder / "landmark_models")
        repos.add_entry_points(folder)
        if adapter and not has_card:
            card = model_card(adapter.model.config, "pipeline", repo_id, "", adapter.source_repo)
            card.save(folder / "README.md")
    if push_to_hub:
        pipe._upload_folder(target, **upload)
