from pathlib import Path

import pytest
import torch
from hypothesis import settings

from remove_diffusers.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def shared_data():
    """Other people's videos and motion, which the repository may not hold."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the sample data in ../shared/data, which is not in the repository")
    return folder


@pytest.fixture
def cli(capsys):
    """Run the command in this process; gives its exit status, standard output and errors."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def tiny_depth_model(tmp_path_factory):
    """A folder with a random ZoeDepth small enough for any test; give it as `depth_model`."""
    from transformers import (
        BeitConfig,
        ZoeDepthConfig,
        ZoeDepthForDepthEstimation,
        ZoeDepthImageProcessorPil,
    )

    backbone = BeitConfig(
        hidden_size=8,
        intermediate_size=8,
        num_hidden_layers=4,
        num_attention_heads=1,
        out_indices=[1, 2, 3, 4],
        reshape_hidden_states=False,
    )
    config = ZoeDepthConfig(
        backbone_config=backbone,
        neck_hidden_sizes=[8] * 4,
        fusion_hidden_size=8,
        bottleneck_features=8,
        bin_embedding_dim=8,
        num_relative_features=8,
    )
    folder = tmp_path_factory.mktemp("depth_model")
    with torch.random.fork_rng():
        torch.manual_seed(0)
        ZoeDepthForDepthEstimation(config).save_pretrained(folder)
    processor = ZoeDepthImageProcessorPil(size={"height": 64, "width": 64}, ensure_multiple_of=32)
    processor.save_pretrained(folder)
    return folder
