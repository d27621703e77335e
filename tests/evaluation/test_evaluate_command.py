import base64
import json
import sys
from html.parser import HTMLParser

import av
import numpy as np
import pytest
import torch
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio

from remove_diffusers import progress
from remove_diffusers.evaluation import METRICS, Settings, evaluate
from remove_diffusers.evaluation.networks import I3D, ResNet3D
from remove_diffusers.video import read_video, write_video

HOSTILE = "<img src=x onerror=alert(1)> a|b"
# Stands where a VBench package would, and answers in its result format.
STAND_IN = """
import json, os
class VBench:
    def __init__(self, device, full_info_dir, output_path):
        self.out = output_path
    def evaluate(self, videos_path, name, dimension_list, mode):
        (dimension,) = dimension_list
        if dimension == "aesthetic_quality":
            raise RuntimeError("out of memory")
        files = sorted(os.listdir(videos_path), reverse=True)
        assert mode == "custom_input" and all(file.endswith(".mp4") for file in files)
        special = {"dynamic_degree": [True, False], "imaging_quality": [70.0, 60.0]}
        values = special.get(dimension, [0.7, 0.6])
        records = [
            {"video_path": os.path.join(videos_path, file), "video_results": value}
            for file, value in zip(files, values)
        ]
        overall = 0.5 if dimension == "dynamic_degree" else 0.65
        with open(os.path.join(self.out, name + "_eval_results.json"), "w") as file:
            json.dump({dimension: [overall, records]}, file)
VBench2 = VBench
"""


def noise(path, frames=4, size=(48, 32), seed=0):
    pixels = np.random.default_rng(seed).integers(0, 256, (frames, *size[::-1], 3), np.uint8)
    return write_video(path, pixels, 8)


def decoded(path):
    with av.open(path) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = [], [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_folders_are_scored_over_all_frames_and_gaps_are_explained(cli, tmp_path):
    pairs = []
    for name, frames in (("short", 2), ("long", 9)):
        real = noise(tmp_path / "real" / f"{name}.mp4", frames)
        made = noise(tmp_path / "made" / f"{name}.MP4", frames, seed=frames)
        pairs += zip(decoded(real), decoded(made), strict=True)
    out = tmp_path / "out"
    folders = tmp_path / "made", tmp_path / "real"
    status, printed, _ = cli("evaluate", *folders, "--reference", folders[1], "--out", out)
    assert status == 0

    metrics = json.loads((out / "metrics.json").read_text())
    assert list(metrics) == ["made", "real"] and metrics["made"].keys() >= METRICS.keys()
    expected = np.mean([peak_signal_noise_ratio(*pair) for pair in pairs])
    assert metrics["made"]["psnr"] == pytest.approx(expected, abs=1e-4)
    assert (metrics["real"]["psnr"], metrics["real"]["ssim"]) == (100, 1)
    assert (metrics["made"]["person_share"], metrics["made"]["jerk"]) == (0, None)

    details = json.loads((out / "details.json").read_text())["sets"]["made"]
    assert details["reasons"].keys() == {k for k, v in metrics["made"].items() if v is None}
    changes = np.abs(np.diff(np.array(decoded(made), float), axis=0)).mean()
    flickering = details["videos"]["long"]["values"]["temporal_flickering"]
    assert flickering == pytest.approx(1 - changes / 255)
    assert "2 of 2 videos without a person" in printed and "(FVD-16): needs --i3d" in printed


def test_names_and_prompts_stay_text_in_a_report_that_stands_alone(tmp_path):
    noise(tmp_path / HOSTILE / f"{HOSTILE}.mp4")
    (tmp_path / HOSTILE / f"{HOSTILE}.txt").write_text("</q><script>alert(2)</script>")
    evaluate(tmp_path / HOSTILE, tmp_path / "out")

    page = Page(tmp_path / "out" / "report.html")
    assert "img" not in page.tags and page.tags.count("script") == 1
    assert HOSTILE in page.text and "<script>alert(2)" in page.text
    (source,) = page.sources
    (tmp_path / "embedded.mp4").write_bytes(base64.b64decode(source.partition("base64,")[2]))
    assert len(read_video(tmp_path / "embedded.mp4")) == 4
    assert r"| \<img src=x onerror=alert(1)\> a\|b |" in (tmp_path / "out" / "table.md").read_text()


def test_the_output_of_generate_gives_a_coarse_and_a_guided_row(tmp_path):
    for run in ("first", "second"):
        for name in ("guided", "mesh", "depth", "preview"):
            noise(tmp_path / "runs" / run / f"{name}.mp4")
        noise(tmp_path / "real" / f"{run}.mp4")
    noise(tmp_path / "runs" / "first" / "coarse.mp4")
    given = noise(tmp_path / "given.mp4", frames=6, size=(96, 64))
    job = {"prompt": "a person bows", "coarse_video": str(given)}
    (tmp_path / "runs" / "second" / "report.json").write_text(json.dumps({"job": job}))

    metrics = evaluate(tmp_path / "runs", tmp_path / "out", tmp_path / "real").metrics
    assert {name: row["videos"] for name, row in metrics.items()} == {"coarse": 2, "guided": 2}
    assert metrics["coarse"]["psnr"] < metrics["guided"]["psnr"] == 100
    assert "a person bows" in Page(tmp_path / "out" / "report.html").text
    alone = evaluate(
        tmp_path / "runs" / "first", tmp_path / "out", tmp_path / "real" / "second.mp4"
    )
    assert alone.metrics["coarse"]["psnr"] == 100


@pytest.mark.parametrize(
    ("file", "changes", "cause"),
    [
        ("made/extra.mp4", {}, "no video to pair with"),
        ("real/extra.mp4", {}, "no video to pair with"),
        ("made/clip.mp4", {"frames": 5}, "5 frames"),
        ("made/clip.mp4", {"size": (32, 32)}, "32x32"),
        ("made/clip.mov", {}, "rename one"),
    ],
)
def test_videos_that_do_not_pair_are_refused_by_name(cli, tmp_path, file, changes, cause):
    made, real = (noise(tmp_path / name / "clip.mp4").parent for name in ("made", "real"))
    noise(tmp_path / file, **changes)
    status, _, error = cli("evaluate", made, "--reference", real, "--out", tmp_path / "out")
    assert status == 1 and file in error and cause in error
    assert not (tmp_path / "out").exists()


def test_each_frame_is_decoded_once_however_many_sets_share_the_reference(tmp_path, monkeypatch):
    for name in ("a", "b", "real"):
        (tmp_path / name / "clip").mkdir(parents=True)
        for number in range(3):
            Image.new("RGB", (32, 32)).save(tmp_path / name / "clip" / f"{number}.png")
    opened, open_image = [], Image.open
    monkeypatch.setattr(Image, "open", lambda p, **kw: opened.append(p) or open_image(p, **kw))
    evaluate([tmp_path / "a", tmp_path / "b"], tmp_path / "out", tmp_path / "real")
    # Opening a video reads its first frame for the size.
    assert sorted(p for p in opened if p.stem != "0") == sorted(tmp_path.rglob("[12].png"))


def test_cancelling_stops_the_trackers_and_writes_nothing(tmp_path):
    def cancel(description, done, total):
        if description == "Frames" and done == 2:
            raise KeyboardInterrupt

    folder = noise(tmp_path / "made" / "clip.mp4", frames=30).parent
    with progress.listening(cancel), pytest.raises(KeyboardInterrupt):
        evaluate(folder, tmp_path / "out")
    assert not list((tmp_path / "out").iterdir())


def test_fvd_and_fid_vid_run_on_the_real_architectures(tmp_path):
    torch.manual_seed(0)
    for kind in (I3D, ResNet3D):
        network = kind()
        for layer in network.modules():
            if isinstance(layer, torch.nn.Conv3d):
                torch.nn.init.kaiming_normal_(layer.weight)
        state = {f"module.{k}": v for k, v in network.state_dict().items() if "batches" not in k}
        torch.save({"state_dict": state}, tmp_path / kind.usual_file)
    made, real = (noise(tmp_path / str(n) / "clip.mp4", 17, seed=n).parent for n in (1, 2))
    settings = Settings(i3d=str(tmp_path), resnet3d=str(tmp_path / ResNet3D.usual_file))
    result = evaluate([made, real], tmp_path / "out", real, settings)
    for key in ("fvd_16", "fid_vid"):
        assert result.metrics["2"][key] < 1e-6 * result.metrics["1"][key]
        assert result.metrics["1"][f"{key}_clips"] == 2
    assert "**0.00** (2 clips)" in result.markdown()


def test_vbench_results_are_merged_and_its_failures_are_reasons(cli, tmp_path, monkeypatch):
    folder = noise(tmp_path / "made" / "a.mp4").parent
    noise(folder / "b.mov")
    status, _, error = cli("evaluate", folder, "--out", tmp_path, "--vbench", sys.executable)
    assert status == 1 and "cannot import vbench" in error

    for package in ("vbench", "vbench2"):
        (tmp_path / f"{package}.py").write_text(STAND_IN)
    (tmp_path / "torch.py").write_text("device = str")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    settings = Settings(vbench=sys.executable, vbench2=sys.executable, vbench2_folder=tmp_path)
    result = evaluate(folder, tmp_path / "out", settings=settings)
    row, details = result.metrics["made"], result.details["sets"]["made"]
    assert (row["imaging_quality"], row["human_anatomy"], row["dynamic_degree"]) == (
        0.65,
        0.65,
        0.5,
    )
    assert row["aesthetic_quality"] is None
    assert "out of memory" in details["reasons"]["aesthetic_quality"]
    values = details["videos"]["b"]["values"]
    assert (values["imaging_quality"], values["dynamic_degree"]) == (0.7, 1)
    assert "| made | 65.00 | 65.00 | 50.00 | 65.00 | 65.00 |" in result.markdown()
    assert "Aesthetic quality (AQ) ↑" not in result.markdown()
