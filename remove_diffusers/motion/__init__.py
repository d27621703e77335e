"""Step 2: a person's 3D motion, recovered from a video or read from a file, and repaired."""

from remove_diffusers.motion.motion import JointPositions, Motion

__all__ = ["JointPositions", "Motion"]
