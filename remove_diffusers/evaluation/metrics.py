"""Every metric's name and protocol, and the tables that show them."""

from dataclasses import dataclass, field

HIGHER, LOWER, NEITHER = 1, -1, 0


@dataclass(frozen=True)
class Metric:
    label: str
    better: int  # HIGHER, LOWER or NEITHER
    protocol: str
    scale: float = 1  # from the stored number to the one in the table
    digits: int = 2

    @property
    def heading(self) -> str:
        return self.label + {HIGHER: " ↑", LOWER: " ↓", NEITHER: ""}[self.better]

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
    return Metric(
        label, HIGHER, f"The official {package} package, in its custom_input mode.", scale=100
    )


_DISCO_CLIPS = "every overlapping 16-frame window, stretched to {0}x{0}, as in DisCo's frame route."

METRICS = {
    "subject_consistency": _vbench("Subject consistency (SC)"),
    "motion_smoothness": _vbench("Motion smoothness (MS)"),
    "dynamic_degree": _vbench("Dynamic degree (DD)"),
    "imaging_quality": _vbench("Imaging quality (IQ)"),
    "background_consistency": _vbench("Background consistency (BC)"),
    "aesthetic_quality": _vbench("Aesthetic quality (AQ)"),
    "temporal_flickering": Metric(
        "Temporal flickering (TF)",
        HIGHER,
        "VBench's formula, 1 - mean absolute difference of consecutive frames / 255.",
        scale=100,
    ),
    "human_anatomy": _vbench("Human anatomy (HA)", "VBench-2.0"),
    "fvd_16": Metric(
        "Fréchet video distance (FVD-16)",
        LOWER,
        "Fréchet distance of I3D logits of " + _DISCO_CLIPS.format(224),
    ),
    "fid_vid": Metric(
        "Fréchet distance, 3D ResNet (FID-VID)",
        LOWER,
        "Fréchet distance of 3D ResNet-50 features of " + _DISCO_CLIPS.format(112),
    ),
    "ssim": Metric(
        "Structural similarity (SSIM)",
        HIGHER,
        "DisCo's: grey frames, a uniform 7x7 window; the mean over all frames.",
        digits=4,
    ),
    "lpips": Metric(
        "Perceptual distance (LPIPS)",
        LOWER,
        "DisCo's: LPIPS 0.1 on VGG16 at full size, given values from 0 to 1 and not from -1 to 1; "
        "the mean over all frames.",
        digits=4,
    ),
    "psnr": Metric(
        "Peak signal to noise (PSNR, dB)",
        HIGHER,
        "DisCo's: RGB, 100 for identical frames; the mean over all frames.",
        digits=3,
    ),
    "motion_amount": Metric(
        "Amount of motion (m/s)",
        NEITHER,
        "The mean speed of each person's 12 limb joints across the picture, less the "
        "camera's turning and drift.",
    ),
    "person_share": Metric(
        "Frames with a person (%)",
        HIGHER,
        "The share of frames in which anyone is tracked.",
        scale=100,
        digits=0,
    ),
    "frozen": Metric(
        "Frozen videos (%)",
        LOWER,
        "The share of videos in which the person, or with nobody there the picture, stays still.",
        scale=100,
        digits=0,
    ),
    "limb_length_change": Metric(
        "Limb length change (%)",
        LOWER,
        "How far the eight limb bones are from their median lengths, on average.",
        scale=100,
        digits=1,
    ),
    "flips": Metric(
        "Flips and side swaps (per s)",
        LOWER,
        "How often, from one frame to the next, the trunk turns faster than 900 degrees a second "
        "and by over 60 degrees, or the arms or legs change sides.",
    ),
    "jerk": Metric(
        "Jerk (m/s³)", LOWER, "The limb joints' mean third derivative, taken at 16 Hz.", digits=0
    ),
    "foot_skate": Metric(
        "Foot skating (cm/s)",
        LOWER,
        "The mean speed of the slowest heel or toe while the feet are at the floor.",
        scale=100,
        digits=1,
    ),
    "floor_penetration": Metric(
        "Sinking into the floor (cm)",
        LOWER,
        "The mean depth of the lower foot beneath the level at which it usually stands.",
        scale=100,
        digits=1,
    ),
    "mesh_iou": Metric(
        "Overlap with the mesh (IoU)",
        HIGHER,
        "The mean overlap of the tracked people's silhouette with the mesh video's.",
        digits=3,
    ),
}

# A frozen video scores best on most metrics, and an empty one on anatomy, so all tables add these.
GUARDS = ("motion_amount", "person_share", "frozen")
_KEYS = list(METRICS)
TABLES = {
    "The paper's table": _KEYS[: _KEYS.index("ssim")],
    "Against the reference": ["ssim", "lpips", "psnr"],
    "Motion": _KEYS[_KEYS.index("limb_length_change") :],
}
