import json
import os
import resource
import shutil
import socket
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file
from tiny_models import BASES, tiny_stock
from torch.nn.utils import parameters_to_vector

from remove_diffusers import InputError, ReMoVePipeline
from remove_diffusers.steering import load_adapter
from remove_diffusers.training import Batches, Trainer, TrainingSet, prepare, read_config
from remove_diffusers.training.config import RECIPES
from remove_diffusers.video import read_video


def train(config):
    trainer = Trainer(config)
    list(trainer.run())
    return trainer


def weights(folder):
    adapter = load_adapter(folder)
    return adapter.model.state_dict() | adapter.lora.weights


def write_recipe(config, path):
    settings = config.model_dump(mode="json", exclude_defaults=True)
    path.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items()))
    return path


@pytest.mark.parametrize("base", BASES)
def test_one_clip_is_learnt_and_the_adapter_reloads_as_trained(base, recipe, prepared):
    videos = prepared(base, 1) / "videos"
    guides = {"mesh_video": videos / "0.mp4", "depth_video": videos / "0.mask.mp4"}
    case = {"image": videos / "0.mp4", "prompt": "a person dances", "steps": 2, **guides}
    config = recipe(base, 1, steps=40, batch_size=2, validation=[case])
    trainer = Trainer(config)
    unseen = Batches(trainer.data, config, 8)[1000, range(8)]
    before, (untrained,) = trainer.model(unseen).item(), trainer.validate()
    list(trainer.run())
    # The tiny Wan's 32 channels can carry only a sixth of a patch's noise, so its floor is high.
    assert trainer.model(unseen).item() < 0.85 * before

    pipe = ReMoVePipeline.from_pipe(tiny_stock(base))
    pipe.load_control_adapter(config.out)
    reloaded = pipe(
        read_video(case["image"])[0],
        case["prompt"],
        num_inference_steps=2,
        generator=torch.Generator().manual_seed(config.seed),
        **guides,
    ).frames[0]
    (trained,) = trainer.validate()
    torch.testing.assert_close(torch.from_numpy(reloaded), trained, rtol=0, atol=1e-4)
    assert (trained - untrained).abs().max() > 0.01
    assert len(read_video(config.out / "validation" / "case-0-step-40.mp4")) == 9
    assert "ran 40 steps" in (config.out / "README.md").read_text()


def test_the_pose_slot_is_learnt_from_data_that_has_it(recipe, prepared, base_folder, tmp_path):
    with pytest.raises(InputError, match="prepare --slots"):
        Trainer(recipe(clips=1, slots=["pose"]))
    videos, shape = prepared("wan", 1) / "videos", {"size": (96, 64), "frames": 9, "fps": 8}
    prepare(videos, tmp_path / "posed", base_folder("wan"), slots=["pose", "depth"], **shape)
    config = recipe(clips=1, slots=["depth", "pose"], data=tmp_path / "posed", out="with pose")
    train(config)
    pipe = ReMoVePipeline.from_pipe(tiny_stock("wan"))
    pipe.load_control_adapter(config.out)

    def latents(**changes):
        call = {"pose_video": videos / "0.mp4", "num_inference_steps": 2, "output_type": "latent"}
        generator = torch.Generator().manual_seed(0)
        return pipe(
            read_video(videos / "0.mp4")[0], "", generator=generator, **call | changes
        ).frames

    assert (latents() - latents(pose_strength=0)).abs().max() > 0.01


def test_two_processes_match_one(recipe, tmp_path):
    alone = train(recipe(out="one", batch_size=4))
    config = recipe(out="two", accumulation=2, gradient_checkpointing=True)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launch = f"launch --multi_gpu --num_processes 2 --main_process_port {port} -m remove_diffusers"
    command = [sys.executable, "-m", "accelerate.commands.accelerate_cli", *launch.split()]
    subprocess.run(
        [*command, "train", write_recipe(config, tmp_path / "two.toml")],
        env=os.environ | {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"},
        check=True,
    )
    (checkpoint,) = (config.out / "checkpoints").iterdir()
    assert load_file(checkpoint)["losses"].tolist() == pytest.approx(alone.losses, rel=1e-5)
    # Adam magnifies rounding in the few gradients that are nearly zero, so compare as a whole.
    two, one = (parameters_to_vector(weights(c.out).values()) for c in (config, alone.config))
    assert (two - one).norm() < 1e-3 * one.norm()


# The kill comes in the backward pass of step 4, half-way through its accumulation.
KILLED = """
import os, sys
from remove_diffusers.training import Trainer, read_config
trainer = Trainer(read_config(sys.argv[1]))
trainer.model.control.slots["mesh"].weight.register_hook(
    lambda _: os.kill(os.getpid(), 9) if len(trainer.losses) == 3 else None
)
list(trainer.run())
"""


def test_a_killed_run_resumes_to_the_same_weights(recipe, tmp_path, cli):
    settings = {"steps": 6, "accumulation": 2, "checkpoint_every": 2, "schedule": "cosine"}
    undisturbed = train(recipe(out="whole", **settings))
    config = recipe(out="killed", **settings)
    path = write_recipe(config, tmp_path / "killed.toml")
    assert subprocess.run([sys.executable, "-c", KILLED, path], check=False).returncode != 0

    status, printed, _ = cli("train", path)
    assert (status, printed.splitlines()[0]) == (0, "Going on from step 2.")
    torch.testing.assert_close(weights(config.out), weights(undisturbed.config.out), rtol=0, atol=0)
    assert len(list((config.out / "checkpoints").iterdir())) == config.keep_checkpoints


def test_a_non_finite_loss_leaves_the_checkpoint_alone(recipe, tmp_path):
    shutil.copytree(recipe().data, tmp_path / "data")
    config = recipe(data=tmp_path / "data", steps=2, checkpoint_every=1, keep_checkpoints=1)
    train(config)
    (checkpoint,) = (config.out / "checkpoints").iterdir()
    good = checkpoint.read_bytes()
    for path in (config.data / "latents").iterdir():
        save_file({key: value * torch.nan for key, value in load_file(path).items()}, path)
    with pytest.raises(InputError, match=f"not finite at step 3; .*{checkpoint.name}"):
        train(config.model_copy(update={"steps": 4}))
    assert list((config.out / "checkpoints").iterdir()) == [checkpoint]
    assert checkpoint.read_bytes() == good


def test_a_damaged_file_is_named_in_one_line(recipe, tmp_path):
    shutil.copytree(recipe(clips=1).data, tmp_path / "data")
    next((tmp_path / "data" / "latents").iterdir()).write_bytes(b"")
    with pytest.raises(InputError, match=r"^\S+safetensors is missing or damaged.*$"):
        train(recipe(data=tmp_path / "data", workers=1))


def test_other_settings_or_data_never_go_on_from_a_checkpoint(recipe):
    train(recipe(steps=1))
    for other, cause in [
        (recipe(seed=1), "seed was 0, not 1"),
        (recipe(batch_size=2), "whole batch was 1, not 2"),
        (recipe(clips=1), "data's fingerprint"),
        (recipe(data=recipe("cogvideox", 1).data), "prepared for another model"),
        (recipe(lora_targets=["to_q", "to_x"]), "to_x, which matches no layer"),
        (recipe(out=recipe().model), "holds other files"),
    ]:
        with pytest.raises(InputError, match=cause):
            Trainer(other)


def test_a_cosine_schedule_cannot_be_made_longer_afterwards(recipe):
    train(recipe(steps=3, schedule="cosine"))
    with pytest.raises(InputError, match="length was 3, not 6"):
        Trainer(recipe(steps=6, schedule="cosine"))


def test_a_folder_is_claimed_by_our_mark_alone_and_an_edited_card_stays(recipe, tmp_path):
    theirs = ["project/checkpoints/epoch-1.ckpt", "project/README.md", "project/config.json"]
    (tmp_path / "project" / "checkpoints").mkdir(parents=True)
    for name in theirs:
        (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="holds other files"):
        Trainer(recipe(out="project"))
    assert {(tmp_path / name).read_text() for name in theirs} == {"mine"}

    card = train(recipe(steps=1)).config.out / "README.md"
    card.write_text("My own card.")
    train(recipe(steps=2))
    assert card.read_text() == "My own card."


def test_an_epoch_shows_every_clip_and_drops_at_most_one_guide(recipe):
    config = recipe(drop_mesh=0.2, drop_depth=0.4)
    batches = Batches(TrainingSet.load(config.data), config, 100)
    epoch = [batches[step, range(100)] for step in range(2)]
    assert sum(len(batch["video"].float().unique(dim=0)) for batch in epoch) == 3
    mesh, depth = (torch.cat([each[f"{s}_kept"] for each in epoch]) for s in ("mesh", "depth"))
    assert (mesh | depth).all()
    assert [kept.float().mean() for kept in (mesh, depth)] == pytest.approx([0.8, 0.6], abs=0.08)


def test_one_slot_in_bf16_and_a_second_run_from_its_adapter(recipe):
    first = train(recipe(slots=["depth"], precision="bf16", workers=1)).config.out
    control = load_adapter(first).model
    assert control.config.trained_slots == ["depth"]
    assert control.slots["depth"].weight.any() and not control.slots["mesh"].weight.any()
    second = Trainer(recipe(out="second", start_from=str(first))).model.adapter()
    torch.testing.assert_close(second.model.state_dict() | second.lora.weights, weights(first))


def test_the_public_depth_weights_gain_a_mesh_slot(recipe, prepared, converted_repo, tmp_path):
    videos = prepared("wan", 1) / "videos"
    with pytest.raises(InputError, match="lacks the inputs"):
        Trainer(recipe(start_from=str(converted_repo)))
    prepare(videos, tmp_path / "data", converted_repo, size=(96, 64), frames=9, fps=8)
    case = {"image": videos / "0.mp4", "prompt": "a", "mesh_video": videos / "0.mp4", "steps": 2}
    fun = {"model": str(converted_repo), "start_from": "model", "data": tmp_path / "data"}
    trainer = train(recipe(validation=[case], **fun))

    pipe = ReMoVePipeline.from_pretrained(converted_repo)
    pipe.load_control_adapter(trainer.config.out)
    assert pipe.control_model.slots["mesh"].weight.any()
    reloaded = pipe(
        read_video(case["image"])[0],
        "a",
        mesh_video=case["mesh_video"],
        num_inference_steps=2,
        generator=torch.Generator().manual_seed(0),
    ).frames[0]
    torch.testing.assert_close(torch.from_numpy(reloaded), trainer.validate()[0], rtol=0, atol=1e-4)


@pytest.mark.parametrize("name", RECIPES)
def test_recipes_need_only_their_folders_and_track_nothing(name):
    assert read_config(name, model="m", data="d", out="o").trackers == []


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("learning_rat = 0.1", r"learning_rat is not a setting \(is it learning_rate\?\)"),
        ('steps = "10"', "steps is '10'"),
        ("learning_rate = nan", "finite"),
        ("drop_mesh = 0.9", "sum is at most 1"),
        ('[[validation]]\nimage = "a"\nprompt = "b"', "needs a mesh_video"),
        ("steps: 3", "not TOML"),
    ],
)
def test_recipes_are_strict(tmp_path, line, cause):
    (tmp_path / "recipe.toml").write_text(line)
    with pytest.raises(InputError, match=cause):
        read_config(tmp_path / "recipe.toml", model="m", data="d", out="o")


@pytest.mark.parametrize("command", ["prepare", "train"])
def test_a_write_that_fails_ends_in_one_line(command, cli, recipe, prepared, tmp_path):
    """A limit on the size of files fails as a full disk does."""
    config, videos = recipe(clips=1, steps=1), prepared("wan", 1) / "videos"
    line = {
        "prepare": [videos, "--model", config.model, "--size", "96x64", "--frames", 9, "--fps", 8],
        "train": [write_recipe(config, tmp_path / "recipe.toml")],
    }[command]
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        status, _, errors = cli(command, *line, "--out", tmp_path / "out")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 1 and "too large" in errors.splitlines()[-1]
    assert not list(tmp_path.glob("out/**/*.safetensors"))
