import pytest
import torch
from pipeline_calls import seeded, settings

pytestmark = pytest.mark.parametrize("base", ["wan"])


@pytest.fixture
def call(pipe, person, tiny_depth_model):
    pipe.depth_model = str(tiny_depth_model)
    return lambda **changes: settings(image=person.frames[0], width=256, height=256, **changes)


def overlap(first, second):
    return (first & second).sum() / (first | second).sum()


def test_one_call_runs_all_five_steps(pipe, person, call, models_draw_a_person):
    encoded, passes = [], []
    pipe.text_encoder.register_forward_hook(lambda *_: encoded.append("text"))
    pipe.control_model.register_forward_hook(lambda *_: encoded.append("control"))

    def watch(caller, step, timestep, tensors):
        passes.append(caller.current_pass)
        return tensors

    out = pipe(**call(output_type="np", draft_steps=1, callback_on_step_end=watch))
    assert passes == ["coarse", "guided", "guided"]
    assert encoded == ["text", "text", "control"]
    assert out.frames.shape == out.coarse_frames.shape == (1, 9, 256, 256, 3)
    (conditions,) = out.conditions
    assert overlap(conditions.mask, person.mask) > 0.6

    # The guided pass followed these very conditions, from the seed's first noise.
    guides = {"mesh_video": conditions.mesh, "depth_video": conditions.depth_video()}
    assert torch.equal(pipe(**call(**guides)).frames, out.latents)


def test_a_coarse_video_skips_the_first_pass_and_a_camera_moves_the_guides(pipe, person, call):
    arguments = {"coarse_video": person.frames, "camera": "orbit_left:60", "slots": ["depth"]}
    arguments |= {"num_videos_per_prompt": 2, "generator": [seeded(0), seeded(1)]}
    stages = dict(pipe.stream(**call(**arguments) | {"image": None}))
    assert list(stages) == ["motion", "conditions", "guided_latents", "guided"]
    assert stages["conditions"].frames is None
    first, second = stages["guided"].conditions
    assert first is second
    assert overlap(first.mask[0], person.mask[0]) > 0.6
    assert not torch.allclose(first.camera.world_to_camera[-1], first.camera.world_to_camera[0])


def test_a_given_motion_needs_only_the_image(pipe, person, call):
    out = pipe(**call(motion=person.motion) | {"num_frames": None})
    assert out.coarse_frames is None and out.fps == 16
    assert overlap(out.conditions[0].mask, person.mask) > 0.6


def test_a_wide_image_is_cropped_about_its_person(pipe, person, call, monkeypatch):
    wide = torch.nn.functional.pad(person.frames[0], (0, 0, 0, 400), value=128)
    given, arguments = [], pipe.backbone.image_arguments
    monkeypatch.setattr(
        pipe.backbone, "image_arguments", lambda *x: given.append(x) or arguments(*x)
    )
    next(pipe.stream(**call() | {"image": wide}))
    shown = (given[0][0][0] != 128).any(dim=-1).any(dim=0).sum()  # columns of the photo
    assert 256 - shown < person.mask[0].nonzero()[:, 1].min()


def test_a_camera_that_would_lose_the_person_is_refused_before_the_first_pass(pipe, call):
    with pytest.raises(ValueError, match="follow"):
        pipe.stream(**call(camera="pan_left:170"))


def test_missing_models_are_found_before_the_first_pass(pipe, call, tmp_path):
    pipe.depth_model = str(tmp_path)
    with pytest.raises(ValueError, match="depth model"):
        pipe.stream(**call())
