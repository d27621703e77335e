"""Motion files that users already have, put on our skeleton, and BVH export."""

from remove_diffusers.motion.formats.bvh import write_bvh
from remove_diffusers.motion.formats.reading import (
    MOTION_SUFFIXES,
    is_motion_file,
    read_motion_file,
)

__all__ = ["MOTION_SUFFIXES", "is_motion_file", "read_motion_file", "write_bvh"]
