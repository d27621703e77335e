"""Bodies: one skeleton, and the meshes that it poses."""

from remove_diffusers.body.anny import SHAPE_NAMES, AnnyBody, rest_offsets
from remove_diffusers.body.base import Body
from remove_diffusers.body.smplx import SmplxBody, load_body

__all__ = ["SHAPE_NAMES", "AnnyBody", "Body", "SmplxBody", "load_body", "rest_offsets"]
