"""Every guide, in the encoding that each family of public weights was trained on."""

from remove_diffusers.guides.depth import DepthEncoding, DepthGuide
from remove_diffusers.guides.guide import Guide
from remove_diffusers.guides.mesh import MeshGuide
from remove_diffusers.guides.people_mask import PeopleMaskGuide
from remove_diffusers.guides.pose import PoseGuide
from remove_diffusers.guides.redraw_mask import RedrawMaskGuide
from remove_diffusers.guides.reposed import ReposedGuide


def _guides(pose_style: str, depth: DepthEncoding) -> dict[str, Guide]:
    return {
        "mesh": MeshGuide(),
        "depth": DepthGuide(depth),
        "pose": PoseGuide(pose_style),
        "people_mask": PeopleMaskGuide(),
        "reposed": ReposedGuide(),
        "redraw_mask": RedrawMaskGuide(),
    }


GUIDES = {
    "fun": _guides("fun", DepthEncoding()),
    "vace": _guides("vace", DepthEncoding(0, 100, inverse=True)),
    "animate": _guides("animate", DepthEncoding()),  # the model takes no depth
}
"""By family, then by name, which is also that of each one's file."""
