"""Writing videos that browsers play, with their colours tagged."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path
from typing import Any, Self

import av
from av.video.reformatter import ColorRange, Colorspace, Interpolation, VideoReformatter
from av.video.stream import VideoStream

from remove_diffusers.errors import InputError
from remove_diffusers.files import atomic_path
from remove_diffusers.video.images import as_rgb
from remove_diffusers.video.limits import check_fps, check_length, check_size
from remove_diffusers.video.origin import ColorTags
from remove_diffusers.video.sound import SoundTrack
from remove_diffusers.video.video import Video

GENERATED_TAGS = {
    "comment": "AI-generated video, made with remove-diffusers.",
    "description": "http://cv.iptc.org/newscodes/digitalsourcetype/trainedAlgorithmicMedia",
}
BT709 = 1
# Encoder settings by quality. The H.264 that browsers play has even sizes only; VP9 has any.
H264_OPTIONS = {
    "usual": {"preset": "superfast", "crf": "16"},
    "faithful": {"preset": "veryfast", "crf": "10"},
    "precise": {"preset": "superfast", "qp": "1"},
}
VP9_OPTIONS = {
    "usual": {"crf": "18", "b": "0"},
    "faithful": {"crf": "6", "b": "0"},
    "precise": {"lossless": "1"},
}
VP9_SPEED = {"deadline": "realtime", "cpu-used": "8", "row-mt": "1"}


class VideoWriter:
    """Encodes frames to an MP4 as they come. The file appears when the block ends without error.

    `generated` marks a model's output in the metadata. `precise` keeps greys within 2 levels, for
    pictures that are data, such as depth. `sound` is a video whose file's sound is copied, from
    that video's first frame to the end of what is written.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        fps: float,
        generated: bool = False,
        precise: bool = False,
        sound: Video | None = None,
    ) -> None:
        check_fps(fps)
        self.path = Path(path)
        if self.path.suffix.lower() not in (".mp4", ".m4v", ".mov"):
            raise InputError(f"{path} would hold an MP4; end its name in .mp4.")
        self._rate = Fraction(fps).limit_denominator(1001)
        self._tags = GENERATED_TAGS if generated else {}
        self._quality = "precise" if precise else "usual"
        self._colors = ColorTags(full_range=precise)  # The usual range has only 220 greys.
        self._sound_origin = None if sound is None else sound.origin
        self._sound: SoundTrack | None = None
        self._reformatter = VideoReformatter()
        self._stream: VideoStream | None = None
        self._count = 0

    @classmethod
    def like(cls, source: Video, path: str | os.PathLike[str], generated: bool = False) -> Self:
        """A writer for an edit of `source`: its rate, sound and colour tags, near lossless."""
        writer = cls(path, source.fps, generated, sound=source)
        writer._quality = "faithful"
        if source.origin is not None:
            writer._colors = source.origin.colors
        return writer

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            partial = stack.enter_context(atomic_path(self.path))
            self._container = stack.enter_context(
                av.open(f"file:{partial}", "w", format="mp4", options={"movflags": "+faststart"})
            )
            self._container.metadata.update(self._tags)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.push(self._flush)
        self._stack.__exit__(*error)

    def write(self, frames: Iterable[Any]) -> None:
        """Add frames: a (T, H, W, 3) or (T, H, W) tensor, a `Video`, or any run of pictures."""
        for picture in frames:
            frame = av.VideoFrame.from_numpy_buffer(as_rgb(picture), format="rgb24")
            stream = self._stream = self._stream or self._add_stream(frame.width, frame.height)
            if (frame.width, frame.height) != (
                stream.codec_context.width,
                stream.codec_context.height,
            ):
                raise InputError(f"The frames for {self.path} must all have one size.")
            frame = self._reformatter.reformat(
                frame,
                format="yuv420p",
                dst_colorspace=Colorspace.ITU709
                if self._colors.matrix == BT709
                else Colorspace.ITU601,
                dst_color_range=stream.codec_context.color_range,
                interpolation=Interpolation.AREA,
            )
            frame.pts = self._count
            self._count += 1
            self._container.mux(stream.encode(frame))
            if self._sound:
                self._sound.write_until(self._count / self._rate)

    def _add_stream(self, width: int, height: int) -> VideoStream:
        check_size((width, height), str(self.path))
        if width % 2 or height % 2:
            codec, options = "libvpx-vp9", VP9_SPEED | VP9_OPTIONS[self._quality]
        else:
            codec, options = "libx264", H264_OPTIONS[self._quality]
        stream = self._container.add_stream(codec, self._rate, options)
        assert isinstance(stream, VideoStream)
        context = stream.codec_context
        context.width, context.height, context.pix_fmt = width, height, "yuv420p"
        # Frame threads are quicker, but hold frames, and data is written several files at once.
        context.thread_type = "SLICE" if self._quality == "precise" else "AUTO"
        context.colorspace, context.color_primaries = self._colors.matrix, self._colors.primaries
        context.color_trc = self._colors.transfer
        context.color_range = ColorRange.JPEG if self._colors.full_range else ColorRange.MPEG
        if self._sound_origin:
            self._sound = SoundTrack(self._sound_origin, self._container)
            self._stack.callback(self._sound.close)
        return stream

    def _flush(self, error_type: type[BaseException] | None, *_: Any) -> None:
        if error_type is None:
            check_length(str(self.path), frames=min(self._count, 1))
            self._container.mux(self._stream.encode() if self._stream else [])
            if self._sound:
                self._sound.write_until(self._count / self._rate, last=True)


def write_video(
    path: str | os.PathLike[str],
    frames: Iterable[Any],
    fps: float,
    generated: bool = False,
    precise: bool = False,
    sound: Video | None = None,
) -> Path:
    """Write frames to an MP4 in one call; see `VideoWriter`."""
    with VideoWriter(path, fps, generated, precise, sound) as writer:
        writer.write(frames)
    return writer.path
