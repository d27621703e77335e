"""Step 2: a person's 3D motion, recovered from a video or read from a file, and repaired."""

from remove_diffusers.motion.fault_report import describe
from remove_diffusers.motion.motion import JointPositions, Motion
from remove_diffusers.motion.recover import Recovery, recover_motion, recover_people
from remove_diffusers.motion.refine import fit_joints, load_motion, refine_motion

__all__ = [
    "JointPositions",
    "Motion",
    "Recovery",
    "describe",
    "fit_joints",
    "load_motion",
    "recover_motion",
    "recover_people",
    "refine_motion",
]
