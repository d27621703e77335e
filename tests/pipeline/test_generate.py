import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pipeline_calls import IMAGE
from tiny_models import FUN_CONTROL

from remove_diffusers import InputError, progress
from remove_diffusers.pipeline import running
from remove_diffusers.pipeline.jobs import Job, read_jobs
from remove_diffusers.video import read_video, write_video

LATER_STEPS = {"motion.npz", "mesh.mp4", "depth.mp4", "preview.mp4", "guided.mp4", "report.json"}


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
    assert names(tmp_path / "out") == {"coarse.mp4"}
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


def test_a_stopped_run_leaves_nothing_stale_and_goes_on_from_its_own_coarse_video(
    generate, person, tmp_path, monkeypatch
):
    assert generate("--coarse-video person.mp4 --size 128x160")[0] == 0
    passes = []

    def stop_after_the_coarse_pass(description, done, total):
        passes.extend([description] * (description == "Coarse video" and done == total))
        if description == "Tracking people":
            raise KeyboardInterrupt

    line = "--image image.png --prompt walks --size 128x160 --frames 9"
    with monkeypatch.context() as patch:
        # A random model draws nobody, so its video is replaced.
        patch.setattr(running, "write_video", lambda p, *_, **__: write_video(p, person.frames, 24))
        patch.setattr(progress, "report", stop_after_the_coarse_pass)
        for options, made in (("--seed 1", 1), ("--seed 1", 1), ("--seed 2", 2)):
            assert generate(f"{line} {options}")[0] == 130
            assert len(passes) == made and names(tmp_path / "out") == {"coarse.mp4"}

    status, printed, _ = generate(f"{line} --seed 2")
    assert status == 0 and "coarse.mp4" in printed
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"coarse.mp4", *LATER_STEPS}


def test_a_rerun_skips_only_the_jobs_that_are_finished_and_unchanged(generate, person, tmp_path):
    nobody = {"image": "image.png", "prompt": "walks", "num_frames": 5}
    (tmp_path / "jobs.json").write_text(json.dumps([nobody, {"coarse_video": "person.mp4"}]))

    def run():
        status, printed, errors = generate("--jobs jobs.json --size 64x64")
        assert status == 1 and "out/0001:" in errors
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
        (f"--image image.png --prompt walks --model {FUN_CONTROL / 'base'}", "--adapter"),
        ("--coarse-video guided.mp4 --out .", "would be overwritten"),
    ],
)
def test_bad_input_gets_one_line_before_any_pass(generate, tmp_path, line, message):
    (tmp_path / "person.mp4").replace("guided.mp4")
    status, _, errors = generate(line)
    assert status == 1 and message in errors.splitlines()[-1]
    assert not list(tmp_path.glob("out/*"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_list_of_jobs_reads_the_same_however_it_was_saved(tmp_path, encoding):
    text = '[\r\n{"prompt": "café 舞", "out": "a"},\r\n{"seed": 3}]'
    (tmp_path / "jobs.json").write_bytes(text.encode(encoding))
    defaults = Job(str(tmp_path), prompt="walks")
    assert read_jobs(tmp_path / "jobs.json", defaults) == [
        replace(defaults, prompt="café 舞", out=str(tmp_path / "a")),
        replace(defaults, seed=3, out=str(tmp_path / "0002")),
    ]


VALUES = st.none() | st.integers() | st.floats() | st.sampled_from(["a", "A", "..", "/x", "", "\0"])
KEYS = st.sampled_from(["out", "seed", "prompt", "draft_scale", "other"])


@given(st.lists(st.dictionaries(KEYS, VALUES, max_size=2), max_size=3) | VALUES)
def test_any_list_of_jobs_is_refused_or_stays_in_its_folder(tmp_path_factory, entries):
    folder = tmp_path_factory.mktemp("jobs")
    (folder / "jobs.json").write_text(json.dumps(entries))
    try:
        jobs = read_jobs(folder / "jobs.json", Job(str(folder)))
    except InputError:
        return
    outs = {(folder / job.out).resolve() for job in jobs}
    assert len(outs) == len(entries) and all(out.is_relative_to(folder) for out in outs)
