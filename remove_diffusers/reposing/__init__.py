"""A video's own pixels, moved onto the repaired motion where the video has faults."""

from remove_diffusers.reposing.fixing import MendedVideo, fix_video, mend_video, side_by_side
from remove_diffusers.reposing.reposer import Frame, Reposer
from remove_diffusers.reposing.reprojection import Scenery
from remove_diffusers.reposing.shot import ShotReposer

__all__ = [
    "Frame",
    "MendedVideo",
    "Reposer",
    "Scenery",
    "ShotReposer",
    "fix_video",
    "mend_video",
    "side_by_side",
]
