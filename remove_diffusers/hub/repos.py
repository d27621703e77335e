"""Repos that diffusers loads. Each of our classes is reached through a small file of imports."""

import json
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import torch
from diffusers import DiffusionPipeline
from huggingface_hub import snapshot_download
from safetensors.torch import load_file

from remove_diffusers.errors import InputError
from remove_diffusers.files import PathLike, scratch_folder, use_default_modes
from remove_diffusers.results import file_stamps
from remove_diffusers.tracking import LandmarkModels

BASE_COMPONENTS = ("tokenizer", "text_encoder", "vae", "transformer", "scheduler")
# Of Wan's 14B models: Wan2.2's second expert, and Wan2.1's CLIP.
EXTRA_COMPONENTS = ("transformer_2", "image_encoder", "image_processor")
PIPELINE_ENTRY = ["pipeline_remove", "ReMoVePipeline"]
# By folder: the name of the file, the class that it imports, and where from.
ENTRY_POINTS = {
    ".": (*PIPELINE_ENTRY, "pipeline"),
    "control_model": ("modeling_control", "MeshDepthControlModel", "control"),
    "control_lora": ("modeling_lora", "ControlLora", "control"),
    "landmark_models": ("modeling_landmarks", "PackedLandmarkModels", "hub.repos"),
}
_ENTRY_POINT = """\
try:
    from remove_diffusers.{module} import {name}
except ModuleNotFoundError as error:
    if error.name != "remove_diffusers":
        raise
    raise ImportError(
        "This model needs the remove-diffusers package. "
        "Clone its repository, and run `pip install .` there."
    ) from None
"""


class PackedLandmarkModels(LandmarkModels):
    """Landmark models as a component of a repo."""

    @classmethod
    def from_pretrained(cls, folder: PathLike) -> Self:
        return cls(folder)


def add_entry_points(root: Path) -> None:
    """Point a saved pipeline's index at files of imports, which a Hub download requires."""
    path = root / DiffusionPipeline.config_name
    index = json.loads(path.read_bytes())
    index = {key: value for key, value in index.items() if value != [None, None]}
    index.pop("_name_or_path", None)
    for folder, (file, name, module) in ENTRY_POINTS.items():
        if (root / folder).is_dir():
            code = _ENTRY_POINT.format(module=module, name=name)
            (root / folder / f"{file}.py").write_bytes(code.encode())
            index["_class_name" if folder == "." else folder] = [file, name]
    path.write_text(json.dumps(index, indent=2) + "\n")


def check_code(root: PathLike) -> None:
    """Raise if the repo holds any code that `add_entry_points` did not write."""
    ours = {_ENTRY_POINT.format(module=m, name=n).encode() for _, n, m in ENTRY_POINTS.values()}
    for path in Path(root).rglob("*.py"):
        if path.read_bytes().replace(b"\r\n", b"\n") not in ours:
            raise InputError(
                f"{path} is code that this package did not write; read it, then load the repo "
                "from Python with trust_remote_code=True"
            )


def check_base(index: Mapping[str, Any]) -> None:
    """Wan's text-to-video models have the layers of TI2V. Only their pipeline's index differs."""
    name = str(index.get("_class_name"))
    takes_image = name in ("WanImageToVideoPipeline", "WanVACEPipeline")
    if name.startswith("Wan") and not (takes_image or index.get("expand_timesteps")):
        raise InputError(f"this {name} takes no image; use Wan's TI2V, I2V or VACE models")


def read_index(source: str, **hub_options: Any) -> dict[str, Any]:
    try:
        return DiffusionPipeline.load_config(source, **hub_options)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{source} is not a folder or a reachable Hub repo with a model_index.json"
        ) from error


def local_folder(source: PathLike, **hub_options: Any) -> Path:
    """`source` if it is a folder, or else a snapshot of the Hub repo of that name."""
    if Path(source).is_dir():
        return Path(source)
    try:
        return Path(snapshot_download(str(source), **hub_options))
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"{source} is not a folder or a reachable Hub repo: {cause}") from error


def repo_version(source: str) -> Any:
    """Changes whenever the files of a folder or Hub repo do. A snapshot is named by its commit."""
    if Path(source).is_dir():
        return file_stamps(source)
    return source, local_folder(source, allow_patterns="*.json").name


def stored_dtype(folder: Path) -> torch.dtype | None:
    """That of a model's weights on disk. Loaded in it, they stay mapped and take no memory."""
    tensors = [
        tensor for path in folder.glob("*.safetensors") for tensor in load_file(path).values()
    ]
    return max(tensors, key=torch.numel).dtype if tensors else None


@contextmanager
def staged(folder: PathLike, last: str, owned: Sequence[str]) -> Iterator[Path]:
    """A scratch folder whose files join `folder` when the block succeeds.

    The file `last`, without which nothing loads, leaves first and arrives last, so old and new
    parts never load together. Entries that match `owned` and were not written again are removed.
    """
    folder = Path(folder)
    with scratch_folder(folder) as scratch:
        yield scratch
        use_default_modes(scratch)
        written = [path.relative_to(scratch) for path in scratch.rglob("*") if path.is_file()]
        (folder / last).unlink(missing_ok=True)
        for pattern in owned:
            for path in folder.glob(pattern):
                if not Path(scratch, path.name).exists():
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
        # The same weights may have been cut into other shards before.
        rewritten = set(map(_unsharded, written))
        for path in list(folder.glob("*/*.safetensors*")):
            if _unsharded(path.relative_to(folder)) in rewritten:
                path.unlink()
        for name in sorted(written, key=lambda name: name == Path(last)):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, name).replace(folder / name)


def _unsharded(path: Path) -> str:
    return re.sub(r"-\d{5}-of-\d{5}|\.safetensors(\.index)?|\.json$", "", path.as_posix())
