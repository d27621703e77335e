"""The networks behind FVD-16, FID-VID and LPIPS, laid out as their public checkpoints are."""

import warnings
from collections import OrderedDict
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from remove_diffusers.errors import InputError

Triple = tuple[int, int, int]


def read_weights(source: str, usual_file: str) -> dict[str, Tensor]:
    """A checkpoint from a file, a folder, `owner/repo` or `owner/repo/file`. No code is run."""
    from huggingface_hub import hf_hub_download

    path = Path(source, usual_file) if Path(source).is_dir() else Path(source)
    owner, _, rest = source.partition("/")
    repo, _, file = rest.partition("/")
    if not path.is_file():
        # A mistyped local path must not be sent to the Hub.
        if not repo or not owner or Path(owner).exists() or repo.endswith(Path(usual_file).suffix):
            raise InputError(f"{path} does not exist; name a weights file or a Hub repo.")
        try:
            path = Path(hf_hub_download(f"{owner}/{repo}", file or usual_file))
        except Exception as error:  # The Hub's errors have no common base.
            raise InputError(f"{source} is no file, and the Hub did not give it: {error}") from None
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
        state = state.get("state_dict", state)
        return {name.removeprefix("module."): weight for name, weight in state.items()}
    except Exception:  # On damage, the restricted unpickler raises errors of every kind.
        raise InputError(
            f"{path} is not a plain checkpoint of weights like {usual_file}. From 2.16, PyTorch "
            "cannot safely read one that was saved before 1.6; if you trust such a file, load it "
            "yourself and save it again."
        ) from None


def _load(network: nn.Module, state: dict[str, Tensor], source: str, what: str) -> None:
    wanted = {name: state[name] for name in network.state_dict().keys() & state.keys()}
    try:
        network.load_state_dict(wanted)
    except RuntimeError:
        raise InputError(f"{source} does not hold the weights of {what}.") from None


def _device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def _pixels(frame: np.ndarray) -> Tensor:
    return torch.tensor(frame, device=_device()).permute(2, 0, 1)[None].float()


class ClipNetwork(nn.Sequential):
    """Features (N, D) of clips (N, 3, 16, side, side) of prepared frames."""

    usual_file: ClassVar[str]
    side: ClassVar[int]
    mean: ClassVar[tuple[float, float, float]]
    spread: ClassVar[float]

    @classmethod
    def load(cls, source: str) -> Self:
        network = cls()
        _load(network, read_weights(source, cls.usual_file), source, cls.usual_file)
        network.to(_device(), memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
        return network.eval().requires_grad_(False)

    def prepare(self, frame: np.ndarray) -> Tensor:
        """(3, side, side) for a uint8 frame. Antialiased bicubic is Pillow's filter."""
        small = F.interpolate(_pixels(frame), (self.side,) * 2, mode="bicubic", antialias=True)[0]
        return (small - small.new_tensor(self.mean)[:, None, None]) / self.spread


def _pad_same(x: Tensor, kernel: Triple, stride: Triple) -> Tensor:
    """TensorFlow's padding, with which I3D was trained: any odd pixel goes at the end."""
    sides = zip(x.shape[2:], kernel, stride, strict=True)
    totals = [max(k - (size % s or s), 0) for size, k, s in sides]
    return F.pad(x, [n for total in reversed(totals) for n in (total // 2, total - total // 2)])


class _Unit(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> None:
        super().__init__()
        self.conv3d = nn.Conv3d(inputs, outputs, kernel, stride, bias=False)
        self.bn = nn.BatchNorm3d(outputs, eps=0.001)
        self.window = (kernel,) * 3, (stride,) * 3

    def forward(self, x: Tensor) -> Tensor:
        return self.bn(self.conv3d(_pad_same(x, *self.window))).relu_()


class _Pool(nn.Module):
    def __init__(self, kernel: Triple, stride: Triple) -> None:
        super().__init__()
        self.window = kernel, stride

    def forward(self, x: Tensor) -> Tensor:
        return F.max_pool3d(_pad_same(x, *self.window), *self.window)


class _Inception(nn.Module):
    def __init__(self, inputs: int, *widths: int) -> None:
        super().__init__()
        self.b0 = _Unit(inputs, widths[0])
        self.b1a, self.b1b = _Unit(inputs, widths[1]), _Unit(widths[1], widths[2], 3)
        self.b2a, self.b2b = _Unit(inputs, widths[3]), _Unit(widths[3], widths[4], 3)
        self.b3a, self.b3b = _Pool((3, 3, 3), (1, 1, 1)), _Unit(inputs, widths[5])

    def forward(self, x: Tensor) -> Tensor:
        branches = self.b1b(self.b1a(x)), self.b2b(self.b2a(x)), self.b3b(self.b3a(x))
        return torch.cat([self.b0(x), *branches], dim=1)


class I3D(ClipNetwork):
    """Inception-v1 inflated to 3D (Carreira and Zisserman, 2017): its 400 Kinetics logits."""

    usual_file, side, mean, spread = "i3d_pretrained_400.pt", 224, (127.5, 127.5, 127.5), 127.5

    def __init__(self) -> None:
        layers = OrderedDict(
            Conv3d_1a_7x7=_Unit(3, 64, 7, 2),
            pool_2=_Pool((1, 3, 3), (1, 2, 2)),
            Conv3d_2b_1x1=_Unit(64, 64),
            Conv3d_2c_3x3=_Unit(64, 192, 3),
            pool_3=_Pool((1, 3, 3), (1, 2, 2)),
            Mixed_3b=_Inception(192, 64, 96, 128, 16, 32, 32),
            Mixed_3c=_Inception(256, 128, 128, 192, 32, 96, 64),
            pool_4=_Pool((3, 3, 3), (2, 2, 2)),
            Mixed_4b=_Inception(480, 192, 96, 208, 16, 48, 64),
            Mixed_4c=_Inception(512, 160, 112, 224, 24, 64, 64),
            Mixed_4d=_Inception(512, 128, 128, 256, 24, 64, 64),
            Mixed_4e=_Inception(512, 112, 144, 288, 32, 64, 64),
            Mixed_4f=_Inception(528, 256, 160, 320, 32, 128, 128),
            pool_5=_Pool((2, 2, 2), (2, 2, 2)),
            Mixed_5b=_Inception(832, 256, 160, 320, 32, 128, 128),
            Mixed_5c=_Inception(832, 384, 192, 384, 48, 128, 128),
            average=nn.AdaptiveAvgPool3d(1),
            logits=nn.Sequential(OrderedDict(conv3d=nn.Conv3d(1024, 400, 1))),
            flatten=nn.Flatten(),
        )
        super().__init__(layers)


class _Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int = 1) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv3d(inputs, width, 1, bias=False), nn.BatchNorm3d(width)
        self.conv2 = nn.Conv3d(width, width, 3, stride, padding=1, bias=False)
        self.bn2 = nn.BatchNorm3d(width)
        self.conv3, self.bn3 = nn.Conv3d(width, 4 * width, 1, bias=False), nn.BatchNorm3d(4 * width)
        self.downsample = nn.Sequential()
        if inputs != 4 * width:
            self.downsample.append(nn.Conv3d(inputs, 4 * width, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm3d(4 * width))

    def forward(self, x: Tensor) -> Tensor:
        inner = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_())).relu_()
        return (self.bn3(self.conv3(inner)) + self.downsample(x)).relu_()


class ResNet3D(ClipNetwork):
    """The 3D ResNet-50 of Hara, Kataoka and Satoh (2018): its 2048 pooled features."""

    usual_file, side, mean, spread = "resnet-50-kinetics.pth", 112, (114.7748, 107.7354, 99.475), 1

    def __init__(self) -> None:
        def stage(inputs: int, width: int, blocks: int, stride: int) -> nn.Module:
            rest = (_Bottleneck(4 * width, width) for _ in range(blocks - 1))
            return nn.Sequential(_Bottleneck(inputs, width, stride), *rest)

        layers = OrderedDict(
            conv1=nn.Conv3d(3, 64, 7, (1, 2, 2), padding=3, bias=False),
            bn1=nn.BatchNorm3d(64),
            relu=nn.ReLU(),
            pool=nn.MaxPool3d(3, 2, padding=1),
            layer1=stage(64, 64, 3, 1),
            layer2=stage(256, 128, 4, 2),
            layer3=stage(512, 256, 6, 2),
            layer4=stage(1024, 512, 3, 2),
            average=nn.AdaptiveAvgPool3d(1),
            flatten=nn.Flatten(),
        )
        super().__init__(layers)


class Lpips:
    """The `lpips` package's VGG distance between two frames, on VGG16 weights that are named."""

    SMALLEST_SIDE = 16

    def __init__(self, source: str) -> None:
        try:
            import lpips
        except ImportError:
            raise InputError(
                "LPIPS needs `pip install lpips`, which is the `lpips` extra."
            ) from None

        state = read_weights(source, "model.safetensors")
        with warnings.catch_warnings(action="ignore"):  # It calls torchvision in an old way.
            self._network = lpips.LPIPS(False, net="vgg", pnet_rand=True, verbose=False)
        # The package's own file, trusted as its code is. From 2.16, torch reads so old a format in
        # no other way.
        heads = Path(lpips.__file__).parent / "weights" / "v0.1" / "vgg.pth"
        self._network.load_state_dict(torch.load(heads, "cpu", weights_only=False), strict=False)
        layers = dict(
            item for part in self._network.net.children() for item in part.named_children()
        )
        trunk = nn.ModuleDict({"features": nn.ModuleDict(layers)})
        _load(trunk, state, source, "torchvision's VGG16")
        self._network.to(_device()).requires_grad_(False)

    def __call__(self, frame: np.ndarray, reference: np.ndarray) -> float:
        return float(self._network(_pixels(frame) / 255, _pixels(reference) / 255))
