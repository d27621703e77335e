"""Guides: the videos that steer a model. Each is one file, and a view of the recovered scene."""

from remove_diffusers.guides.depth import DepthEncoding, DepthGuide
from remove_diffusers.guides.families import GUIDES
from remove_diffusers.guides.guide import Guide
from remove_diffusers.guides.layers import Layers, RenderOptions
from remove_diffusers.guides.mesh import MeshGuide
from remove_diffusers.guides.people_mask import PeopleMaskGuide
from remove_diffusers.guides.pose import PoseGuide
from remove_diffusers.guides.redraw_mask import RedrawMaskGuide
from remove_diffusers.guides.reposed import ReposedGuide
from remove_diffusers.guides.skeleton_drawing import draw_pose
from remove_diffusers.guides.view import View
from remove_diffusers.guides.visibility import view_keypoints

__all__ = [
    "GUIDES",
    "DepthEncoding",
    "DepthGuide",
    "Guide",
    "Layers",
    "MeshGuide",
    "PeopleMaskGuide",
    "PoseGuide",
    "RedrawMaskGuide",
    "RenderOptions",
    "ReposedGuide",
    "View",
    "draw_pose",
    "view_keypoints",
]
