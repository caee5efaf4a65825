"""Opening a video file with PyAV, and its packets and frames in order."""

import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import TypeAlias

import av
from av.container import InputContainer
from av.stream import Disposition
from av.video.frame import PictureType

from harness.errors import VideoError

# Containers whose packets keep their timestamps after a seek. The others are read from the start.
SEEKABLE = ("mov", "matroska", "mpegts", "avi", "flv", "nut")
# No playlists, since they open other files. Audio formats are here only to be refused as audio.
_FORMATS = ",".join([*SEEKABLE, "mpeg,asf,ogg,mxf,rm,dv,gif,ivf,yuv4mpegpipe,h264,hevc,mp3,wav,flac,aac"])
FIX = "Copy or download it again, or convert it to MP4."
_HEADER_BYTES = 4096
_ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_TS_PACKET = 188  # bytes; in .m2ts each follows four more
_TS_SYNC = b"\x47"
_NAL_HEADER = re.compile(b"\0\0\1(.)", re.DOTALL)

Packet: TypeAlias = "av.Packet[av.VideoStream]"


@contextmanager
def file_faults(path: Path) -> Iterator[None]:
    """Raises VideoError for a file that is missing, empty or cannot be read."""
    try:
        if not path.is_file():
            raise VideoError("There is no such file. Check its name and folder.")
        if not path.stat().st_size:
            raise VideoError("The file is empty. Copy or download it again.")
        yield
    except OSError as error:
        raise VideoError(
            f"The file cannot be read ({error.strerror}). Check its permissions, or copy it again."
        ) from error


@contextmanager
def open_video(path: Path, place: int = 0) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    """The file, and the stream at this place among its `video_streams`."""
    options = {"protocol_whitelist": "file", "format_whitelist": _FORMATS}
    name = f"file:{path.absolute()}"
    try:
        with (
            file_faults(path),
            av.open(name, container_options=options, metadata_errors="ignore") as container,
        ):
            if place >= len(streams := video_streams(container)):
                raise VideoError("The file has no video stream. Give a video, not audio only.")
            stream = streams[place]
            if stream.codec_context is None:
                raise VideoError("FFmpeg has no decoder for the file's codec. Convert it to H.264.")
            # FFmpeg's own threads can deadlock with PyAV's log callback at close, and they conceal
            # damage differently from run to run. Callers get their speed from several calls at once.
            stream.codec_context.thread_count = 1
            yield container, stream
    except av.FFmpegError as error:
        raise VideoError(f"The file is cut off, damaged or not a video ({error.strerror}). {FIX}") from error


def video_streams(container: InputContainer) -> list[av.VideoStream]:
    """In the order in which a player prefers them: those marked as default first, and no cover."""
    pictures = Disposition.attached_pic | Disposition.timed_thumbnails
    streams = [stream for stream in container.streams.video if not stream.disposition & pictures]
    return sorted(streams, key=lambda stream: Disposition.default not in stream.disposition)


def promised_bytes(path: Path, container: InputContainer, stream: av.VideoStream) -> float:
    """The least size that the headers claim, since FFmpeg takes an early end for a normal one."""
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


def format_of(container: InputContainer) -> str:
    return container.format.name.partition(",")[0]


def pixel_shape_of(source: av.VideoStream | av.VideoCodecContext) -> float:
    return float(source.sample_aspect_ratio or 1)


def packets_of(container: InputContainer, stream: av.VideoStream) -> Iterator[Packet]:
    is_avi = format_of(container) == "avi"
    for packet in container.demux(stream):
        if is_avi:  # AVI stores no pts, and FFmpeg's guess depends on where reading began
            packet.pts = packet.dts
        if packet.size:
            yield packet


def frames_of(
    stream: av.VideoStream, packets: Iterable[Packet], lost: list[int | None] | None = None
) -> Iterator[av.VideoFrame]:
    """The stamps of the packets that cannot be decoded are added to `lost`."""
    for packet in chain(packets, [None]):
        try:
            yield from stream.codec_context.decode(packet)
        except av.FFmpegError as error:  # a damaged packet costs only its own frame
            if isinstance(error, MemoryError):
                raise
            if lost is not None and packet is not None:
                lost.append(packet.pts)


def is_clean_key(frame: av.VideoFrame) -> bool:
    """Whether the frame is whole and leans on no other."""
    return frame.key_frame and frame.pict_type == PictureType.I and not frame.is_corrupt


def is_disposable(stream: av.VideoStream, packet: Packet) -> bool:
    """Whether the packet says that no other frame leans on it. Only H.264 is asked.

    FFmpeg can skip such frames itself, but then a skipped frame cannot be told from a lost one.
    """
    if stream.codec_context.codec.canonical_name != "h264":
        return False
    data, settings = bytes(packet), stream.codec_context.extradata or b""
    if settings.startswith(b"\1"):  # as in MP4: each unit follows its length
        headers, at, width = [], 0, (settings[4] & 3) + 1
        while at + width < len(data):
            headers.append(data[at + width])
            at += width + int.from_bytes(data[at : at + width])
    else:
        headers = [header[0] for header in _NAL_HEADER.findall(data)]
    # The low five bits give a unit's type, 1 for a slice; the next two are 0 if nothing refers to it.
    return 1 in headers and max(headers) < 32
