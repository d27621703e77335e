import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from remove_diffusers import InputError
from remove_diffusers.tracking import LandmarkModels
from remove_diffusers.tracking.crops import Crop


def test_saved_models_load_from_their_folder(tmp_path):
    LandmarkModels().save(tmp_path)
    assert LandmarkModels(tmp_path).network("pose_landmark_full").side == 256
    (tmp_path / "pose_detection.tflite").write_bytes(b"cut short")
    with pytest.raises(InputError, match="not a LiteRT model"):
        LandmarkModels(tmp_path).network("pose_detection")
    (tmp_path / "pose_detection.tflite").unlink()
    with pytest.raises(InputError, match="lack pose_detection"):
        LandmarkModels(tmp_path).path("pose_detection")


def test_a_failed_download_leaves_nothing_and_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setenv("REMOVE_DIFFUSERS_CACHE", str(tmp_path))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    with pytest.raises(InputError, match="--landmark-models"):
        LandmarkModels().path("pose_detection")
    assert not list(tmp_path.iterdir())


@given(st.floats(40, 60), st.floats(40, 60), st.floats(10, 50), st.floats(-4, 4))
def test_a_cut_shows_the_pixels_that_its_points_map_to(x, y, side, angle):
    rows, columns = np.mgrid[:100, :100]
    picture = (2 * np.stack([columns, rows, rows], -1) + 1).astype(np.uint8)  # twice each centre
    crop = Crop(x, y, side, angle)
    centres = (np.stack(np.mgrid[:16, :16][::-1], -1) + 0.5) / 16
    assert np.abs(255 * crop.cut(picture, 16)[..., :2] / 2 - crop.to_picture(centres)).max() < 0.3
