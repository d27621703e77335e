"""The part of the picture in which one fault is mended, and the background that shows there."""

import cv2
import numpy as np

from remove_diffusers.faults import Fault
from remove_diffusers.faults.pictures import grey, grown
from remove_diffusers.reposing import settings
from remove_diffusers.tracking.crops import Crop

_FEWEST_CORNERS = 12
_STILL = 0.3  # pixels


class Patch:
    """A box of whole pixels around a fault. Its pictures and masks are at the video's own scale."""

    def __init__(self, fault: Fault, size: tuple[int, int]) -> None:
        assert fault.site is not None
        self.fault, self._site = fault, fault.site
        x, y, self.side = self._site.window
        self.corner = (
            np.round(np.array([x, y]) - self.side / 2)
            .astype(int)
            .clip(0, np.subtract(size, 16).clip(0))
        )
        far = (
            np.round(np.array([x, y]) + self.side / 2)
            .astype(int)
            .clip(self.corner + 16)
            .clip(max=size)
        )
        self.box = np.s_[self.corner[1] : far[1], self.corner[0] : far[0]]
        self.size = tuple((far - self.corner).tolist())

    @property
    def region(self) -> np.ndarray:
        """uint8, 1 where the fault is known to show."""
        return self._placed(self._site.region)

    @property
    def anywhere(self) -> np.ndarray:
        """uint8, 1 wherever the person is during the fault."""
        bits = np.bitwise_or.reduce(self._site.person_bits)
        return self._placed(np.unpackbits(bits, axis=-1))

    def person(self, frame: int) -> np.ndarray:
        """uint8, 1 on the person, in a broken frame or the one on either side."""
        return self._placed(self._site.person(frame - self.fault.start + 1))

    def grown(self, mask: np.ndarray, share: float) -> np.ndarray:
        if not share:
            return mask
        distance = cv2.distanceTransform(1 - mask, cv2.DIST_L2, 3)
        return (distance <= share * self.side).astype(np.uint8)

    def shrunk(self, picture: np.ndarray, side: int) -> np.ndarray:
        """At the scale at which the fault's window is at most `side` pixels across."""
        size = [max(32, round(min(1, side / self.side) * n)) for n in self.size]
        return cv2.resize(picture, size, interpolation=cv2.INTER_AREA)

    def soft(self, mask: np.ndarray) -> np.ndarray:
        """float32 from 0 to 1, with a soft edge."""
        return cv2.GaussianBlur(mask.astype(np.float32), (0, 0), settings.FEATHER * self.side)

    def matte(
        self, picture: np.ndarray, person: np.ndarray, background: np.ndarray, known: np.ndarray
    ) -> np.ndarray:
        """float32: the person. Near their outline, whatever matches the background is left out."""
        inside = 1 - self.grown(1 - person, settings.MASK_ERROR)
        differs = (difference(picture, background) > 2 * settings.DIFFERENT).astype(np.uint8)
        edge = self.grown(person, settings.MASK_ERROR) & known & differs
        matte = inside | edge | (self.grown(person, 0.3 * settings.MASK_ERROR) & (1 - known))
        return cv2.GaussianBlur(grown(matte, 1).astype(np.float32), (0, 0), 0.8)

    def _placed(self, mask: np.ndarray) -> np.ndarray:
        affine = Crop(*self._site.window).affine(len(mask))
        affine[:, 2] -= self.corner
        return (cv2.warpAffine(255 * mask, affine, self.size) > 127).astype(np.uint8)


def difference(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(H, W) uint8: the largest difference of any colour, with grain smoothed away."""
    red, green, blue = cv2.split(cv2.absdiff(cv2.blur(a, (3, 3)), cv2.blur(b, (3, 3))))
    return cv2.max(cv2.max(red, green), blue)


def blend(under: np.ndarray, over: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    alpha = alpha.astype(np.float32)
    return cv2.blendLinear(under, over, 1 - alpha, alpha)


def camera_move(picture: np.ndarray, other: np.ndarray, covered: np.ndarray) -> np.ndarray:
    """(2, 3) from a picture's background to where it is in another, judged outside `covered`."""
    still = np.eye(2, 3)
    start = cv2.goodFeaturesToTrack(grey(picture), 80, 0.01, 12, mask=1 - covered)
    if start is None or len(start) < _FEWEST_CORNERS:
        return still
    end, found, _ = cv2.calcOpticalFlowPyrLK(grey(picture), grey(other), start, start.copy())
    start, end = start[found > 0], end[found > 0]
    if len(start) < _FEWEST_CORNERS or np.median(np.linalg.norm(end - start, axis=-1)) < _STILL:
        return still
    move, _ = cv2.estimateAffine2D(start, end, ransacReprojThreshold=1.5)
    return still if move is None else move


def is_still(move: np.ndarray) -> bool:
    return bool((move == np.eye(2, 3)).all())


def pulled(picture: np.ndarray, move: np.ndarray, border: int = cv2.BORDER_REPLICATE) -> np.ndarray:
    """Each pixel taken from where the affine `move` (2, 3) puts it."""
    if is_still(move):
        return picture
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(picture, move, picture.shape[1::-1], None, flags, border)
