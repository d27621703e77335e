import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import remove_diffusers
from remove_diffusers import InputError
from remove_diffusers.files import atomic_path, refuse_overwrite

FLOW = """errors files progress series storage offloading results camera video tracking body
faults motion rendering background scene reposing export guides conditions synthetic control
backbones hub steering pipeline jobs training evaluation demo app cli"""
LAYERS = FLOW.split()
ROOT = Path(remove_diffusers.__file__).parent


def imports(node):
    """Every module that a syntax tree imports, also inside functions or for type checking."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    if isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    for child in ast.iter_child_nodes(node):
        yield from imports(child)


def test_imports_point_back_along_the_flow_of_data():
    backwards = []
    for path in ROOT.glob("[!_]*/**/*.py"):
        layer = LAYERS.index(path.relative_to(ROOT).parts[0])
        for name in imports(ast.parse(path.read_text())):
            package, part, *_ = [*name.split("."), ""]
            ahead = package == "remove_diffusers" and part in LAYERS[layer + 1 :]
            if ahead or (package == "diffusers" and layer < LAYERS.index("control")):
                backwards.append((path.name, name))
    assert backwards == []


def test_no_modules_import_each_other_in_a_circle():
    paths = {
        ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        ): path
        for path in ROOT.rglob("*.py")
    }
    needs = {
        module: {
            n if n in paths else n.rpartition(".")[0] for n in imports(ast.parse(p.read_text()))
        }
        for module, p in paths.items()
    }
    assert paths.keys() <= set(TopologicalSorter(needs).static_order())


def test_every_public_name_loads():
    assert all(callable(getattr(remove_diffusers, name)) for name in remove_diffusers.__all__)


def test_help_imports_no_torch():
    command = [sys.executable, "-X", "importtime", "-m", "remove_diffusers", "generate", "--help"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Usage" in run.stdout
    assert "typer" in run.stderr
    assert "torch" not in run.stderr


def test_evaluation_starts_without_the_slow_imports():
    program = "import sys, remove_diffusers.evaluation; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"diffusers", "transformers", "warp", "scipy", "torch._dynamo"} & set(loaded)


@pytest.mark.parametrize("fault", [KeyboardInterrupt, OSError])
def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(fault, tmp_path):
    target = tmp_path / "motion.npz"
    target.write_text("old")
    with pytest.raises(fault), atomic_path(target) as partial:
        partial.write_text("half")
        raise fault
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_an_input_is_not_overwritten_under_another_name(tmp_path):
    (tmp_path / "clip.mp4").touch()
    (tmp_path / "link.mp4").symlink_to(tmp_path / "clip.mp4")
    with pytest.raises(InputError, match="overwritten"):
        refuse_overwrite([tmp_path / "link.mp4"], [None, str(tmp_path / "clip.mp4")])
