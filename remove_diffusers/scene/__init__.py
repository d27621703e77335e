"""The recovered scene: all that is learnt from a video, as plain data."""

from remove_diffusers.background import DepthModel
from remove_diffusers.scene.cuts import find_shots
from remove_diffusers.scene.recovery import SceneModels, Wishes, as_wished, recover_scene
from remove_diffusers.scene.replacing import with_motion
from remove_diffusers.scene.saving import load_scene, save_scene
from remove_diffusers.scene.scene import Person, Scene, Shot
from remove_diffusers.scene.target_camera import check_view, frame_scene, resolve_camera

__all__ = [
    "DepthModel",
    "Person",
    "Scene",
    "SceneModels",
    "Shot",
    "Wishes",
    "as_wished",
    "check_view",
    "find_shots",
    "frame_scene",
    "load_scene",
    "recover_scene",
    "resolve_camera",
    "save_scene",
    "with_motion",
]
