"""Every example, and every Python snippet of the README, the cards and the pipeline's pages.

They run unchanged, in a folder where each model that they name is a tiny one.
"""

import re
import runpy
import shutil
from pathlib import Path

import pytest
import torch
from huggingface_hub import ModelCard
from PIL import Image
from tiny_models import BASES, FUN_CONTROL, tiny_adapter, tiny_stock

from remove_diffusers import ReMoVePipeline
from remove_diffusers.backbones import BACKBONES
from remove_diffusers.background.depth_model import DEFAULT_DEPTH_MODEL
from remove_diffusers.steering import FunControl
from remove_diffusers.synthetic.talking import talking_clip
from remove_diffusers.video import read_video, write_video

ROOT = Path(__file__).parents[2]
CARDS = [path for path in sorted(ROOT.glob("model_cards/*.md")) if "```python" in path.read_text()]
PAGES = [ROOT / "README.md", ROOT / "docs" / "pipeline.md", ROOT / "docs" / "models.md", *CARDS]
USUAL = ("remove-wan", "person.jpg", "a person dances")
EXAMPLES = {
    "image_to_video": USUAL,
    "camera_control": (BACKBONES["wan"].repo, *USUAL[1:]),
    "given_motion": (BACKBONES["wan"].repo, *USUAL[1:], "motion.npz"),
    "existing_install": ("path/to/adapter", *USUAL[1:]),
    "depth_with_vace": ("person.mp4", "a person dances", None, 256, 256, 1),
}


@pytest.fixture(scope="module")
def stage(tmp_path_factory, converted, person, tiny_depth_model):
    folder = tmp_path_factory.mktemp("stage")
    shutil.copytree(converted, folder / "remove-wan")
    shutil.copytree(tiny_depth_model, folder / DEFAULT_DEPTH_MODEL)
    shutil.copytree(FUN_CONTROL / "base", folder / BACKBONES["wan"].repo)
    shutil.copytree(FUN_CONTROL / "control", folder / FunControl.source_repo)
    tiny_stock("cogvideox").save_pretrained(folder / BACKBONES["cogvideox"].repo)
    for base in BASES:
        adapter, pipe = tiny_adapter(base), ReMoVePipeline.from_pipe(tiny_stock(base))
        pipe.load_control_adapter(adapter)
        adapter.save_pretrained(folder / base / "adapter")
        pipe.save_pretrained(folder / base / "pipeline")
    (folder / "wan-fun-control").mkdir()
    (folder / "wan-fun-control" / "pipeline").symlink_to(converted)

    tiny_stock("vace").save_pretrained(folder / BACKBONES["vace"].repo)

    Image.fromarray(person.frames[0].numpy()).save(folder / "person.jpg")
    write_video(folder / "person.mp4", person.frames, person.motion.fps)
    person.motion.save(folder / "motion.npz")
    return folder


@pytest.fixture
def use_models(stage, monkeypatch, models_draw_a_person):
    """Shrinks the default video to the drawn clip. Call it to choose what path/to/ leads to."""
    monkeypatch.chdir(stage)
    for backbone in BACKBONES.values():
        monkeypatch.setattr(backbone, "native_size", lambda *_: (256, 256))
        monkeypatch.setattr(backbone, "num_frames", 9)
        monkeypatch.setattr(backbone, "num_inference_steps", 2)
    monkeypatch.setitem(FunControl.defaults, "num_inference_steps", 1)

    def choose(name):
        link = stage / "path" / "to"
        link.parent.mkdir(exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(stage / name)

    return choose


def snippets(page):
    found = re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    assert found
    return "\n".join(found)


def test_no_example_is_left_out():
    elsewhere = {"paper_experiment"}  # run by the evaluation's tests
    assert {path.stem for path in ROOT.glob("examples/*.py")} == EXAMPLES.keys() | elsewhere


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_writes_its_videos(use_models, name):
    use_models("wan")
    runpy.run_path(ROOT / "examples" / f"{name}.py")["main"](*EXAMPLES[name])
    videos = list(Path("outputs", name).glob("*.mp4"))
    assert videos and all(len(read_video(path)) == 9 for path in videos)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_snippets_run_in_order(use_models, page):
    use_models(page.stem.rpartition("-")[0] or "wan")
    exec(snippets(page), {})


def test_the_programs_of_the_first_release_still_run(use_models, person):
    use_models("wan")
    for name in ("clip.mp4", "phone.MOV"):
        shutil.copy("person.mp4", name)
    (portrait,), _ = talking_clip(1)
    Image.fromarray(portrait.numpy()).save("face.jpg")
    shutil.rmtree("my-repo", ignore_errors=True)
    shutil.rmtree("conditions", ignore_errors=True)
    exec(snippets(Path(__file__).with_name("release_0_1") / "programs.md"), {})
    assert read_video("small.mp4").size == (640, 352) and len(read_video("out/depth.mp4")) == 9


def test_the_cards_are_what_the_template_gives_and_have_hub_metadata():
    cards = runpy.run_path(ROOT / "model_cards" / "write_cards.py")["cards"]()
    assert {name: (ROOT / "model_cards" / name).read_text() for name in cards} == cards
    for text in cards.values():
        data = ModelCard(text).data
        assert (data.library_name, data.pipeline_tag) == ("diffusers", "image-to-video")
        assert data.license == "apache-2.0" or (data.license_name and data.license_link)
        assert data.base_model[0] in [backbone.repo for backbone in BACKBONES.values()]


@pytest.mark.parametrize("case", ["wan", "fun-control", "cogvideox"])
def test_a_full_size_guided_step_costs_at_most_5_percent_more(case):
    measure = runpy.run_path(ROOT / "benchmarks" / "pipeline_cost.py")["measure"]
    with torch.no_grad():
        assert 1 < measure(case, with_vae=False)["guided pass"] <= 1.05
