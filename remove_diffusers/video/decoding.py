"""Video files: which frame is on show when, and decoding just those."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, groupby
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream

from remove_diffusers.errors import InputError
from remove_diffusers.video.display import Display, color_tags, deinterlaced, displayed_size
from remove_diffusers.video.limits import MAX_VIDEO_PIXELS, check_length, check_size
from remove_diffusers.video.origin import Origin
from remove_diffusers.video.truncation import ends_early, last_frame_is_broken
from remove_diffusers.video.video import Size, Video

# Playlists are left out: they would make FFmpeg open other files and addresses.
CONTAINERS = (
    "mov,matroska,avi,gif,apng,webp_anim,webp_pipe,mpegts,mpeg,flv,asf,ogg,ivf,mxf,dv,yuv4mpegpipe"
)
# Containers whose timestamps are in the order of display, and whose seeking is exact.
INDEXED = ("mov", "matroska")
# Seeks go back this many frames, as a frame shown just before a keyframe may need the group before.
REORDERING = 16
ANIMATIONS = ("gif", "apng", "webp_anim")  # Their clear pixels show as white, like an image's.
ROUNDING = 0.001  # seconds; Matroska's timestamps are no finer


def open_video_file(path: Path, exact: bool) -> Video:
    """Read a file's timeline and first frame; the rest is decoded as it is asked for."""
    with _opened(path) as (container, stream):
        check_size((stream.codec_context.width or 1, stream.codec_context.height or 1), str(path))
        check_length(str(path), seconds=(container.duration or 0) / av.time_base)
        stamps, end = _timestamps(path, container, stream)
        times = (np.append(stamps, end) - stamps[0]) * float(stream.time_base or 0)
        check_length(str(path), seconds=times[-1])
        fps, shown = _constant_rate(times, float(stream.guessed_rate or 0))
    with _opened(path) as (container, stream):
        first = next(container.decode(stream), None)
        if first is None:
            raise InputError(f"{path} is damaged: none of its frames can be decoded.")
        size = displayed_size(first, float(stream.sample_aspect_ratio or 1))
        start = float(stamps[0] * float(stream.time_base or 0))
        origin = Origin(path.absolute(), start, color_tags(first))
    return Video(str(path), size, fps, _Decoder(origin.path, stamps, size, exact), shown, origin)


@contextmanager
def open_container(path: Path) -> Iterator[InputContainer]:
    """The file, open for reading. FFmpeg's errors inside the block become `InputError`."""
    options = {"format_whitelist": CONTAINERS, "max_pixels": str(2 * MAX_VIDEO_PIXELS)}
    try:
        with av.open(f"file:{path}", options=options) as container:
            yield container
    except av.FFmpegError as error:
        raise InputError(
            f"{path} is damaged, cut short or not a video ({error.strerror}); export it again."
        ) from None


@contextmanager
def _opened(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    with open_container(path) as container:
        stream = container.streams.best("video")
        if path.suffix.lower() == ".avif":  # It holds a still picture before its animation.
            stream = max(container.streams.video, key=lambda track: track.frames, default=None)
        if not isinstance(stream, VideoStream) or _is_cover_art(stream):
            raise InputError(f"{path} has no video track.")
        if stream.codec_context is None:
            raise InputError(f"{path} uses an unknown codec; convert it to H.264.")
        yield container, stream


def _is_cover_art(stream: VideoStream) -> bool:
    return bool(stream.disposition & av.stream.Disposition.attached_pic)


def _timestamps(
    path: Path, container: InputContainer, stream: VideoStream
) -> tuple[np.ndarray, int]:
    """When each frame appears and when the last ends, in the stream's ticks, without decoding."""
    stamps: list[int] = []
    end, any_track_end = 0, 0.0
    # The last two groups of pictures: a frame may need the group before its own.
    groups: deque[list[av.Packet]] = deque([[]], maxlen=2)
    is_mpeg = container.format.name in ("mpegts", "mpeg")
    for packet in container.demux():
        start = packet.dts if packet.pts is None else packet.pts
        if start is None or not packet.size:
            continue
        if packet.is_corrupt:
            raise InputError(f"{path} is damaged or cut short; copy or download it again.")
        stop = start + (packet.duration or 0)
        any_track_end = max(any_track_end, stop * float(packet.time_base or 0))
        if packet.stream is stream and not packet.is_discard:
            stamps.append(start)
            end = max(end, stop)
            if is_mpeg:
                if packet.is_keyframe:
                    groups.append([])
                groups[-1].append(packet)
            check_length(str(path), frames=len(stamps))
    check_length(str(path), frames=len(stamps))
    promised = (container.duration or 0) / av.time_base
    if any_track_end < promised - 0.25 - 2 / (stream.guessed_rate or 1):
        raise InputError(
            f"{path} is cut short: it holds {any_track_end:.1f} of its {promised:.1f} seconds; "
            "copy or download it again."
        )
    if ends_early(path, container.format.name) or (
        is_mpeg and last_frame_is_broken(stream, [*chain(*groups)])
    ):
        raise InputError(f"{path} is cut short; copy or download it again.")
    return np.unique(stamps), end


def _constant_rate(times: np.ndarray, stated_fps: float) -> tuple[float, np.ndarray]:
    """A rate, and the stored frame for each tick of it. `times` ends with the last frame's end."""
    starts, count = times[:-1], len(times) - 1
    every_frame = np.arange(count)
    if count == 1:
        return stated_fps or 1.0, every_frame

    def drift(fps: float) -> float:
        return float(np.abs(starts - every_frame / fps).max())

    gaps, fps = np.diff(starts), float((count - 1) / starts[-1])
    if stated_fps and drift(stated_fps) < drift(fps) + ROUNDING:
        fps = stated_fps
    usual_gap = np.quantile(gaps, 0.5, method="lower")
    # Frames stay one to one where each is then less than half a frame from its true time.
    if drift(fps) < usual_gap / 2:
        return fps, every_frame
    fps = float(1 / gaps[np.abs(gaps - usual_gap) < 1.5 * ROUNDING].mean())
    middles = (np.arange(max(1, round(times[-1] * fps))) + 0.5) / fps
    return fps, np.searchsorted(starts, middles, side="right") - 1


@dataclass(frozen=True)
class _Decoder:
    """Decodes the stored frames with the given numbers, and converts no others."""

    path: Path
    stamps: np.ndarray
    size: Size
    exact: bool

    def __call__(self, numbers: np.ndarray) -> Iterator[np.ndarray]:
        wanted = iter(numbers.tolist())
        number = next(wanted)
        with _opened(self.path) as (container, stream):
            on_white = container.format.name in ANIMATIONS
            frames = self._numbered(container, stream, number)
            # Recordings of calls change size as they go.
            for (*_, interlaced), run in groupby(frames, lambda item: _layout(item[1])):
                display = None
                for position, frame in deinterlaced(run) if interlaced else run:
                    display = display or Display(frame, self.size, self.exact, on_white)
                    while number <= position:
                        yield display(frame)
                        if (number := next(wanted, -1)) < 0:
                            return
        raise InputError(
            f"{self.path} is damaged or cut short at frame {number}; copy or export it again."
        )

    def _numbered(
        self, container: InputContainer, stream: VideoStream, first: int
    ) -> Iterator[tuple[int, av.VideoFrame]]:
        """The stored frames and their numbers, from number `first` or earlier."""
        stream.codec_context.thread_type = "AUTO"
        indexed = container.format.name.startswith(INDEXED)
        if indexed and first > REORDERING:
            container.seek(int(self.stamps[first - REORDERING]), stream=stream)
        for position, frame in enumerate(container.decode(stream)):
            if indexed and frame.pts is not None:
                position = int(np.searchsorted(self.stamps, frame.pts))
            yield position, frame


def _layout(frame: av.VideoFrame) -> tuple[int, int, str, bool]:
    return frame.width, frame.height, frame.format.name, frame.interlaced_frame
