"""The .npy files of text-to-motion models: SMPL's joints in metres, with Y up."""

from pathlib import Path

import numpy as np

from remove_diffusers.body.skeleton import BODY_JOINTS, JOINT_NAMES
from remove_diffusers.errors import InputError
from remove_diffusers.motion.formats.checks import numbers
from remove_diffusers.motion.formats.timing import Timing
from remove_diffusers.motion.motion import JointPositions

HUMANML3D_FPS = 20.0
# Layouts that we do not read, by the shape of one frame.
OTHER_LAYOUTS = {
    (263,): "HumanML3D's 263 features; turn them into joints with its recover_from_ric",
    (251,): "KIT-ML's 251 features; give joints on HumanML3D's skeleton",
    (21, 3): "KIT-ML's 21 joints; give joints on HumanML3D's skeleton",
}


def read_joint_array(path: Path, timing: Timing) -> JointPositions:
    with path.open("rb") as file:
        np.lib.format.read_magic(file)
        if b"'|O'" in file.readline(1000):
            raise InputError(
                "it holds pickled objects, which are never run; save one motion's joints "
                "(frames, 22, 3) as a plain array"
            )
    values = np.load(path, mmap_mode="r")
    if values.ndim == 4 and len(values) == 1:  # a batch of one
        values = values[0]
    for frame, layout in OTHER_LAYOUTS.items():
        if values.shape[-len(frame) :] == frame:
            raise InputError(f"it holds {layout}")
    if values.shape[1:] not in ((BODY_JOINTS, 3), (BODY_JOINTS + 2, 3)):  # SMPL adds two palms.
        raise InputError(
            f"its array has the shape {values.shape}, where one motion's joints "
            f"(frames, {BODY_JOINTS}, 3) are needed"
        )
    fps = timing.rate(len(values), usual=HUMANML3D_FPS)
    joints = numbers({"array": values[:, :BODY_JOINTS]}, "array", (None, None, 3), gaps=True)
    return JointPositions(joints, JOINT_NAMES[:BODY_JOINTS], fps)
