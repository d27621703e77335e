"""From a decoded frame to what a player shows: upright, square pixels, sRGB."""

from fractions import Fraction

import av
import numpy as np
from av.sidedata.sidedata import Type as SideData

from remove_diffusers.video.clip import Size

HDR_TRANSFERS = (16, 18)  # PQ and HLG
WIDE_PRIMARIES = (9, 11, 12)  # BT.2020, DCI-P3 and Display P3

# The signs of the display matrix's upper 2x2, and the filters that apply it.
TURNS = {
    (0, 1, -1, 0): [("transpose", "clock")],
    (0, -1, 1, 0): [("transpose", "cclock")],
    (0, 1, 1, 0): [("transpose", "cclock_flip")],
    (0, -1, -1, 0): [("transpose", "clock_flip")],
    (-1, 0, 0, 1): [("hflip", "")],
    (1, 0, 0, -1): [("vflip", "")],
    (-1, 0, 0, -1): [("hflip", ""), ("vflip", "")],
}


def _turns(frame: av.VideoFrame) -> list[tuple[str, str]]:
    matrix = frame.side_data.get(SideData.DISPLAYMATRIX)
    if matrix is None:
        return []
    linear = np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]]
    return TURNS.get(tuple(np.sign(np.rint(linear / 2**13)).astype(int).tolist()), [])


def displayed_size(frame: av.VideoFrame, pixel_aspect: Fraction | None) -> Size:
    """The frame's size once its pixels are square and it is upright."""
    size = (round(frame.width * (pixel_aspect or 1)), frame.height)
    return size[::-1] if "transpose" in dict(_turns(frame)) else size


class Display:
    """Turns one stream's frames into uint8 (H, W, 3) arrays of a given displayed size."""

    def __init__(self, size: Size) -> None:
        self._size = size
        self._layout: tuple[int, int, str] | None = None
        self._graph = av.filter.Graph()

    def __call__(self, frame: av.VideoFrame) -> np.ndarray:
        layout = (frame.width, frame.height, frame.format.name)
        if layout != self._layout:  # Recordings of calls change size as they go.
            self._layout, self._graph = layout, self._build(frame)
        self._graph.vpush(frame)
        return np.ascontiguousarray(self._graph.vpull().to_ndarray())

    def _build(self, frame: av.VideoFrame) -> av.filter.Graph:
        scale = f"w={self._size[0]}:h={self._size[1]}"
        if frame.color_trc in HDR_TRANSFERS or frame.color_primaries in WIDE_PRIMARIES:
            scale += ":out_transfer=bt709:out_primaries=bt709:intent=perceptual"
        source = (
            f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:time_base=1/1"
            f":colorspace={frame.colorspace}:range={frame.color_range}"
        )
        steps = [("buffer", source), *_turns(frame), ("scale", scale), ("format", "rgb24")]
        graph = av.filter.Graph()
        nodes = [graph.add(name, arguments or None) for name, arguments in steps]
        graph.link_nodes(*nodes, graph.add("buffersink")).configure()
        return graph
