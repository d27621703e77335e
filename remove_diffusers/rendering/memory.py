"""Large CPU tensors whose memory is used again once they are dropped.

A clip is drawn chunk by chunk, and fresh pages from the system cost more than drawing on them,
many times more in a virtual machine.
"""

import math
import weakref
from collections import deque
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

_LARGEST_KEPT = 256 << 20  # bytes


class Recycler:
    """Hands out uninitialised tensors of one type, and keeps the last one that was dropped."""

    def __init__(self, dtype: type[np.generic]) -> None:
        self._dtype = dtype
        self._spare: deque[np.ndarray] = deque(maxlen=1)

    def empty(self, *shape: int) -> Tensor:
        length = math.prod(shape)
        block = np.empty(0, self._dtype)
        with suppress(IndexError):
            block = self._spare.pop()
        if not length <= len(block) <= 2 * length:
            block = np.empty(length, self._dtype)
        # Every tensor or array that shares the memory keeps this view alive.
        view = block[:length].reshape(shape)
        if block.nbytes <= _LARGEST_KEPT:
            weakref.finalize(view, self._spare.append, block)
        return torch.from_numpy(view)
