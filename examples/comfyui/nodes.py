"""Each node turns ComfyUI's types into one call of remove-diffusers, and back."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import folder_paths
import numpy as np
import torch
from comfy.model_management import get_torch_device
from comfy.utils import ProgressBar
from comfy_api.latest import io
from torch import Tensor

from remove_diffusers import Motion, load_motion, mend_video, progress
from remove_diffusers.camera.paths import PATH_NAMES
from remove_diffusers.conditions import ConditionBuilder, RecoveredClip
from remove_diffusers.faults import describe_faults
from remove_diffusers.guides import GUIDES
from remove_diffusers.motion import describe
from remove_diffusers.motion.formats import MOTION_SUFFIXES, write_bvh
from remove_diffusers.video import Video, read_video

CATEGORY = "ReMoVe"
SceneType, MotionType = io.Custom("REMOVE_SCENE"), io.Custom("REMOVE_MOTION")
MASKS = [name for name in GUIDES["fun"] if name.endswith("_mask")]
WITHOUT_DEPTH = {name: guide for name, guide in GUIDES["fun"].items() if not guide.needs_background}
CAMERA_SUFFIXES = (".json", ".txt", ".glb", ".gltf")
WRITERS = {"npz": Motion.save, "bvh": write_bvh}


def reporting() -> AbstractContextManager[None]:
    """Show progress on the running node. ComfyUI's bar also raises when the user interrupts."""
    bar = ProgressBar(1)
    return progress.listening(lambda _, done, total: bar.update_absolute(done, max(total, 1)))


def as_video(images: Tensor, fps: float) -> Video:
    return read_video(read_video(images).tensor(), fps)  # floats become bytes once, not each pass


def as_floats(frames: np.ndarray) -> Tensor:
    """NumPy asks for huge pages, and so fills a large array in half of torch's time."""
    return torch.from_numpy(np.divide(frames, 255, dtype=np.float32))


def input_files(suffixes: Sequence[str]) -> list[str]:
    """Files are offered as a list, so that a workflow can name none outside the input folder."""
    files = Path(folder_paths.get_input_directory()).iterdir()
    return sorted(file.name for file in files if file.suffix.lower() in suffixes)


def input_path(name: str) -> Path:
    return Path(folder_paths.get_input_directory(), Path(name).name)


def changed_at(name: str | None) -> int | None:
    """So that ComfyUI runs a node again when its file was replaced."""
    return input_path(name).stat().st_mtime_ns if name and input_path(name).is_file() else None


def clip_inputs() -> list[io.Input]:
    tip = "Whom to repair: 0 is the largest person, 1 the next, and -1 is everyone."
    return [
        io.Image.Input("images"),
        io.Float.Input("fps", default=24.0, min=1.0, max=240.0),
        io.Int.Input("subject", default=-1, min=-1, tooltip=tip),
    ]


def camera_inputs() -> list[io.Input]:
    cameras = ["source", *PATH_NAMES, *input_files(CAMERA_SUFFIXES)]
    tip = "Degrees, metres or times, as suits the move. 0 sizes it by the view."
    return [
        io.Combo.Input("camera", cameras, tooltip="A named move, or a file in the input folder."),
        io.Float.Input("amount", default=0.0, min=0.0, max=1000.0, tooltip=tip),
    ]


def draw(scene: RecoveredClip, family: str, guide: str, camera: str, amount: float) -> np.ndarray:
    """uint8 (T, H, W, 3)."""
    move = camera if camera in PATH_NAMES else input_path(camera)
    move = None if camera == "source" else f"{move}:{amount}" if amount else move
    with reporting():
        return GUIDES[family][guide].frames(scene.conditions(move)).numpy()


class FixFrames(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        spans = "Seconds, as in 1.2-1.5, or 1.2-1.5@1 for person 1. Separate several by spaces."
        return io.Schema(
            node_id="ReMoVeFixFrames",
            display_name="Fix Frames (ReMoVe)",
            category=CATEGORY,
            description="Mends people's faults with the clip's own pixels. It uses no video model.",
            inputs=[
                *clip_inputs(),
                io.String.Input("mark", default="", tooltip=f"Mend these too. {spans}"),
                io.String.Input("keep", default="", tooltip=f"Leave these alone. {spans}"),
            ],
            outputs=[
                io.Image.Output(display_name="images"),
                io.Mask.Output(display_name="redraw_mask"),
                io.String.Output(display_name="report"),
            ],
        )

    @classmethod
    def execute(
        cls, images: Tensor, fps: float, subject: int, mark: str, keep: str
    ) -> io.NodeOutput:
        # Pixels outside the mask keep their floats.
        fixed = images[..., :3].float().numpy(force=True)
        masks = np.zeros(images.shape[:3], np.float32)
        with reporting():
            video, person = as_video(images, fps), None if subject < 0 else subject
            mended = mend_video(video, mark.split(), keep.split(), subject=person)
            if mended.report["repairs"]:
                fixed = fixed.copy()  # Other nodes share the input.
            for index, frame in enumerate(mended):
                if frame.mask.any():
                    masks[index] = frame.mask
                    fixed[index, frame.mask] = frame.after[frame.mask] / 255
        return io.NodeOutput(
            torch.from_numpy(fixed), torch.from_numpy(masks), describe_faults(mended.report)
        )


class RecoverScene(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        tip = "Estimate depth too: for the depth guide, and for reposed from a new camera."
        return io.Schema(
            node_id="ReMoVeRecoverScene",
            display_name="Recover Scene (ReMoVe)",
            category=CATEGORY,
            description="Tracks the people in a clip and repairs their motion in 3D.",
            inputs=[
                *clip_inputs(),
                io.Boolean.Input("refine", default=True, tooltip="Repair the motion's faults."),
                io.Boolean.Input("background", default=True, tooltip=tip),
                MotionType.Input("motion", optional=True, tooltip="Replaces the subject's own."),
                io.Image.Input("portrait", optional=True, tooltip="The mesh guide's face."),
            ],
            outputs=[
                SceneType.Output(display_name="scene"),
                MotionType.Output(display_name="motion"),
                io.String.Output(display_name="report"),
            ],
        )

    @classmethod
    def execute(
        cls,
        images: Tensor,
        fps: float,
        subject: int,
        refine: bool,
        background: bool,
        motion: Motion | None = None,
        portrait: Tensor | None = None,
    ) -> io.NodeOutput:
        with reporting():
            scene = ConditionBuilder(
                portrait=None if portrait is None else portrait[0],
                motion=motion,
                subject=None if subject < 0 else subject,
                refine=refine,
                device=get_torch_device(),
                guides=None if background else WITHOUT_DEPTH,
            ).recover(as_video(images, fps))
        repairs = [describe(scene.report["motion"])] if motion is None else []
        return io.NodeOutput(scene, scene.motion, "\n".join(repairs + scene.report["notes"]))


class DrawGuide(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        guides = [name for name in GUIDES["fun"] if name not in MASKS]
        return io.Schema(
            node_id="ReMoVeDrawGuide",
            display_name="Draw Guide (ReMoVe)",
            category=CATEGORY,
            description="Draws a scene as a control video, from its own camera or a new one.",
            inputs=[
                SceneType.Input("scene"),
                io.Combo.Input("guide", guides, default="pose"),
                io.Combo.Input("family", list(GUIDES), tooltip="The weights that will take it."),
                *camera_inputs(),
            ],
            outputs=[io.Image.Output()],
        )

    @classmethod
    def execute(
        cls, scene: RecoveredClip, guide: str, family: str, camera: str, amount: float
    ) -> io.NodeOutput:
        return io.NodeOutput(as_floats(draw(scene, family, guide, camera, amount)))

    @classmethod
    def fingerprint_inputs(cls, camera: str | None = None, **_: object) -> int | None:
        return changed_at(camera)


class DrawMask(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="ReMoVeDrawMask",
            display_name="Draw Mask (ReMoVe)",
            category=CATEGORY,
            description="Draws where the people are, or where a model should draw again.",
            inputs=[SceneType.Input("scene"), io.Combo.Input("mask", MASKS), *camera_inputs()],
            outputs=[io.Mask.Output()],
        )

    @classmethod
    def execute(cls, scene: RecoveredClip, mask: str, camera: str, amount: float) -> io.NodeOutput:
        return io.NodeOutput(as_floats(draw(scene, "fun", mask, camera, amount)[..., 0]))

    @classmethod
    def fingerprint_inputs(cls, camera: str | None = None, **_: object) -> int | None:
        return changed_at(camera)


class LoadMotion(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="ReMoVeLoadMotion",
            display_name="Load Motion (ReMoVe)",
            category=CATEGORY,
            description="Reads a motion file from the input folder.",
            inputs=[
                io.Combo.Input("file", input_files(MOTION_SUFFIXES)),
                io.Boolean.Input("refine", default=False, tooltip="Repair the motion's faults."),
            ],
            outputs=[MotionType.Output(display_name="motion")],
        )

    @classmethod
    def execute(cls, file: str, refine: bool) -> io.NodeOutput:
        with reporting():
            return io.NodeOutput(load_motion(input_path(file), refine=refine)[0])

    @classmethod
    def fingerprint_inputs(cls, file: str | None = None, **_: object) -> int | None:
        return changed_at(file)


class SaveMotion(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="ReMoVeSaveMotion",
            display_name="Save Motion (ReMoVe)",
            category=CATEGORY,
            description="Writes a motion into the output folder.",
            inputs=[
                MotionType.Input("motion"),
                io.String.Input("filename_prefix", default="motion/ReMoVe"),
                io.Combo.Input("format", list(WRITERS)),
            ],
            is_output_node=True,
        )

    @classmethod
    def execute(cls, motion: Motion, filename_prefix: str, format: str) -> io.NodeOutput:
        output = folder_paths.get_output_directory()
        folder, stem, count, subfolder, _ = folder_paths.get_save_image_path(
            filename_prefix, output
        )
        name = f"{stem}_{count:05}_.{format}"
        WRITERS[format](motion, Path(folder, name))
        return io.NodeOutput(
            ui={"files": [{"filename": name, "subfolder": subfolder, "type": "output"}]}
        )


NODES = [FixFrames, RecoverScene, DrawGuide, DrawMask, LoadMotion, SaveMotion]
