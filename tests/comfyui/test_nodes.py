"""The nodes, on stand-ins for ComfyUI's modules. benchmarks/comfyui.py uses the real ones."""

import inspect
import json
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from remove_diffusers import InputError
from remove_diffusers.synthetic import builtin_motion, draw_clip, front_camera

PACK = Path(__file__).parents[2] / "examples" / "comfyui"
FRAMES, FPS, SIZE = 8, 16, (192, 192)


class Interrupted(Exception):
    pass


class ProgressBar:
    interrupted = False

    def __init__(self, total):
        pass

    def update_absolute(self, done, total):
        if self.interrupted:
            raise Interrupted


class Socket:
    Input = staticmethod(lambda name, *_, **__: name)
    Output = staticmethod(lambda **_: None)


@pytest.fixture
def nodes(monkeypatch, tmp_path):
    io = SimpleNamespace(
        ComfyNode=object,
        Schema=SimpleNamespace,
        NodeOutput=lambda *values, ui=None: values or ui,
        Custom=lambda _: Socket,
        Input=str,
        **dict.fromkeys(["Boolean", "Combo", "Float", "Image", "Int", "Mask", "String"], Socket),
    )
    modules = {
        "comfy_api.latest": {"io": io},
        "comfy.utils": {"ProgressBar": ProgressBar},
        "comfy.model_management": {"get_torch_device": lambda: "cpu"},
        "folder_paths": {
            "get_input_directory": lambda: tmp_path,
            "get_output_directory": lambda: tmp_path,
            "get_save_image_path": lambda prefix, folder: (folder, prefix, 1, "", prefix),
        },
    }
    for name, members in modules.items():
        monkeypatch.setitem(sys.modules, name, SimpleNamespace(**members))
    return SimpleNamespace(**runpy.run_path(str(PACK / "nodes.py")))


@pytest.fixture(scope="module")
def drawn():
    motion = builtin_motion(FRAMES, FPS)
    return draw_clip(motion, front_camera(motion, SIZE), seed=1)


def test_the_schemas_match_the_calls_and_the_workflows(nodes):
    inputs = {node.define_schema().node_id: node.define_schema().inputs for node in nodes.NODES}
    for node, names in zip(nodes.NODES, inputs.values(), strict=True):
        assert names == list(inspect.signature(node.execute).parameters)
    for path in (PACK / "example_workflows").glob("*.json"):
        ours = [n for n in json.loads(path.read_bytes())["nodes"] if "ReMoVe" in n["type"]]
        assert ours
        for node in ours:
            sockets = [each for each in node["inputs"] if "widget" not in each]
            assert len(sockets) + len(node["widgets_values"]) == len(inputs[node["type"]])


def test_fixing_changes_only_what_its_mask_covers(nodes, drawn):
    images = drawn.frames / 255
    images[3] = images[3].roll(12, dims=1)
    fixed, mask, report = nodes.FixFrames.execute(images, FPS, -1, "0.19-0.25", "")
    changed = (fixed != images).any(-1)
    assert changed[3].any() and not changed[mask == 0].any() and not mask[0].any()
    assert "marked" in report


def test_a_scene_is_drawn_and_its_motion_saved_and_loaded(nodes, drawn):
    scene, motion, _ = nodes.RecoverScene.execute(drawn.frames / 255, FPS, -1, True, False)
    (pose,) = nodes.DrawGuide.execute(scene, "pose", "vace", "orbit_left", 30.0)
    expected = scene.conditions("orbit_left:30").pose_video("vace")
    assert expected.any() and torch.equal((255 * pose).round().byte(), expected)
    (mask,) = nodes.DrawMask.execute(scene, "people_mask", "source", 0.0)
    assert ((mask > 0.5) & drawn.mask).sum() > 0.7 * ((mask > 0.5) | drawn.mask).sum()
    with pytest.raises(InputError, match="background"):
        nodes.DrawGuide.execute(scene, "depth", "fun", "source", 0.0)

    (saved,) = nodes.SaveMotion.execute(motion, "take", "npz")["files"]
    (loaded,) = nodes.LoadMotion.execute(saved["filename"], False)
    assert torch.allclose(loaded.joints, motion.joints, atol=1e-5)


def test_an_interrupt_stops_a_node(nodes, drawn, monkeypatch):
    monkeypatch.setattr(ProgressBar, "interrupted", True)
    with pytest.raises(Interrupted):
        nodes.FixFrames.execute(drawn.frames / 255, FPS, -1, "", "")
