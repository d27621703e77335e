"""Every metric's name and protocol, and the tables that they stand in."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Metric:
    label: str  # its column's heading
    protocol: str
    scale: float = 1  # from the stored number to the one in the table
    digits: int = 2

    def show(self, value: float | None) -> str:
        return "n/a" if value is None else f"{self.scale * value:.{self.digits}f}"


@dataclass(frozen=True)
class Score:
    """A metric's value, or the reason why it has none. Never both."""

    value: float | None = None
    reason: str | None = None
    weight: int = 1  # its share in a folder's mean: the frame count, where all frames count alike
    curve: list[float] = field(default_factory=list)  # evenly spread over the clip; NaN in gaps


Scores = dict[str, Score]


def _vbench(label: str, package: str = "VBench") -> Metric:
    return Metric(label, f"The official {package} package, in its custom_input mode.", scale=100)


_DISCO_CLIPS = "every overlapping 16-frame window, stretched to {0}x{0}, as in DisCo's frame route."

METRICS = {
    "subject_consistency": _vbench("SC"),
    "motion_smoothness": _vbench("MS"),
    "dynamic_degree": _vbench("DD"),
    "imaging_quality": _vbench("IQ"),
    "background_consistency": _vbench("BC"),
    "aesthetic_quality": _vbench("AQ"),
    "temporal_flickering": Metric(
        "TF",
        "VBench's formula, 1 - mean absolute difference of consecutive frames / 255.",
        scale=100,
    ),
    "human_anatomy": _vbench("HA", "VBench-2.0"),
    "fvd_16": Metric("FVD-16", "Fréchet distance of I3D logits of " + _DISCO_CLIPS.format(224)),
    "fid_vid": Metric(
        "FID-VID", "Fréchet distance of 3D ResNet-50 features of " + _DISCO_CLIPS.format(112)
    ),
    "ssim": Metric(
        "SSIM", "DisCo's: grey frames, a uniform 7x7 window; the mean over all frames.", digits=4
    ),
    "lpips": Metric(
        "LPIPS",
        "DisCo's: LPIPS 0.1 on VGG16 at full size, given values from 0 to 1 and not from -1 to 1; "
        "the mean over all frames.",
        digits=4,
    ),
    "psnr": Metric(
        "PSNR", "DisCo's: RGB, 100 for identical frames; the mean over all frames.", digits=3
    ),
    "motion_amount": Metric(
        "Motion (m/s)",
        "The mean speed of the largest person's 12 limb joints across the picture, less the "
        "camera's turning and drift.",
    ),
    "person_share": Metric(
        "Person (%)", "The share of frames in which anyone is tracked.", scale=100, digits=0
    ),
    "frozen": Metric(
        "Frozen (%)",
        "The share of videos in which the person, or with nobody there the picture, stays still.",
        scale=100,
        digits=0,
    ),
    "limb_length_change": Metric(
        "Limb change (%)",
        "How far the eight limb bones are from their median lengths, on average.",
        scale=100,
        digits=1,
    ),
    "flips": Metric(
        "Flips (/s)",
        "How often, from one frame to the next, the trunk turns faster than 900 degrees a second "
        "and by over 60 degrees, or the arms or legs change sides.",
    ),
    "jerk": Metric(
        "Jerk (m/s³)", "The limb joints' mean third derivative, taken at 16 Hz.", digits=0
    ),
    "foot_skate": Metric(
        "Skate (cm/s)",
        "The mean speed of the slowest heel or toe while the feet are at the floor.",
        scale=100,
        digits=1,
    ),
    "floor_penetration": Metric(
        "Sinking (cm)",
        "The mean depth of the lower foot beneath the level at which it usually stands.",
        scale=100,
        digits=1,
    ),
    "mesh_iou": Metric(
        "Mesh IoU",
        "The mean overlap of the tracked people's silhouette with the mesh video's.",
        digits=3,
    ),
}

# A frozen video wins most scores and an empty one wins anatomy, so every table shows these.
GUARDS = ("motion_amount", "person_share", "frozen")
_KEYS = list(METRICS)
TABLES = {
    "The paper's table": (*_KEYS[: _KEYS.index("ssim")], *GUARDS),
    "Against the reference": ("ssim", "lpips", "psnr", *GUARDS),
    "Motion": (*_KEYS[_KEYS.index("limb_length_change") :], *GUARDS),
}
