"""A view as a file for 3D programs: everyone, the target camera and each shot's background."""

from pathlib import Path

from remove_diffusers.guides import View


def write_scene_glb(view: View, path: Path) -> None:
    from remove_diffusers.export import Figure, write_glb

    scene = view.scene
    figures = [
        Figure(
            f"person_{scene.label(shot, person)}",
            scene.motion_of(shot, person),
            person.appearance.skin,
        )
        for shot, person in scene.cast
    ]
    surfaces = [(shot.background.surface, shot.frames) for shot in scene.shots if shot.background]
    write_glb(path, figures, view.camera, surfaces)
