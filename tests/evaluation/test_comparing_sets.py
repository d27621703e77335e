import json

import numpy as np
import pytest
from PIL import Image

from remove_diffusers.evaluation import METRICS, Evaluation, Settings, evaluate
from remove_diffusers.evaluation.metrics import Score
from remove_diffusers.evaluation.results import SetResult
from remove_diffusers.video import write_video


def flickering(path, levels, frames=4):
    """A grey video that changes by this many levels in every frame."""
    greys = 20 + levels * (np.arange(frames) % 2)
    return write_video(path, np.tile(greys.astype(np.uint8)[:, None, None], (32, 32)), 8)


@pytest.mark.parametrize("with_reference", [False, True])
def test_a_set_does_not_win_by_lacking_the_hardest_video(cli, tmp_path, with_reference):
    for name, levels in (("A/easy", 10), ("A/hard", 200), ("B/easy", 40)):
        flickering(tmp_path / f"{name}.mp4", levels)
    reference = ["--reference", tmp_path / "A"] * with_reference
    out = tmp_path / "out"
    status, printed, _ = cli("evaluate", tmp_path / "A", tmp_path / "B", *reference, "--out", out)
    assert status == 0
    metrics = json.loads((out / "metrics.json").read_text())
    scores = [metrics[name]["temporal_flickering"] for name in "AB"]
    assert scores == pytest.approx([1 - 10 / 255, 1 - 40 / 255], abs=0.005)
    assert [metrics[name]["videos"] for name in "AB"] == [1, 1]
    assert json.loads((out / "details.json").read_text())["left_out"] == {"hard": ["B"]}
    for text in (printed, (out / "report.html").read_text(encoding="utf-8")):
        assert "on the 1 of 2 videos that they share. Left out: hard (not in B)." in text


def test_sets_with_no_name_in_common_are_scored_whole_and_not_ranked(tmp_path):
    folders = [flickering(tmp_path / n / f"{n}.mp4", v).parent for n, v in (("A", 9), ("B", 90))]
    result = evaluate(folders, tmp_path / "out")
    assert result.video_counts == {"A": 1, "B": 1}
    assert "No video's name is in every set" in result.markdown() and "**" not in result.markdown()


def test_the_rate_of_frames_is_given_or_assumed_aloud(tmp_path):
    flickering(tmp_path / "A" / "clip.mp4", 9)
    (tmp_path / "B" / "clip").mkdir(parents=True)
    for number in range(2):
        Image.new("RGB", (32, 32)).save(tmp_path / "B" / "clip" / f"{number}.png")
    folders, out = [tmp_path / "A", tmp_path / "B"], tmp_path / "out"
    assumed, unlike = evaluate(folders, out).notes
    assert "24 fps was assumed" in assumed and "different frame rates for clip" in unlike
    assert evaluate(folders, out, settings=Settings(fps=8)).notes == []


def of_jerks(**sets):
    """An evaluation in which only jerk was measured; each set lists its videos' values."""
    nothing = dict.fromkeys(METRICS, Score(reason="not measured"))
    evaluation = Evaluation(
        {
            name: SetResult({str(n): nothing | {"jerk": Score(v)} for n, v in enumerate(values)})
            for name, values in sets.items()
        }
    )
    for key in METRICS:
        evaluation.average(key)
    return evaluation


def test_a_measure_is_compared_on_the_videos_that_have_it_in_every_set():
    evaluation = of_jerks(A=[10, 90], B=[20, None], C=[None, None])
    assert [row["jerk"] for row in evaluation.metrics.values()] == [10, 20, None]
    assert evaluation.markdown().splitlines()[:7] == [
        "## Motion",
        "",
        "|  | Jerk (m/s³) ↓ | Videos |",
        "| --- | ---: | ---: |",
        "| A | **10** (1 of 2) | 2 |",
        "| B | 20 (1 of 2) | 2 |",
        "| C | n/a | 2 |",
    ]


def test_figures_that_look_equal_have_no_best():
    assert "**" not in of_jerks(A=[10.1], B=[10.2]).markdown()
