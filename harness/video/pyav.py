"""Index a video file and decode chosen frames with PyAV, exactly as a sequential decode gives them."""

import struct
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate, chain, islice, pairwise
from pathlib import Path
from typing import NamedTuple, TypeAlias

import av
from av.container import InputContainer
from av.stream import Disposition
from av.video.frame import PictureType
from av.video.reformatter import Interpolation, VideoReformatter
from PIL import Image

from harness.errors import VideoError

__all__ = ["VideoIndex", "decode", "scan"]

# Containers whose packets keep their timestamps after a seek. The others are read from the start.
_SEEKABLE = ("mov", "matroska", "mpegts", "avi", "flv", "nut")
# No playlists, since they open other files. Audio formats are here only to be refused as audio.
_FORMATS = ",".join([*_SEEKABLE, "mpeg,asf,ogg,mxf,rm,dv,gif,ivf,yuv4mpegpipe,h264,hevc,mp3,wav,flac,aac"])
_ONE_FRAME_PER_PACKET = {"h264", "hevc", "vp9", "av1", "mpeg2video", "mpeg4", "mjpeg", "prores", "ffv1"}
_MAX_REORDER = 16  # frames; the limit of H.264 and HEVC
_SCALING = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
_FIX = "Copy or download it again, or convert it to MP4."

_Packet: TypeAlias = "av.Packet[av.VideoStream]"
_Numbered: TypeAlias = Iterator[tuple[int, av.VideoFrame]]


@dataclass(frozen=True)
class VideoIndex:
    """What one scan learns about a file. It survives a round trip through JSON."""

    width: int  # as displayed, after rotation; pixel aspect ratio is not applied
    height: int
    times_s: list[float]  # ascending, from 0.0
    duration_s: float
    rotation: int  # degrees counter-clockwise that turn the stored picture upright
    mirrored: bool  # whether the stored picture is flipped top to bottom before it is turned
    pts: list[int]  # the stamp that identifies each frame; empty if frames can only be counted
    keyframes: list[int]  # the frames worth seeking to


class _Stamp(NamedTuple):
    pts: int | None
    duration: int
    is_key: bool


def scan(path: Path) -> VideoIndex:
    """Index the file, or raise VideoError.

    The packets give the index if the frames at both ends bear it out; otherwise all is decoded.
    """
    with _open(path) as (container, stream):
        packets = [
            _Stamp(p.pts, p.duration or 0, p.is_keyframe)
            for p in _packets(container, stream)
            if not p.is_discard
        ]
        if _promised_bytes(path, container, stream) > path.stat().st_size:
            raise VideoError("The file is cut off before its end. Copy or download it again.")
    with _open(path) as (container, stream):
        frames = _frames(stream, _packets(container, stream))
        first = next(frames, None)
        if first is None:
            raise VideoError(f"No frame of the file can be decoded. {_FIX}")
        decoded = map(_stamp, chain([first], frames))
        head = list(islice(decoded, _MAX_REORDER))
        if predicted := _predict(stream, packets, head):
            index = _index(container, stream, first, predicted)
            if index.pts and _tail_matches(path, index):
                return index
        return _index(container, stream, first, [*head, *decoded])


def decode(
    path: Path, index: VideoIndex, frames: Sequence[int], size: tuple[int, int]
) -> Iterator[Image.Image]:
    """Yield `frames` (ascending, distinct) as upright RGB images of `size` (width, height).

    The nearest earlier frame stands in for one that is too damaged to decode, never a later one.
    Pixels do not depend on the other frames asked for, except near damage that goes unreported.
    """
    if any(a >= b for a, b in pairwise([-1, *frames, len(index.times_s)])):
        raise ValueError(f"Frames must be ascending, distinct and from 0 to {len(index.times_s) - 1}.")
    width, height = size[::-1] if index.rotation % 180 else size
    scaler = VideoReformatter()
    with _Reader(path, index) as reader:
        for frame in reader.pick(frames):
            plane = scaler.reformat(frame, width, height, "rgb24", interpolation=_SCALING, threads=1).planes[
                0
            ]
            image = Image.frombytes("RGB", (width, height), bytes(plane), "raw", "RGB", plane.line_size)
            if index.mirrored:
                image = image.transpose(Image.Transpose.FLIP_TOP_BOTTOM)
            yield image.rotate(index.rotation, expand=True) if index.rotation else image


@contextmanager
def _open(path: Path) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    options = {"protocol_whitelist": "file", "format_whitelist": _FORMATS}
    try:
        if not path.is_file():
            raise VideoError("There is no such file. Check its name and folder.")
        if not path.stat().st_size:
            raise VideoError("The file is empty. Copy or download it again.")
        with av.open(
            f"file:{path.absolute()}", container_options=options, metadata_errors="ignore"
        ) as container:
            stream = next(
                (s for s in container.streams.video if Disposition.attached_pic not in s.disposition), None
            )
            if stream is None:
                raise VideoError("The file has no video stream. Give a video, not audio only.")
            if stream.codec_context is None:
                raise VideoError("FFmpeg has no decoder for the file's codec. Convert it to H.264.")
            # FFmpeg's own threads can deadlock with PyAV's log callback at close, and they conceal
            # damage differently from run to run. Callers get their speed from several calls at once.
            stream.codec_context.thread_count = 1
            yield container, stream
    except OSError as error:
        raise VideoError(
            f"The file cannot be read ({error.strerror}). Check its permissions, or copy it again."
        ) from error
    except av.FFmpegError as error:
        raise VideoError(f"The file is cut off, damaged or not a video ({error.strerror}). {_FIX}") from error


def _promised_bytes(path: Path, container: InputContainer, stream: av.VideoStream) -> int:
    """The least size that the headers claim, since FFmpeg takes an early end for a normal one."""
    with path.open("rb") as file:
        header = file.read(256)
    if _format(container) == "mov":
        return max((entry.pos + entry.size for entry in stream.index_entries), default=0)
    if _format(container) == "avi" and header[4:8] != b"\xff" * 4:
        return int.from_bytes(header[4:8], "little")
    if _format(container) == "matroska" and (segment := header.partition(b"\x18\x53\x80\x67")[2]):
        n_bytes = 9 - segment[0].bit_length()
        unknown = (1 << 7 * n_bytes) - 1  # what a live recording writes
        size = int.from_bytes(segment[:n_bytes]) & unknown
        return 0 if size == unknown else len(header) - len(segment) + n_bytes + size
    return 0


def _format(container: InputContainer) -> str:
    return container.format.name.partition(",")[0]


def _packets(container: InputContainer, stream: av.VideoStream) -> Iterator[_Packet]:
    is_avi = _format(container) == "avi"
    for packet in container.demux(stream):
        if is_avi:  # AVI stores no pts, and FFmpeg's guess depends on where reading began
            packet.pts = packet.dts
        if packet.size:
            yield packet


def _frames(stream: av.VideoStream, packets: Iterable[_Packet]) -> Iterator[av.VideoFrame]:
    for packet in chain(packets, [None]):
        try:
            yield from stream.codec_context.decode(packet)
        except av.FFmpegError as error:  # a damaged packet costs only its own frame
            if isinstance(error, MemoryError):
                raise


def _stamp(frame: av.VideoFrame) -> _Stamp:
    is_key = frame.key_frame and frame.pict_type == PictureType.I and not frame.is_corrupt
    return _Stamp(frame.pts, frame.duration, is_key)


def _predict(stream: av.VideoStream, packets: list[_Stamp], head: list[_Stamp]) -> list[_Stamp]:
    """The frames that the packets should decode to, or none if there is reason to doubt it."""
    pts = [packet.pts for packet in packets if packet.pts is not None]
    if stream.codec_context.codec.canonical_name not in _ONE_FRAME_PER_PACKET or len(set(pts)) < len(packets):
        return []
    if stream.codec_context.has_b_frames and pts == sorted(pts):  # stamped in decoding order
        return []
    if not _is_ordered(pts):
        return []
    # A stream that starts between keyframes has packets that give no frame.
    predicted = sorted(packet for packet in packets if (packet.pts or 0) >= (head[0].pts or 0))
    return predicted if [s.pts for s in predicted[: len(head)]] == [s.pts for s in head] else []


def _is_ordered(pts: list[int]) -> bool:
    """Whether the stamps are distinct and rise, apart from the reordering of B-frames."""
    ranks = {stamp: rank for rank, stamp in enumerate(sorted(pts))}
    return len(ranks) == len(pts) and all(
        abs(ranks[stamp] - i) <= _MAX_REORDER for i, stamp in enumerate(pts)
    )


def _index(
    container: InputContainer, stream: av.VideoStream, first: av.VideoFrame, stamps: list[_Stamp]
) -> VideoIndex:
    tick_s = stream.time_base or Fraction(1)
    period = 1 / (stream.guessed_rate or Fraction(25)) / tick_s
    pts = [stamp.pts for stamp in stamps if stamp.pts is not None]
    is_stamped = len(pts) == len(stamps) and _is_ordered(pts)
    steps: list[int | Fraction] = [period] * (len(stamps) - 1)
    if len(pts) == len(stamps):  # the clock of joined recordings steps back at each joint
        steps = [b - a if b > a else period for a, b in pairwise(sorted(pts) if is_stamped else pts)]
    *times_s, duration_s = (float(t * tick_s) for t in accumulate([0, *steps, stamps[-1].duration or period]))
    rotation = round(first.rotation / 90) % 4 * 90
    width, height = (first.height, first.width) if rotation % 180 else (first.width, first.height)
    matrix = first.side_data.get("DISPLAYMATRIX")
    a, b, _, c, d = struct.unpack_from("5i", bytes(matrix)) if matrix else (1, 0, 0, 0, 1)
    if not is_stamped or _format(container) not in _SEEKABLE:
        pts = []
    keyframes = [number for number, stamp in enumerate(stamps) if stamp.is_key and pts]
    return VideoIndex(width, height, times_s, duration_s, rotation, a * d < b * c, pts, keyframes)


def _tail_matches(path: Path, index: VideoIndex) -> bool:
    key = max(index.keyframes, default=0)
    with _Reader(path, index) as reader:
        from_start = reader.rewind()
        tail = reader.seek(key) if key else from_start
        return [number for number, _ in tail or ()] == list(range(key, len(index.pts)))


class _Reader(ExitStack):
    """Numbered frames of one file, from its start or from a keyframe."""

    def __init__(self, path: Path, index: VideoIndex) -> None:
        super().__init__()
        self.path, self.index = path, index
        self.numbers: dict[int | None, int] = {pts: number for number, pts in enumerate(index.pts)}

    def rewind(self) -> _Numbered:
        """The frames from the start, which only reopening reaches in every container."""
        self.close()
        self.container, self.stream = self.enter_context(_open(self.path))
        frames = self._numbered(_packets(self.container, self.stream), 0)
        # Decoded at once, since the first packets may carry settings that a seek would skip.
        return chain(list(islice(frames, 1)), frames)

    def seek(self, key: int) -> _Numbered | None:
        """The frames from `key` on, or None unless decoding starts cleanly there."""
        for back in (0, 16, 256):  # seeks in MPEG-TS land late
            try:
                self.container.seek(self.index.pts[max(key - back, 0)], stream=self.stream)
            except av.FFmpegError:
                continue
            packets = _packets(self.container, self.stream)
            packet = next(
                (p for p in packets if self.numbers.get(p.pts, -1) >= key and not p.is_discard), None
            )
            if packet is not None and packet.pts == self.index.pts[key]:
                frames = self._numbered(chain([packet], packets), key)
                first = next(frames, None)
                return (
                    chain([first], frames) if first and first[0] == key and _stamp(first[1]).is_key else None
                )
        return None

    def pick(self, targets: Sequence[int]) -> Iterator[av.VideoFrame]:
        source, keys, has_sought = self.rewind(), self.index.keyframes, False
        number, frame, earlier = -1, None, None
        for target in targets:
            n_keys = bisect_right(keys, target)
            if n_keys and (key := keys[n_keys - 1]) > number + 1:
                source, number, has_sought = self.seek(key) or iter(()), key - 1, True
            while number < target:
                earlier, expected = frame, number + 1
                number, frame = next(source, (len(self.index.times_s), None))
                if has_sought and (frame is None or frame.is_corrupt or number != expected):
                    # Damage is patched from whatever was decoded before it, so stop skipping.
                    source, keys, has_sought, number, frame = self.rewind(), [], False, -1, None
            chosen = frame if number == target else earlier
            if frame is None or chosen is None:
                raise VideoError(f"Frame {target} of the file cannot be decoded. {_FIX}")
            yield chosen

    def _numbered(self, packets: Iterable[_Packet], start: int) -> _Numbered:
        for count, frame in enumerate(_frames(self.stream, packets)):
            number = self.numbers.get(frame.pts, -1) if self.numbers else count
            if number >= start:  # an open GOP's leading frames lack their references after a seek
                start = number + 1
                yield number, frame
