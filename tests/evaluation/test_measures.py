from functools import partial

import cv2
import numpy as np
import pytest
import scipy.linalg
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from remove_diffusers import InputError
from remove_diffusers.evaluation import FeatureStatistics, frechet_distance, psnr, ssim
from remove_diffusers.evaluation.networks import I3D, Lpips, ResNet3D


@given(
    st.integers(7, 700), st.integers(7, 400), st.sampled_from([0, 128, 250]), st.integers(1, 255)
)
def test_ssim_and_psnr_are_scikit_images(width, height, darkest, noise):
    random = np.random.default_rng(width)
    a = cv2.resize(random.integers(darkest, 256, (5, 5, 3), np.uint8), (width, height))
    b = (a + random.integers(-noise, noise + 1, a.shape)).clip(0, 255).astype(np.uint8)
    greys = [cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) for picture in (a, b)]
    assert ssim(a, b) == pytest.approx(structural_similarity(*greys), abs=1e-4)
    assert psnr(a, b) == pytest.approx(peak_signal_noise_ratio(a, b), abs=1e-4)
    assert (ssim(a, a), psnr(a, a)) == (1, 100)


def statistics(features, batch=7):
    total = FeatureStatistics()
    for part in torch.from_numpy(features).split(batch):
        total.add(part)
    return total


@given(st.integers(0, 2**32))
def test_the_frechet_distance_is_the_textbook_formula(seed):
    random = np.random.default_rng(seed)
    a, b = (random.normal(size=(n, 12)) @ random.normal(size=(12, 12)) + n for n in (40, 43))
    cov_a, cov_b = np.cov(a.T), np.cov(b.T)
    spread = np.trace(cov_a + cov_b - 2 * scipy.linalg.sqrtm(cov_a @ cov_b).real)
    expected = np.square(a.mean(0) - b.mean(0)).sum() + spread
    assert frechet_distance(statistics(a), statistics(b)) == pytest.approx(expected, abs=1e-4)


def test_the_frechet_distance_is_exact_with_fewer_clips_than_features():
    a = 30 * np.random.default_rng(0).normal(size=(5, 400))
    a -= a.mean(0)
    # Doubling the spread and shifting the mean has a closed form.
    expected = 400 * 3**2 + a.var(0, ddof=1).sum()
    assert frechet_distance(statistics(a), statistics(2 * a + 3)) == pytest.approx(
        expected, abs=1e-4
    )
    assert frechet_distance(statistics(a), statistics(a, 2)) == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize(
    ("kind", "weights", "landmark", "shape"),
    [
        (I3D, 12_697_264, "Mixed_4e.b2b.conv3d.weight", (64, 32, 3, 3, 3)),
        (ResNet3D, 46_198_976, "layer3.0.downsample.0.weight", (1024, 512, 1, 1, 1)),
    ],
)
def test_the_video_networks_have_their_public_layouts(kind, weights, landmark, shape):
    with torch.device("meta"):
        network = kind()
    assert sum(parameter.numel() for parameter in network.parameters()) == weights
    assert network.state_dict()[landmark].shape == shape

    frame = np.random.default_rng(0).integers(0, 256, (150, 300, 3), np.uint8)
    green = Image.fromarray(frame[..., 1].astype(np.float32))
    green = np.asarray(green.resize((kind.side, kind.side), Image.Resampling.BICUBIC))
    prepared = network.prepare(frame)[1].cpu() * kind.spread + kind.mean[1]
    assert np.abs(prepared.numpy() - green).max() < 0.02


def test_weights_of_another_network_are_refused(tmp_path):
    torch.save({"conv1.weight": torch.zeros(3)}, tmp_path / "other.pt")
    (tmp_path / "notes.pt").write_text("no weights")
    for name, cause in [("other", "does not hold"), ("notes", "not a plain"), ("no", "not exist")]:
        with pytest.raises(InputError, match=rf"{name}\.pt.*{cause}"):
            I3D.load(str(tmp_path / f"{name}.pt"))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_lpips_is_the_packages_own_on_the_named_trunk(tmp_path, monkeypatch):
    import lpips

    torch.manual_seed(0)
    with monkeypatch.context() as patch:  # The package cannot read its own file on torch 2.16.
        patch.setattr(torch, "load", partial(torch.load, weights_only=False))
        official = lpips.LPIPS(net="vgg", pnet_rand=True, verbose=False)
    trunk = {f"features.{key.partition('.')[2]}": w for key, w in official.net.state_dict().items()}
    torch.save(trunk, tmp_path / "vgg16.pth")
    frames = np.random.default_rng(0).integers(0, 256, (2, 32, 48, 3), np.uint8)
    expected = official(*torch.tensor(frames).permute(0, 3, 1, 2)[:, None] / 255).item()
    assert expected > 0
    assert Lpips(str(tmp_path / "vgg16.pth"))(*frames) == pytest.approx(expected, rel=1e-3)
