"""Guides: the videos that steer a model. Each is one file, and a view of the recovered scene."""

from remove_diffusers.guides.depth import DepthEncoding, DepthGuide
from remove_diffusers.guides.guide import Guide
from remove_diffusers.guides.mesh import MeshGuide
from remove_diffusers.guides.view import Layers, RenderOptions, View

__all__ = ["DepthEncoding", "DepthGuide", "Guide", "Layers", "MeshGuide", "RenderOptions", "View"]
