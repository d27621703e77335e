"""The two trained networks. model_cards/motion_prior.md says how they were made."""

from functools import cache
from pathlib import Path

from safetensors.torch import load_file

from remove_diffusers.motion.prior.network import PriorNetwork

ASSETS = Path(__file__).parents[2] / "assets"
SIZES = {
    "lifter": {"features": 174, "width": 256, "depth": 9},
    "repairer": {"features": 159, "width": 224, "depth": 8},
}


@cache
def trained(name: str) -> PriorNetwork:
    """The `lifter`, from landmarks to 3D, or the `repairer`, from faulty 3D to sound 3D."""
    network = PriorNetwork(**SIZES[name])
    network.load_state_dict(load_file(ASSETS / f"{name}.safetensors"))
    return network.eval()
