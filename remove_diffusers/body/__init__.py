"""Bodies: one skeleton, and the meshes that it poses."""

from remove_diffusers.body.anny import SHAPE_NAMES, AnnyBody, rest_offsets
from remove_diffusers.body.base import Body

__all__ = ["SHAPE_NAMES", "AnnyBody", "Body", "rest_offsets"]
