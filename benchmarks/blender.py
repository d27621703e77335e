"""Open a `conditions` folder's scene.glb in Blender, and measure it against the folder's own files.

    blender --background --python benchmarks/blender.py -- FOLDER
    python benchmarks/blender.py FOLDER        # with the bpy package

It also writes FOLDER/from_blender.glb, the camera as Blender exports it again.
"""

import json
import sys
from pathlib import Path

import bpy
import numpy as np
from bpy_extras.object_utils import world_to_camera_view

Z_UP = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])


def open_scene(path: Path, fps: float, size: list[int]) -> bpy.types.Scene:
    """The steps of docs/blender.md."""
    bpy.ops.wm.read_factory_settings(use_empty=True)
    scene = bpy.context.scene
    scene.render.fps, scene.render.fps_base = round(fps), fps / round(fps)
    scene.render.resolution_x, scene.render.resolution_y = size
    bpy.ops.import_scene.gltf(filepath=str(path))
    lens = scene.objects["camera"].data
    lens.shift_x, lens.shift_y = lens["shift_x"], lens["shift_y"]
    return scene


def main(folder: Path) -> None:
    report = json.loads((folder / "report.json").read_bytes())
    frames, size = report["frames"], report["size"]
    K, poses = (np.array(report["target_camera"][key]) for key in ("K", "world_to_camera"))
    matrices = np.broadcast_to(K @ poses[:, :3], (frames, 3, 4))
    scene = open_scene(folder / "scene.glb", report["fps"], size)
    print(f"Blender {bpy.app.version_string}: {sorted(each.name for each in scene.objects)}")

    for rig in (each for each in scene.objects if each.type == "ARMATURE"):
        own = folder / f"{rig.name.replace('person', 'motion')}.npz"
        motion = np.load(own if own.exists() else folder / "motion.npz")
        metres, pixels = [], []
        for frame in np.flatnonzero(motion["present"]):
            scene.frame_set(int(frame))
            heads = [rig.matrix_world @ rig.pose.bones[name].head for name in motion["joint_names"]]
            joints = motion["joints"][frame]
            metres.append(np.linalg.norm(np.array(heads) - joints @ Z_UP.T, axis=1))
            seen = np.array(
                [world_to_camera_view(scene, scene.objects["camera"], h) for h in heads]
            )
            ours = np.pad(joints, [(0, 0), (0, 1)], constant_values=1) @ matrices[frame].T
            theirs = np.stack([seen[:, 0], 1 - seen[:, 1]], axis=1) * size
            pixels.append(np.linalg.norm(theirs - ours[:, :2] / ours[:, 2:], axis=1))
        worst = f"{1000 * np.max(metres):.4f} mm and {np.max(pixels):.4f} px"
        print(f"{rig.name}: at most {worst} from ours, in {len(metres)} frames")

    bpy.ops.object.select_all(action="DESELECT")
    scene.objects["camera"].select_set(True)
    path = str(folder / "from_blender.glb")
    bpy.ops.export_scene.gltf(filepath=path, export_cameras=True, use_selection=True)


if __name__ == "__main__":
    main(Path(sys.argv[-1]))
