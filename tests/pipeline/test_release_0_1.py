"""What 0.1.0 stored opens whole, and gives what it gave then."""

import shutil
from pathlib import Path

import pytest
import torch
from pipeline_calls import CASE, distance, seeded
from safetensors.torch import load_file
from tiny_models import FUN_CONTROL

from remove_diffusers import Motion, ReMoVePipeline
from remove_diffusers.steering import load_adapter
from remove_diffusers.training import Trainer, TrainingConfig
from remove_diffusers.video import read_video, write_video

STORED = Path(__file__).with_name("release_0_1")
EXPECTED = load_file(STORED / "expected.safetensors")


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(STORED, tmp_path / "stored")


def test_a_motion_file_has_its_joints_and_camera():
    motion = Motion.load(STORED / "motion.npz")
    assert distance(motion.joints, EXPECTED["joints"]) < 1e-5
    assert (motion.fps, motion.camera.size) == (8, (64, 64))


def test_an_adapter_gives_the_same_latents_and_keeps_the_bare_body():
    pipe = ReMoVePipeline.from_pretrained(FUN_CONTROL / "base")
    pipe.load_control_adapter(STORED / "run")
    call = {"negative_prompt": "", "num_inference_steps": 2, "output_type": "latent"}
    out = pipe(CASE["image"], "walks", depth_video=CASE["depth_video"], generator=seeded(), **call)
    assert distance(out.frames, EXPECTED["latents"]) < 1e-4
    assert not pipe.steering.guides["depth"].clothed


def test_training_goes_on_from_a_checkpoint_on_prepared_data(copy):
    lora = {"lora_rank": 2, "lora_alpha": 4, "lora_targets": ["to_q"]}
    plain = {"precision": "fp32", "gradient_checkpointing": False, "workers": 0}
    places = {"model": str(FUN_CONTROL / "base"), "data": copy / "data", "out": copy / "run"}
    config = TrainingConfig(steps=4, learning_rate=1e-2, warmup_steps=1, **lora, **plain, **places)
    assert len(list(Trainer(config).run())) == 2
    weight = load_adapter(copy / "run").model.slots["depth"].weight[:2]
    torch.testing.assert_close(weight.detach(), EXPECTED["depth_after_4_steps"], rtol=0, atol=1e-4)


def test_a_results_folder_is_known_as_ours(copy, cli, person, tiny_depth_model):
    source = write_video(copy / "person.mp4", person.frames, 16)
    options = ["--out", copy / "conditions", "--size", "48x48", "--depth-model", tiny_depth_model]
    assert cli("conditions", source, *options)[0] == 0
    assert read_video(copy / "conditions" / "depth.mp4").size == (48, 48)
