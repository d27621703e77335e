import pytest
import torch
from faulty_clips import FPS, draw

from remove_diffusers.evaluation import evaluate
from remove_diffusers.video import write_video

FAULTS = ("limb_length_change", "flips", "jerk", "foot_skate", "floor_penetration")


@pytest.fixture(scope="module")
def evaluation(tmp_path_factory):
    """One set for each fault, and all with the sound clip's silhouette as their mesh."""
    folder = tmp_path_factory.mktemp("faults")
    mesh = 160 * draw().mask.to(torch.uint8)
    for fault in (None, *FAULTS, "frozen", "absent"):
        write_video(folder / f"{fault or 'sound'}" / "clip.mp4", draw(fault).frames, FPS)
        write_video(folder / f"{fault or 'sound'}" / "clip.mesh.mp4", mesh, FPS)
    return evaluate(list(folder.iterdir()), tmp_path_factory.mktemp("out"))


@pytest.mark.parametrize("fault", FAULTS)
def test_each_metric_rises_with_its_fault(evaluation, fault):
    assert evaluation.metrics[fault][fault] > 1.4 * evaluation.metrics["sound"][fault]


def test_the_figures_have_their_units(evaluation):
    metrics = evaluation.metrics
    assert metrics["flips"]["flips"] == pytest.approx(3 / (31 / FPS), rel=0.35)
    assert metrics["foot_skate"]["foot_skate"] == pytest.approx(0.4, rel=0.35)
    assert metrics["absent"]["person_share"] == pytest.approx(0.5, abs=0.07)
    limbs = draw().motion.joints[:, [1, 2, 4, 5, 7, 8, 16, 17, 18, 19, 20, 21], :2]
    speed = FPS * limbs.diff(dim=0).norm(dim=-1).mean().item()
    assert metrics["sound"]["motion_amount"] == pytest.approx(speed, rel=0.2)


def test_only_the_frozen_clip_is_flagged(evaluation):
    assert [name for name, row in evaluation.metrics.items() if row["frozen"]] == ["frozen"]
    assert evaluation.metrics["frozen"]["temporal_flickering"] > 0.999
    assert "frozen: 1 of 1 videos frozen" in evaluation.markdown()


def test_overlap_falls_as_a_video_strays_from_its_mesh(evaluation):
    overlap = {name: row["mesh_iou"] for name, row in evaluation.metrics.items()}
    assert overlap["sound"] > 0.75
    assert overlap["sound"] > overlap["jerk"] > overlap["foot_skate"]
