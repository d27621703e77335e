import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pipeline_calls import IMAGE
from tiny_models import FUN_CONTROL

from remove_diffusers import InputError
from remove_diffusers.jobs import Job, read_jobs
from remove_diffusers.video import read_video, write_video

LATER_STEPS = {"motion.npz", "mesh.mp4", "depth.mp4", "preview.mp4", "guided.mp4", "report.json"}
LATER_STEPS |= {"scene.safetensors", "pose.mp4"}


@pytest.fixture
def generate(cli, converted, tiny_depth_model, person, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    IMAGE.save("image.png")
    write_video("person.mp4", person.frames, 16)
    usual = ["--model", converted, "--depth-model", tiny_depth_model, "--out", "out", "--steps", 1]
    return lambda line: cli("generate", *usual, *line.split())


def names(folder):
    return {path.name for path in folder.glob("[!.]*")}


def test_a_failed_step_keeps_the_coarse_video_and_the_command_goes_on_from_one(generate, tmp_path):
    status, _, errors = generate("--image image.png --prompt walks --size 96x64 --frames 9")
    assert status == 1
    assert "--coarse-video out/coarse.mp4" in errors.splitlines()[-1]
    assert names(tmp_path / "out") == {"coarse.mp4", "coarse_latents.safetensors"}
    assert len(read_video("out/coarse.mp4")) == 9

    (tmp_path / "person.mp4").replace("out/coarse.mp4")
    status, printed, _ = generate("--coarse-video out/coarse.mp4 --size 128x160")
    assert status == 0 and "guided.mp4" in printed
    assert names(tmp_path / "out") == {"coarse.mp4", *LATER_STEPS}
    for name in ("guided", "mesh", "depth"):
        video = read_video(f"out/{name}.mp4")
        assert (video.size, len(video), video.fps) == ((128, 160), 9, 16)
    report = json.loads((tmp_path / "out" / "report.json").read_text())
    assert report["seconds"].keys() >= {"motion", "conditions", "guided"}
    assert 0 < report["depth_encoding"]["white_metres"] < report["depth_encoding"]["black_metres"]
    assert report["target_camera"]["K"][0][0][2] == pytest.approx(64, abs=16)


def test_ready_made_guides_strengths_and_ranges_are_options(generate, tmp_path):
    line = "--image image.png --prompt walks --depth-video person.mp4 --size 64x64 --steps 2"
    videos = []
    for options in ("", "--depth-strength 0.2", "--depth-range 0.5 1"):
        assert generate(f"{line} {options}")[0] == 0
        assert names(tmp_path / "out") == {"guided.mp4", "report.json"}
        videos.append((tmp_path / "out" / "guided.mp4").read_bytes())
    assert len(set(videos)) == 3


def test_a_rerun_skips_only_the_jobs_that_are_finished_and_unchanged(generate, person, tmp_path):
    nobody = {"image": "image.png", "prompt": "walks", "num_frames": 5}
    jobs = [nobody | {"image": "missing.png"}, {"coarse_video": "person.mp4"}, nobody]
    (tmp_path / "jobs.json").write_text(json.dumps(jobs))

    def run():
        status, printed, errors = generate("--jobs jobs.json --size 64x64")
        assert status == 1 and "out/0001:" in errors and "out/0003:" in errors
        return "Skipping out/0002" in printed

    assert not run()
    assert names(tmp_path / "out" / "0002") == LATER_STEPS
    assert run()
    write_video("person.mp4", person.frames.flip(2), 16)
    assert not run()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--image missing.png --prompt walks", "missing.png"),
        ("--image image.png", "--prompt"),
        ("--image image.png --prompt walks --size 8x8", "impossible size"),
        ("--image image.png --prompt walks --camera sideways", "sideways"),
        ("--image image.png --prompt walks --portrait image.png", "mesh slot"),
        ("--image image.png --prompt walks --model .", "diffusers transformer"),
        (
            f"--image image.png --prompt walks --model {FUN_CONTROL / 'base'} --slots pose",
            "adapter",
        ),
        ("--coarse-video guided.mp4 --out .", "would be overwritten"),
    ],
)
def test_bad_input_gets_one_line_before_any_pass(generate, tmp_path, line, message):
    (tmp_path / "person.mp4").replace("guided.mp4")
    status, _, errors = generate(line)
    assert status == 1 and message in errors.splitlines()[-1]
    assert not list(tmp_path.glob("out/[!.]*"))


@pytest.mark.parametrize("line", ["--redraw Faults", "--pose-strength nan", "--strength 2"])
def test_a_bad_value_is_refused_before_a_model_loads(generate, line):
    status, printed, errors = generate(f"--coarse-video person.mp4 {line}")
    assert status == 1 and "it must" in errors and "Running" not in printed


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_list_of_jobs_reads_the_same_however_it_was_saved(tmp_path, encoding):
    text = '[\r\n{"prompt": "café 舞", "out": "a"},\r\n{"seed": 3}]'
    (tmp_path / "jobs.json").write_bytes(text.encode(encoding))
    defaults = Job(out=str(tmp_path), prompt="walks")
    assert read_jobs(tmp_path / "jobs.json", defaults) == [
        Job(prompt="café 舞", out=str(tmp_path / "a")),
        Job(prompt="walks", seed=3, out=str(tmp_path / "0002")),
    ]


VALUES = st.none() | st.integers() | st.floats() | st.sampled_from(["a", "A", "..", "/x", "", "\0"])
KEYS = st.sampled_from(["out", "seed", "prompt", "draft_scale", "other"])


@given(st.lists(st.dictionaries(KEYS, VALUES, max_size=2), max_size=3) | VALUES)
def test_any_list_of_jobs_is_refused_or_stays_in_its_folder(tmp_path_factory, entries):
    folder = tmp_path_factory.mktemp("jobs")
    (folder / "jobs.json").write_text(json.dumps(entries))
    try:
        jobs = read_jobs(folder / "jobs.json", Job(out=str(folder)))
    except InputError:
        return
    outs = {(folder / job.out).resolve() for job in jobs}
    assert len(outs) == len(entries) and all(out.is_relative_to(folder) for out in outs)
