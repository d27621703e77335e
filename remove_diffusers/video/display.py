"""From a decoded frame to what a player shows: upright, progressive, square pixels, sRGB."""

from collections.abc import Iterator
from itertools import chain

import av
import numpy as np
from av.filter import Graph
from av.sidedata.sidedata import Type as SideData
from av.video.reformatter import ColorRange

from remove_diffusers.video.color import is_srgb, srgb_converter
from remove_diffusers.video.images import as_rgb
from remove_diffusers.video.origin import ColorTags
from remove_diffusers.video.video import Size

YUV_MATRICES = (1, 2, 5, 6)  # In ITU-T H.273: BT.709, unspecified, and BT.601 twice.
# The fast conversion to RGB is about one level dark; the exact one takes ten times as long.
FAST_SCALING, EXACT_SCALING = "bilinear", "bicubic+accurate_rnd+full_chroma_int"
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


def displayed_size(frame: av.VideoFrame, pixel_aspect: float) -> Size:
    """The frame's size once its pixels are square and it is upright."""
    size = (round(frame.width * pixel_aspect), frame.height)
    return size[::-1] if "transpose" in dict(_turns(frame)) else size


def color_tags(frame: av.VideoFrame) -> ColorTags:
    """The frame's own tags where `Display` only undoes its YUV matrix; otherwise those of sRGB."""
    if frame.colorspace not in YUV_MATRICES or not is_srgb(frame.color_trc, frame.color_primaries):
        return ColorTags()
    full_range = frame.color_range == ColorRange.JPEG
    return ColorTags(frame.colorspace, frame.color_primaries, frame.color_trc, full_range)


def _graph(frame: av.VideoFrame, filters: list[tuple[str, str]]) -> Graph:
    """FFmpeg's filters, by name and arguments, for frames laid out like `frame`."""
    source = (
        f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:time_base=1/1"
        f":colorspace={frame.colorspace}:range={frame.color_range}"
    )
    graph = Graph()
    graph.threads = 1  # The decoder's threads already fill the cores.
    steps = [("buffer", source), *filters, ("buffersink", "")]
    graph.link_nodes(*(graph.add(name, arguments or None) for name, arguments in steps)).configure()
    return graph


def deinterlaced(
    frames: Iterator[tuple[int, av.VideoFrame]],
) -> Iterator[tuple[int, av.VideoFrame]]:
    """Each numbered frame as it was at the time of its first field."""
    number, frame = next(frames)
    graph = _graph(frame, [("bwdif", "mode=send_frame")])
    graph.vpush(frame)
    for next_number, next_frame in chain(frames, [(-1, None)]):
        graph.vpush(next_frame)  # The filter gives a frame once it has the next, or None.
        yield number, graph.vpull()
        number = next_number


class Display:
    """Turns frames laid out like `frame` into uint8 (H, W, 3) arrays of the displayed `size`."""

    def __init__(self, frame: av.VideoFrame, size: Size, exact: bool, on_white: bool) -> None:
        to_srgb = srgb_converter(frame.color_trc, frame.color_primaries)
        self._finish = to_srgb or as_rgb
        scaling = f"w={size[0]}:h={size[1]}:flags={EXACT_SCALING if exact else FAST_SCALING}"
        layout = "rgb48le" if to_srgb else "rgba" if on_white else "rgb24"
        self._graph = _graph(frame, [*_turns(frame), ("scale", scaling), ("format", layout)])

    def __call__(self, frame: av.VideoFrame) -> np.ndarray:
        self._graph.vpush(frame)
        return self._finish(self._graph.vpull().to_ndarray())
