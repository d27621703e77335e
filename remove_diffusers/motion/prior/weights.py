"""The two trained networks. assets/motion_prior.md says how they were made."""

from functools import cache
from pathlib import Path

from safetensors.torch import load_file

from remove_diffusers.motion.prior.network import PriorNetwork

ASSETS = Path(__file__).parents[2] / "assets"


@cache
def trained(name: str) -> PriorNetwork:
    """The `lifter`, from landmarks to 3D, or the `repairer`, from faulty 3D to sound 3D."""
    weights = load_file(ASSETS / f"{name}.safetensors")
    width, features = weights["embed.weight"].shape
    network = PriorNetwork(features, width, depth=sum(key.endswith("taps") for key in weights))
    network.load_state_dict(weights)
    return network.eval()
