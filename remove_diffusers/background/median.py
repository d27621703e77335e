"""The median of each pixel over time, leaving out the frames in which it is covered."""

from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import torch
from torch import Tensor

_TILE_BYTES = 2_000_000  # a tile is read eight times, so it should stay in the cache


def masked_median(frames: Tensor, covered: Tensor) -> Tensor:
    """uint8 (H, W, C) from uint8 `frames` (T, H, W, C) and bool `covered` (T, H, W).

    It is the lower median, as `torch.nanmedian`'s is, and 255 where every frame is covered.
    Its bits are settled from the highest down by counting, so nothing is sorted or widened.
    """
    count, *_, channels = frames.shape
    values = frames.numpy().reshape(count, -1, channels)
    hidden = covered.numpy().reshape(count, -1)
    counter = np.min_scalar_type(count)
    median = np.zeros(values.shape[1:], np.uint8)
    step = max(256, _TILE_BYTES // (count * channels))

    def settle(pixels: slice) -> None:
        tile, left_out = values[:, pixels].copy(), hidden[:, pixels]
        if left_out.any():  # 255 is below no candidate, so it is never counted
            tile |= cv2.merge([np.negative(left_out.view(np.uint8))] * channels).reshape(tile.shape)
        kept = count - left_out.view(np.uint8).sum(axis=0, dtype=counter)
        rank = np.repeat((np.maximum(kept, 1) - 1) // 2, channels)
        tile, settled = tile.reshape(count, -1), median[pixels].reshape(-1)
        below = np.empty(tile.shape, bool)
        for bit in np.uint8(128) >> np.arange(8, dtype=np.uint8):
            np.less(tile, settled | bit, out=below)
            settled |= (below.view(np.uint8).sum(axis=0, dtype=counter) <= rank) * bit

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        list(pool.map(settle, (slice(at, at + step) for at in range(0, len(median), step))))
    return torch.from_numpy(median).reshape(frames.shape[1:])
