import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from diffusers import DiffusionPipeline
from hub_server import running_hub
from huggingface_hub import ModelCard
from pipeline_calls import distance, guided
from safetensors.torch import load_file
from tiny_models import BASES, add_random_lora, tiny_adapter, tiny_stock

from remove_diffusers import InputError, ReMoVePipeline
from remove_diffusers.steering import ControlAdapter, load_adapter

HERE = Path(__file__).parent
wan_only = pytest.mark.parametrize("base", ["wan"])


@pytest.fixture(scope="module")
def pack():
    return runpy.run_path(HERE.parents[1] / "conversion_scripts" / "pack_adapter.py")["main"]


def test_a_new_process_gives_the_same_video_from_a_folder_and_the_hub(tmp_path):
    expected = {}
    for base in BASES:
        # From files, as a user has it: the CPU's rounding depends on how weights lie in memory.
        tiny_stock(base).save_pretrained(tmp_path / f"stock_{base}")
        pipe = ReMoVePipeline.from_pretrained(tmp_path / f"stock_{base}")
        pipe.load_control_adapter(tiny_adapter(base))
        pipe.save_pretrained(tmp_path / base)
        expected[base] = guided(pipe)
    tiny_adapter("wan").save_pretrained(tmp_path / "adapter")

    with running_hub() as (endpoint, repos):
        environment = {k: v for k, v in os.environ.items() if not k.startswith("HF_")} | {
            "HF_ENDPOINT": endpoint,
            "HF_HOME": str(tmp_path / "home"),
            "HF_HUB_CACHE": str(tmp_path / "cache"),
            "HF_HUB_DISABLE_XET": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_HUB_OFFLINE": "0",
            "HF_TOKEN": "for-the-test-server",
            "PYTHONPATH": os.pathsep.join(map(str, HERE.parents[:2])),
        }
        command = [sys.executable, HERE / "hub_round_trip.py"]
        subprocess.run(command, env=environment, cwd=tmp_path, check=True)

    results = load_file(tmp_path / "results.safetensors")
    errors = {
        name: distance(latents, expected[name.split()[0]]) for name, latents in results.items()
    }
    assert len(errors) == 6 and set(errors.values()) == {0}, errors
    assert b'from_pretrained("tests/wan"' in repos["tests/wan"]["README.md"]


def test_a_user_without_the_package_is_told_how_to_install_it(converted):
    for path in converted.rglob("*.py"):
        result = subprocess.run([sys.executable, "-I", "-S", path], capture_output=True, text=True)
        assert result.stderr.splitlines()[-1].endswith(
            "needs the remove-diffusers package. "
            "Clone its repository, and run `pip install .` there."
        )


def test_a_repos_own_code_is_never_run_unasked(converted, tmp_path):
    repo = shutil.copytree(converted, tmp_path / "repo")
    (repo / "control_model" / "modeling_control.py").write_text("raise SystemExit")
    with pytest.raises(InputError, match="trust_remote_code=True"):
        ReMoVePipeline.from_pretrained(repo)


@wan_only
def test_saving_over_a_repo_leaves_nothing_stale(pipe, tmp_path):
    pipe.save_pretrained(tmp_path, max_shard_size="60KB")
    (tmp_path / "README.md").write_text("My own card.")
    pipe = ReMoVePipeline.from_pretrained(tmp_path)
    pipe.load_control_adapter(ControlAdapter(tiny_adapter("wan", spread=0.2).model))
    pipe.transformer.proj_out.bias.data = pipe.transformer.proj_out.bias + 1
    pipe.save_pretrained(tmp_path)
    assert distance(guided(ReMoVePipeline.from_pretrained(tmp_path)), guided(pipe)) < 1e-4
    assert load_adapter(tmp_path).lora is None
    assert (tmp_path / "README.md").read_text() == "My own card."


@wan_only
def test_a_transformer_with_lora_layers_is_not_saved(pipe, tmp_path):
    add_random_lora(pipe.transformer)
    with pytest.raises(InputError, match="unload_lora_weights"):
        pipe.save_pretrained(tmp_path)


def test_packing_an_adapter_with_its_base(pack, pipe, stock, base, tmp_path):
    stock.save_pretrained(tmp_path / "base")
    tiny_adapter(base).save_pretrained(tmp_path / "adapter")
    pack(str(tmp_path / "base"), str(tmp_path / "adapter"), tmp_path / "repo")
    packed = DiffusionPipeline.from_pretrained(tmp_path / "repo", trust_remote_code=True)
    assert distance(guided(packed), guided(pipe)) < 1e-4
    assert ModelCard.load(tmp_path / "repo" / "README.md").data.base_model == [pipe.backbone.repo]


def test_packing_an_adapter_that_was_trained_from_fun_control(pack, converted, tmp_path):
    tiny_adapter("wan", fun_control=True).save_pretrained(tmp_path / "adapter")
    pack(str(converted), str(tmp_path / "adapter"), tmp_path / "repo")
    pipe = ReMoVePipeline.from_pretrained(converted)
    pipe.load_control_adapter(tmp_path / "adapter")
    assert torch.equal(guided(ReMoVePipeline.from_pretrained(tmp_path / "repo")), guided(pipe))


@wan_only
def test_a_second_positional_argument_means_safetensors_that_others_can_read(pipe, tmp_path):
    pipe.save_pretrained(tmp_path / "repo", True)
    (tmp_path / "plain").touch()
    modes = {path.stat().st_mode for path in tmp_path.rglob("*.safetensors")}
    assert modes == {(tmp_path / "plain").stat().st_mode}
