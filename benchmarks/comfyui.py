"""Run every node in a running ComfyUI through its API, and time them beside the Python calls.

    python benchmarks/comfyui.py VIDEO [--url http://127.0.0.1:8188] [--runs 2] [--pid PID]

Start ComfyUI with --cache-none, so that it repeats the work. Times leave out its own loading of the
video. With its process's `--pid` they are CPU seconds, which suit a busy machine.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil
import requests

from remove_diffusers import mend_video
from remove_diffusers.conditions import ConditionBuilder
from remove_diffusers.guides import GUIDES
from remove_diffusers.video import read_video

Graph = dict[str, dict[str, Any]]
FRAMES = {"images": ["frames", 0], "fps": ["frames", 2], "subject": -1}
CAMERA = {"scene": ["scene", 0], "camera": "source", "amount": 0}


def node(kind: str, **inputs: Any) -> dict[str, Any]:
    return {"class_type": kind, "inputs": inputs}


def run(url: str, graph: Graph) -> dict[str, Any]:
    """The graph's outputs."""
    answer = requests.post(f"{url}/prompt", json={"prompt": graph}).json()
    if answer["node_errors"] or "error" in answer:
        raise SystemExit(answer)
    while not (history := requests.get(f"{url}/history/{answer['prompt_id']}").json()):
        time.sleep(0.1)
    (result,) = history.values()
    if result["status"]["status_str"] != "success":
        raise SystemExit(result["status"])
    return result["outputs"]


def upload(url: str, name: str, data: bytes) -> str:
    form = {"files": {"image": (name, data)}, "data": {"overwrite": "true"}}
    return requests.post(f"{url}/upload/image", **form).json()["name"]


def best(work: Callable[[], object], clock: Callable[[], float], runs: int) -> float:
    """Seconds, after a first run that loads the models."""
    seconds = []
    for _ in range(runs + 1):
        start = clock()
        work()
        seconds.append(clock() - start)
    return min(seconds[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("--url", default="http://127.0.0.1:8188")
    parser.add_argument("--runs", type=int, default=2)
    parser.add_argument("--pid", type=int)
    options = parser.parse_args()
    url, runs = options.url, options.runs
    ours = theirs = time.perf_counter
    if options.pid:
        ours, theirs = time.process_time, lambda: sum(psutil.Process(options.pid).cpu_times()[:2])
    print("ComfyUI", requests.get(f"{url}/system_stats").json()["system"]["comfyui_version"])

    name = upload(url, options.video.name, options.video.read_bytes())
    loading = {
        "video": node("LoadVideo", file=name),
        "frames": node("GetVideoComponents", video=["video", 0]),
    }
    scene = node("ReMoVeRecoverScene", **FRAMES, refine=True, background=False)
    pose = node("ReMoVeDrawGuide", **CAMERA, guide="pose", family="fun")

    def through_comfyui(**nodes: Any) -> float:
        end = {"size": node("GetImageSize", image=[list(nodes or loading)[-1], 0])}
        graph = loading | nodes | end | {"out": node("PreviewAny", source=["size", 2])}
        return best(lambda: run(url, graph), theirs, runs)

    video = read_video(options.video)
    video = read_video(video.tensor(), video.fps)
    builder = ConditionBuilder(
        guides={n: g for n, g in GUIDES["fun"].items() if not g.needs_background}
    )
    jobs = {
        "fix": (
            lambda: list(mend_video(video)),
            {"fix": node("ReMoVeFixFrames", **FRAMES, mark="", keep="")},
        ),
        "recover and draw the pose": (
            lambda: builder(video).pose_video(),
            {"scene": scene, "pose": pose},
        ),
    }
    overhead = through_comfyui()
    for job, (call, nodes) in jobs.items():
        python, comfyui = best(call, ours, runs), through_comfyui(**nodes) - overhead
        print(f"{job}: Python {python:.2f} s, nodes {comfyui:.2f} s, {comfyui / python:.2f} times")

    saving = node("ReMoVeSaveMotion", motion=["scene", 1], filename_prefix="take", format="npz")
    (saved,) = run(url, loading | {"scene": scene, "out": saving})["out"]["files"]
    motion = upload(url, "take.npz", requests.get(f"{url}/view", params=saved).content)
    rest = {
        "motion": node("ReMoVeLoadMotion", file=motion, refine=False),
        "scene": node(scene["class_type"], **scene["inputs"] | {"motion": ["motion", 0]}),
        "mask": node("ReMoVeDrawMask", **CAMERA, mask="people_mask"),
        "picture": node("MaskToImage", mask=["mask", 0]),
        "movie": node("CreateVideo", images=["picture", 0], fps=["frames", 2]),
        "out": node(
            "SaveVideo", video=["movie", 0], filename_prefix="mask", format="auto", codec="auto"
        ),
    }
    print("A mask of the saved and loaded motion:", run(url, loading | rest)["out"])


if __name__ == "__main__":
    main()
