"""Opening a video file with PyAV, and its packets and frames in order."""

import re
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
        with file_faults(path), av.open(name, container_options=options) as container:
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
