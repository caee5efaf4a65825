"""Telling whether a file is all there. FFmpeg takes an early end for a normal one, and skips holes."""

import struct
from collections.abc import Iterator
from pathlib import Path

import av
from av.container import InputContainer

from harness.errors import VideoError
from harness.video.container import Packet, format_of, packets_of

_HEADER_BYTES = 4096
_ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_TS_PACKET = 188  # bytes; in .m2ts each follows four more
_TS_SYNC = b"\x47"
_HOLE_BYTES = 16_384  # of zeros, at least
_HOLE_SHARE = 0.01  # of the file, at least; less may be padding


def all_packets(path: Path, container: InputContainer, stream: av.VideoStream) -> Iterator[Packet]:
    """The stream's packets, and then VideoError if part of the file is missing."""
    widest, end, count = range(0), None, 0  # the longest run of bytes between two packets
    for packet in packets_of(container, stream):
        if packet.pos is not None:
            if end is not None and packet.pos - end > len(widest):
                widest = range(end, packet.pos)
            end = packet.pos + packet.size
        count += 1
        yield packet
    promised = _promised_bytes(path, container, stream)
    if promised > path.stat().st_size:
        raise VideoError("The file is cut off before its end. Copy or download it again.")
    if end is not None and promised - end > len(widest):
        widest = range(end, int(promised))
    # Silence is zeros too, where sound is not compressed.
    has_raw_sound = any(s.codec_context and "pcm_" in s.codec_context.name for s in container.streams.audio)
    if count != stream.frames and not has_raw_sound and _is_hole(path, widest):
        raise VideoError(
            "Part of the file is blank, as in an unfinished download. Copy or download it again."
        )


def _is_hole(path: Path, gap: range) -> bool:
    if len(gap) < max(_HOLE_BYTES, _HOLE_SHARE * path.stat().st_size):
        return False
    with path.open("rb") as file:
        file.seek(gap.start + (len(gap) - _HOLE_BYTES) // 2)
        return file.read(_HOLE_BYTES) == bytes(_HOLE_BYTES)


def _promised_bytes(path: Path, container: InputContainer, stream: av.VideoStream) -> float:
    """The least size that the headers claim."""
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
    if format_of(container) == "mov":
        return max((entry.pos + entry.size for entry in stream.index_entries), default=0)
    if format_of(container) == "avi" and header[4:8] != b"\xff" * 4:
        return int.from_bytes(header[4:8], "little")
    if format_of(container) == "matroska" and (segment := header.partition(b"\x18\x53\x80\x67")[2]):
        n_bytes = 9 - segment[0].bit_length()
        unknown = (1 << 7 * n_bytes) - 1  # what a live recording writes
        size = int.from_bytes(segment[:n_bytes]) & unknown
        return 0 if size == unknown else len(header) - len(segment) + n_bytes + size
    if format_of(container) == "flv" and len(rest := header.partition(b"\0\x08filesize\0")[2]) >= 8:
        return float(struct.unpack_from(">d", rest)[0])
    if format_of(container) == "asf" and len(rest := header.partition(_ASF_PROPERTIES)[2]) > 72:
        is_broadcast = rest[72] & 1
        return 0 if is_broadcast else int.from_bytes(rest[24:32], "little")
    if format_of(container) == "mpegts":
        return _end_of_last_packet(path, header)
    return 0


def _end_of_last_packet(path: Path, header: bytes) -> int:
    """MPEG-TS states no length, but its packets have one size, and a cut seldom falls between two."""
    for lead in (0, 4):
        step = lead + _TS_PACKET
        if header[lead::step].startswith(_TS_SYNC * 3):
            start = (path.stat().st_size - 1) // step * step
            with path.open("rb") as file:
                file.seek(start + lead)
                return start + step if file.read(1) in (_TS_SYNC, b"") else 0  # or else it is padding
    return 0
