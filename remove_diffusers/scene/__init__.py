"""The recovered scene: all that is learnt from a video, as plain data."""

from remove_diffusers.background import DepthModel
from remove_diffusers.scene.recovery import SceneModels, recover_scene
from remove_diffusers.scene.scene import Person, Scene
from remove_diffusers.scene.target_camera import resolve_camera

__all__ = ["DepthModel", "Person", "Scene", "SceneModels", "recover_scene", "resolve_camera"]
