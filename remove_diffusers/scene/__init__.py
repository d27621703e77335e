"""The recovered scene."""

from remove_diffusers.scene.target_camera import resolve_camera

__all__ = ["resolve_camera"]
