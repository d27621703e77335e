"""The files that the `conditions` command can write, and a choice among them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from remove_diffusers.conditions.clean_plate import write_plates
from remove_diffusers.conditions.conditions import SCENE_FILE, Conditions
from remove_diffusers.conditions.scene_glb import write_scene_glb
from remove_diffusers.errors import InputError
from remove_diffusers.guides import GUIDES, DepthGuide, Guide


@dataclass(frozen=True)
class Output:
    """A file that is no guide."""

    file: str
    write: Callable[[Conditions, Path], object] | None = None  # None if another step writes it
    needs_background: bool = False


_OTHERS = {
    "motion": Output("motion.npz", lambda conditions, path: conditions.write_motions(path.parent)),
    SCENE_FILE: Output(SCENE_FILE, needs_background=True),
    "scene.glb": Output("scene.glb", write_scene_glb, needs_background=True),
    "plate": Output("plate.png", write_plates, needs_background=True),
    "preview": Output("preview.mp4"),
    "report": Output("report.json"),
}


class Outputs:
    """The guides of a `family` of weights and all the other files, or `only` those named."""

    def __init__(
        self, family: str = "fun", only: Iterable[str] | None = None, inverse_depth: bool = False
    ) -> None:
        if family not in GUIDES:
            raise InputError(f"There are no guides for {family!r}; use one of {', '.join(GUIDES)}.")
        every: dict[str, Guide | Output] = {**GUIDES[family], **_OTHERS}
        if inverse_depth and isinstance(depth := every["depth"], DepthGuide):
            every["depth"] = replace(depth, encoding=replace(depth.encoding, inverse=True))
        # A file is named with its suffix or without, so "scene" stands for both of its files.
        known = {name: {_file(name, x), _file(name, x).split(".")[0]} for name, x in every.items()}
        wanted = set(every if only is None else map(str.strip, only))
        if unknown := wanted.difference(*known.values()):
            choices = ", ".join(every)
            raise InputError(f"There is no output {min(unknown)!r}; choose among {choices}.")
        self.chosen = {name: output for name, output in every.items() if known[name] & wanted}

    @property
    def files(self) -> list[str]:
        return [_file(name, output) for name, output in self.chosen.items()]

    def write(self, conditions: Conditions, folder: Path) -> dict[str, Any]:
        """Write all but the saved scene and the report, which is returned."""
        for output in self.chosen.values():
            if isinstance(output, Output) and output.write:
                output.write(conditions, folder / output.file)
        guides = {name: each for name, each in self.chosen.items() if isinstance(each, Guide)}
        return conditions.write_videos(folder, guides, preview="preview" in self.chosen)


def _file(name: str, output: Guide | Output) -> str:
    return output.file if isinstance(output, Output) else f"{name}.mp4"
