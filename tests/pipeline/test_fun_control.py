import json
import shutil

import pytest
import torch
from diffusers import DiffusionPipeline
from pipeline_calls import CASE, GUIDES, distance, guided, plain, settings
from safetensors.torch import load_file, save_file
from tiny_models import FUN_CONTROL, tiny_adapter, tiny_stock

from remove_diffusers import InputError, ReMoVePipeline

WEIGHTS = "diffusion_pytorch_model.safetensors"


def error_against_upstream(pipe):
    inputs = {name: value for name, value in CASE.items() if name != "expected_latents"}
    out = pipe(**inputs, num_inference_steps=6, guidance_scale=6, output_type="latent")
    return distance(out.frames, CASE["expected_latents"])


def test_the_converted_repo_reproduces_upstream(converted):
    pipe = DiffusionPipeline.from_pretrained(converted, trust_remote_code=True)
    assert isinstance(pipe, ReMoVePipeline)
    assert error_against_upstream(pipe) < 1e-4


@pytest.mark.parametrize(
    "offload",
    [
        lambda stock: None,
        lambda stock: stock.enable_model_cpu_offload(device="cpu"),
        lambda stock: stock.enable_group_offload(torch.device("cpu"), num_blocks_per_group=1),
    ],
)
def test_it_loads_as_an_adapter_onto_an_existing_install(converted, offload):
    stock = tiny_stock("wan")
    offload(stock)
    before = plain(stock)
    pipe = ReMoVePipeline.from_pipe(stock)
    for source in (converted, FUN_CONTROL / "control"):
        pipe.load_control_adapter(source)
        assert error_against_upstream(pipe) < 1e-4
    assert torch.equal(plain(stock), before)


def test_sharded_output_is_the_same_model(convert, tmp_path, monkeypatch):
    monkeypatch.setattr("remove_diffusers.pipeline.loading.SHARD_SIZE", "60KB")
    convert(str(FUN_CONTROL / "base"), str(FUN_CONTROL / "control"), tmp_path / "repo")
    assert len(list(tmp_path.glob("repo/control_transformer/*.safetensors"))) > 2
    assert error_against_upstream(ReMoVePipeline.from_pretrained(tmp_path / "repo")) < 1e-4


@pytest.mark.parametrize("request_", [{}, {"mesh_video": None, "portrait": CASE["image"]}])
def test_the_untrained_mesh_slot_is_refused(converted, request_):
    with pytest.raises(ValueError, match="needs the mesh slot"):
        guided(ReMoVePipeline.from_pretrained(converted), **request_)


def test_an_adapter_trained_from_it_needs_its_transformer(converted):
    adapter = tiny_adapter("wan", fun_control=True)
    with pytest.raises(InputError, match="transformer of alibaba-pai"):
        ReMoVePipeline.from_pipe(tiny_stock("wan")).load_control_adapter(adapter)
    pipe = ReMoVePipeline.from_pretrained(converted)
    pipe.load_control_adapter(adapter)
    assert distance(guided(pipe), guided(pipe, mesh_video=GUIDES["depth_video"])) > 0.01


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda config, weights: config.update(in_dim=100), "in_dim is 100"),
        (lambda config, weights: weights.pop("head.head.bias"), "proj_out.bias"),
        (lambda config, weights: weights.update(camera=torch.zeros(1)), "camera"),
    ],
)
def test_another_checkpoint_is_refused_and_leaves_nothing(convert, tmp_path, damage, message):
    source = shutil.copytree(FUN_CONTROL / "control", tmp_path / "control")
    config = json.loads((source / "config.json").read_text())
    weights = load_file(FUN_CONTROL / "control" / WEIGHTS)
    damage(config, weights)
    (source / "config.json").write_text(json.dumps(config))
    save_file(weights, source / WEIGHTS)
    with pytest.raises(InputError, match=message):
        convert(str(FUN_CONTROL / "base"), str(source), tmp_path / "repo")
    assert not (tmp_path / "repo").exists()


def test_conversion_never_writes_over_a_folder(convert, converted):
    with pytest.raises(InputError, match="not empty"):
        convert(str(FUN_CONTROL / "base"), str(FUN_CONTROL / "control"), converted)


def test_its_one_input_takes_a_pose_as_it_takes_depth(converted):
    pipe, video = ReMoVePipeline.from_pretrained(converted), CASE["depth_video"]
    as_depth = guided(pipe, mesh_video=None)
    assert torch.equal(guided(pipe, mesh_video=None, depth_video=None, pose_video=video), as_depth)
    with pytest.raises(InputError, match="one input"):
        guided(pipe, mesh_video=None, pose_video=video)


@pytest.mark.parametrize(
    ("camera", "strength", "slot"),
    [(None, 1, "pose"), ("orbit_left", 1, "depth"), (None, 0.5, "depth")],
)
def test_the_camera_or_a_strength_chooses_its_slot(converted, recovered, camera, strength, slot):
    pipe = ReMoVePipeline.from_pretrained(converted)
    both = {"width": 96, "height": 96, "depth_strength": strength}
    out = pipe(**settings(image=None, coarse_video=recovered, camera=camera, **both))
    (drawn,) = out.conditions
    guide = drawn.pose_video("fun") if slot == "pose" else drawn.depth_video()
    by_hand = settings(image=drawn.footage[0], **{f"{slot}_video": guide}, **both)
    assert out.slots == [slot] and torch.equal(out.frames, pipe(**by_hand).frames)
