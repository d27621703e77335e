"""Carrying a file's sound into an MP4 that is being written."""

from collections.abc import Generator, Iterator
from fractions import Fraction
from itertools import chain

import av
from av.audio.stream import AudioStream
from av.container import InputContainer, OutputContainer

from remove_diffusers.errors import InputError
from remove_diffusers.video.decoding import open_container
from remove_diffusers.video.origin import Origin

# Codecs that players accept in an MP4. Any other is encoded as AAC.
COPIED_CODECS = frozenset({"aac", "ac3", "alac", "eac3", "flac", "mp3", "opus"})
AAC_SAMPLE_RATE = 48_000
AAC_BITS_PER_CHANNEL = 128_000  # a second
AAC_LAYOUTS = {1: "mono", 6: "5.1"}  # by channel count; anything else is mixed to stereo
# A decoder needs the packets before the first that is heard. The MP4's edit list hides them.
PREROLL_SECONDS = 0.2


class SoundTrack:
    """The main audio track of `origin`, added to `output` from the video's first frame on.

    Make it before `output`'s first packet. A file without sound adds no track.
    """

    def __init__(self, origin: Origin, output: OutputContainer) -> None:
        self._output = output
        self._packets = _packets(origin, output)
        self._next = next(self._packets, None)

    def write_until(self, seconds: Fraction, last: bool = False) -> None:
        """Add the packets that end by `seconds`. The `last` call also cuts the next one there."""
        while (packet := self._next) is not None:
            room = round(seconds / _tick(packet)) - (packet.pts or 0)
            if (packet.duration or 1) > room:
                if not last or room <= 0:
                    return
                packet.duration = room
            self._output.mux(packet)
            self._next = next(self._packets, None)

    def close(self) -> None:
        self._packets.close()


def _tick(packet: av.Packet) -> Fraction:
    return Fraction(packet.time_base.numerator, packet.time_base.denominator)


def _packets(origin: Origin, output: OutputContainer) -> Generator[av.Packet]:
    """Packets of a new stream in `output`, timed from `origin.start`."""
    with open_container(origin.path) as source:
        stream = source.streams.best("audio")
        if not isinstance(stream, AudioStream):
            return
        if stream.codec_context is None:
            raise InputError(
                f"The sound of {origin.path} uses an unknown codec; convert it to AAC."
            )
        carry = _copied if stream.codec_context.codec.canonical_name in COPIED_CODECS else _encoded
        latest = None
        for packet in carry(source, stream, origin.start, output):
            # MP4 refuses times that step back, which joined recordings have.
            if packet.pts is not None and (latest is None or packet.pts > latest):
                latest = packet.pts
                yield packet


def _copied(
    source: InputContainer, stream: AudioStream, start: float, output: OutputContainer
) -> Iterator[av.Packet]:
    copy = None
    for packet in source.demux(stream):
        if packet.pts is None or not packet.size:
            continue
        packet.pts = packet.dts = packet.pts - round(start / _tick(packet))
        if packet.pts * _tick(packet) >= -PREROLL_SECONDS:
            packet.stream = copy = copy or output.add_stream_from_template(stream)
            yield packet


def _encoded(
    source: InputContainer, stream: AudioStream, start: float, output: OutputContainer
) -> Iterator[av.Packet]:
    layout = AAC_LAYOUTS.get(stream.codec_context.channels, "stereo")
    encoder = output.add_stream("aac", AAC_SAMPLE_RATE, layout=layout)
    encoder.codec_context.bit_rate = AAC_BITS_PER_CHANNEL * encoder.codec_context.channels
    # These options make the resampler cut or pad with silence until it starts at `start`.
    first = round(start * AAC_SAMPLE_RATE)
    options = {"async": "1", "first_pts": str(round(start * stream.codec_context.sample_rate))}
    resampler = av.AudioResampler("fltp", layout, AAC_SAMPLE_RATE, options=options)
    for frame in chain(source.decode(stream), [None]):
        for resampled in resampler.resample(frame):
            resampled.pts = (resampled.pts or 0) - first
            yield from encoder.encode(resampled)
    yield from encoder.encode()
