"""A video's own pixels, moved onto the repaired motion where the video has faults."""

from remove_diffusers.reposing.fixing import MendedVideo, fix_video, mend_video, side_by_side
from remove_diffusers.reposing.reposer import Frame, Reposer

__all__ = ["Frame", "MendedVideo", "Reposer", "fix_video", "mend_video", "side_by_side"]
