"""Signs that a file was cut short, in containers that FFmpeg reads up to the cut without error."""

import mmap
from contextlib import suppress
from pathlib import Path

import av
from av.video.stream import VideoStream

TS_PACKET_SIZES = (188, 192, 204)  # bytes: plain, with a timecode, with error correction
MATROSKA_SEGMENT = b"\x18\x53\x80\x67"
ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
MXF_FOOTER = bytes.fromhex("060e2b34020501010d0102010104")
END_MARKS = {"gif": b"\x00;", "apng": b"IEND"}
TAIL_BYTES = 64  # Some programs add a few bytes after the end mark.


def ends_early(path: Path, container_format: str) -> bool:
    """Whether the file stops inside one of its container's own units."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if container_format == "mpegts":
            return not any(_ends_in_packets(data, size) for size in TS_PACKET_SIZES)
        if container_format.startswith("matroska"):
            return _ends_inside_an_element(data)
        if container_format == "asf" and (at := data.find(ASF_FILE_PROPERTIES, 0, 2**16)) >= 0:
            return int.from_bytes(data[at + 40 : at + 48], "little") > len(data)
        if container_format == "mxf":
            return data.rfind(MXF_FOOTER) < 0
        return END_MARKS.get(container_format, b"") not in data[-TAIL_BYTES:]


def _ends_in_packets(data: mmap.mmap, size: int) -> bool:
    """Whether the last three MPEG-TS packets of this size have their sync bytes in place."""
    last = len(data) - (188 if size == 192 else size)  # A timecode comes before its packet.
    return last >= 2 * size and all(data[last - n * size] == 0x47 for n in range(3))


def _ends_inside_an_element(data: mmap.mmap) -> bool:
    """Walk Matroska's elements, entering those of unknown size, which live recordings have."""
    at = 0
    while at < len(data):
        size_at = at + 9 - data[at].bit_length()  # Leading zero bits give a field's width.
        if size_at - at > 4:  # No element starts so: this is padding or damage, and not a cut.
            return False
        if size_at >= len(data):
            return True
        width = 9 - data[size_at].bit_length()
        unknown = 2 ** (7 * width) - 1
        size = int.from_bytes(data[size_at : size_at + width]) & unknown
        if size != unknown and data[at:size_at] == MATROSKA_SEGMENT:
            return size_at + width + size > len(data)
        at = size_at + width + (0 if size == unknown else size)
    return at > len(data)


def last_frame_is_broken(stream: VideoStream, packets: list[av.Packet]) -> bool:
    """Decode the stream's last `packets`, which start at a keyframe, and judge the final one.

    MPEG streams state neither their length nor their frames', so only the decoder can tell.
    """
    decoder, last = stream.codec_context, packets[-1]
    decoder.options, decoder.thread_count = {"err_detect": "explode"}, 1
    for packet in packets[:-1]:
        with suppress(av.FFmpegError):  # The first may refer to frames that were not kept.
            decoder.decode(packet)
    try:
        frames = [*decoder.decode(last), *decoder.decode(None)]
    except av.FFmpegError:
        return True
    return any(frame.is_corrupt and frame.pts == last.pts for frame in frames)
