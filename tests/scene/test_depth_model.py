import subprocess
import sys

import pytest
import torch

from remove_diffusers import InputError
from remove_diffusers.background import DepthModel


def test_depth_has_the_size_of_the_picture(tiny_depth_model):
    depth = DepthModel(tiny_depth_model)(torch.randint(256, (45, 81, 3), dtype=torch.uint8))
    assert depth.shape == (45, 81)
    assert depth.isfinite().all() and (depth > 0).all()


@pytest.mark.parametrize(
    "config",
    [
        '{"model_type": "depth_anything", "depth_estimation_type": "relative"}',
        '{"model_type": "dpt"}',
        '{"model_type": "bert"}',
    ],
)
def test_a_model_that_gives_no_metres_is_refused(config, tmp_path):
    (tmp_path / "config.json").write_text(config)
    with pytest.raises(InputError, match="not a metric depth model"):
        DepthModel(tmp_path).check()


def test_a_folder_without_a_model_is_refused(tmp_path):
    with pytest.raises(InputError, match="Cannot load the depth model"):
        DepthModel(tmp_path).check()


def test_torchvision_is_not_needed(tiny_depth_model):
    code = (
        "import sys; sys.modules['torchvision'] = None\n"
        "import torch; from remove_diffusers.background import DepthModel\n"
        "DepthModel(sys.argv[1])(torch.zeros(40, 60, 3, dtype=torch.uint8))"
    )
    subprocess.run([sys.executable, "-c", code, tiny_depth_model], check=True)
