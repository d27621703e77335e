import runpy
from pathlib import Path

import pytest
from diffusers import AutoencoderKLCogVideoX, AutoencoderKLWan
from diffusers.models.autoencoders.vae import DecoderOutput
from tiny_models import BASES, FUN_CONTROL, tiny_adapter, tiny_stock

from remove_diffusers import ReMoVePipeline
from remove_diffusers.backbones import as_pixels
from remove_diffusers.conditions import ConditionBuilder
from remove_diffusers.synthetic import builtin_motion, draw_clip, front_camera
from remove_diffusers.video import read_video

ROOT = Path(__file__).parents[2]


@pytest.fixture(params=BASES)
def base(request):
    return request.param


@pytest.fixture
def stock(base):
    return tiny_stock(base)


@pytest.fixture
def pipe(stock, base):
    """Shares the models of `stock`, and has an adapter for both slots."""
    pipe = ReMoVePipeline.from_pipe(stock)
    pipe.load_control_adapter(tiny_adapter(base))
    return pipe


@pytest.fixture(scope="session")
def convert():
    return runpy.run_path(ROOT / "conversion_scripts" / "convert_wan_fun_control.py")["main"]


@pytest.fixture(scope="session")
def converted(convert, tmp_path_factory):
    """The tiny Fun-Control checkpoint as a ReMoVe repo."""
    out = tmp_path_factory.mktemp("converted")
    convert(str(FUN_CONTROL / "base"), str(FUN_CONTROL / "control"), out)
    return out


@pytest.fixture(scope="session")
def person():
    """Nine frames of 256x256 in which the tracker finds someone."""
    motion = builtin_motion(frames=9, fps=16)
    return draw_clip(motion, front_camera(motion, (256, 256)), seed=1)


@pytest.fixture(scope="session")
def recovered(person, tiny_depth_model):
    """The scene of `person`, which a call takes as its coarse video."""
    return ConditionBuilder(depth_model=tiny_depth_model).recover(read_video(person.frames, 16))


@pytest.fixture
def models_draw_a_person(person, monkeypatch):
    """Random weights draw nobody, so diffusers' decoders are made to return `person`."""

    def decode(vae, latents, return_dict=True):
        return DecoderOutput(as_pixels(person.frames.expand(len(latents), -1, -1, -1, -1)))

    for vae in (AutoencoderKLWan, AutoencoderKLCogVideoX):
        monkeypatch.setattr(vae, "decode", decode)
