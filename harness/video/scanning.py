"""Indexing a video file, and the limits of its size."""

import struct
from array import array
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import chain, islice
from pathlib import Path
from typing import TypeAlias

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from harness.errors import VideoError
from harness.video.completeness import all_packets
from harness.video.container import (
    FIX,
    SEEKABLE,
    format_of,
    frames_of,
    is_clean_key,
    open_video,
    packets_of,
    pixel_shape_of,
    video_streams,
)
from harness.video.display import check_colours, shown_size
from harness.video.index import MAX_DAMAGE_S, MAX_REORDER, VideoIndex
from harness.video.reader import FrameReader

MAX_BYTES = 100 * 10**9
MAX_PIXELS = 8192 * 4320
MAX_FRAMES = 1_500_000  # three hours at 120 frames a second, with room to spare

_ONE_FRAME_PER_PACKET = {"h264", "hevc", "vp9", "av1", "mpeg2video", "mpeg4", "mjpeg", "prores", "ffv1"}
_USUAL_RATE = Fraction(25)
_NO_PTS = np.iinfo(np.int64).min
_STAMP = np.dtype([("pts", np.int64), ("duration", np.int64), ("is_key", bool)])

_Stamp: TypeAlias = tuple[int | None, int | None, bool]
_Stamps: TypeAlias = NDArray[np.void]


def scan(path: Path) -> VideoIndex:
    """Index the stream that a player would show, or raise VideoError."""
    preferred, n_streams = _scan(path, 0)
    # A single frame beside a film is its cover, even where nothing marks it as one.
    indexes = chain([preferred], (_scan(path, place)[0] for place in range(1, n_streams)))
    return next((index for index in indexes if len(index.times_s) > 1), preferred)


def _scan(path: Path, place: int) -> tuple[VideoIndex, int]:
    """The index of one video stream, and how many the file has.

    The packets give the index if the frames at both ends bear it out; otherwise all is decoded.
    """
    with open_video(path, place) as (container, stream):
        n_streams = len(video_streams(container))
        _check_size(path, container, stream)
        packets = _table(
            (p.pts, p.duration, p.is_keyframe)
            for p in all_packets(path, container, stream)
            if not p.is_discard
        )
    with open_video(path, place) as (container, stream):
        frames = _without_long_damage(container, stream)
        first = next(frames, None)
        if first is None:
            raise VideoError(f"No frame of the file can be decoded. {FIX}")
        check_colours(first)
        decoded = ((frame.pts, frame.duration, is_clean_key(frame)) for frame in chain([first], frames))
        head = list(islice(decoded, MAX_REORDER))
        if (predicted := _predict(stream, packets, _table(head))) is not None:
            index = _index(container, stream, first, predicted)
            if index.pts and _tail_matches(path, index):
                return index, n_streams
        return _index(container, stream, first, _table(chain(head, decoded))), n_streams


def _without_long_damage(container: InputContainer, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
    """All frames. Those that are lost would be missing from the index, so a long run of them is refused."""
    lost: list[int | None] = []
    most = max(MAX_DAMAGE_S * float(stream.guessed_rate or _USUAL_RATE), 1.0)
    for count, frame in enumerate(chain(frames_of(stream, packets_of(container, stream), lost), [None])):
        if count and len(lost) > most:  # a recording may well start between keyframes
            raise VideoError(f"The file is damaged: {len(lost):,} frames in a row cannot be decoded. {FIX}")
        lost.clear()
        if frame is not None:
            yield frame


def _check_size(path: Path, container: InputContainer, stream: av.VideoStream) -> None:
    """Refuse what can be told without reading on. A header's count of frames is not to be trusted."""
    if (n_bytes := path.stat().st_size) > MAX_BYTES:
        raise VideoError(
            f"The file has {n_bytes / 1e9:,.1f} GB, and the limit is {MAX_BYTES / 1e9:g} GB. "
            "Compress it, or cut it into parts."
        )
    width, height = stream.codec_context.width, stream.codec_context.height
    if width * height > MAX_PIXELS:
        raise VideoError(
            f"Its frames are {width} x {height}, and the limit is {MAX_PIXELS:,} pixels (8K). Scale it down."
        )
    if format_of(container) == "mov":  # whose table has an entry for each packet
        _check_count(len(stream.index_entries))


def _check_count(n_frames: int) -> None:
    if n_frames > MAX_FRAMES:
        raise VideoError(
            f"The file has more than {MAX_FRAMES:,} frames, which is the limit. "
            "Lower its frame rate, or cut it into parts."
        )


def _table(stamps: Iterable[_Stamp]) -> _Stamps:
    rows = ((_NO_PTS if pts is None else pts, duration or 0, is_key) for pts, duration, is_key in stamps)
    table = np.fromiter(islice(rows, MAX_FRAMES + 1), _STAMP)
    _check_count(len(table))
    return table


def _predict(stream: av.VideoStream, packets: _Stamps, head: _Stamps) -> _Stamps | None:
    """The frames that the packets should decode to, or None if there is reason to doubt it."""
    pts = packets["pts"]
    if stream.codec_context.codec.canonical_name not in _ONE_FRAME_PER_PACKET or not _is_ordered(pts):
        return None
    if stream.codec_context.has_b_frames and (np.diff(pts) > 0).all():  # stamped in decoding order
        return None
    predicted = packets[np.argsort(pts)]
    # A stream that starts between keyframes has packets that give no frame.
    predicted = predicted[np.searchsorted(predicted["pts"], head["pts"][0]) :]
    return predicted if np.array_equal(predicted["pts"][: len(head)], head["pts"]) else None


def _is_ordered(pts: NDArray[np.int64]) -> bool:
    """Whether the stamps are there, are distinct and rise, apart from the reordering of B-frames."""
    order = np.argsort(pts)
    is_near = abs(order - np.arange(len(pts))) <= MAX_REORDER
    return _NO_PTS not in pts and bool(np.diff(pts[order]).all() and is_near.all())


def _index(
    container: InputContainer, stream: av.VideoStream, first: av.VideoFrame, stamps: _Stamps
) -> VideoIndex:
    tick_s = stream.time_base or Fraction(1)
    period = float(1 / (stream.guessed_rate or _USUAL_RATE) / tick_s)
    pts = stamps["pts"]
    is_stamped = _is_ordered(pts)
    steps = np.zeros(len(pts) - 1) if _NO_PTS in pts else np.diff(np.sort(pts) if is_stamped else pts)
    # The clock of joined recordings steps back at each joint.
    ticks = np.r_[0, np.where(steps > 0, steps, period), stamps["duration"][-1] or period].cumsum()
    times_s = array("d", (ticks * tick_s.numerator / tick_s.denominator).tobytes())
    duration_s = times_s.pop()
    matrix = first.side_data.get("DISPLAYMATRIX")
    a, b, _, c, d = struct.unpack_from("5i", bytes(matrix)) if matrix else (1, 0, 0, 0, 1)
    rotation = first.rotation % 360 if a * d != b * c else 0
    if abs(rotation - 90 * (quarters := round(rotation / 90))) <= 1:  # PyAV cuts 89.99 down to 89
        rotation = quarters % 4 * 90
    width, height = shown_size(first, pixel_shape_of(stream))[:: -1 if quarters % 2 else 1]
    seekable = stamps if is_stamped and format_of(container) in SEEKABLE else stamps[:0]
    names = array("q", seekable["pts"].tobytes())
    keyframes = array("q", np.flatnonzero(seekable["is_key"]))
    place = video_streams(container).index(stream)
    return VideoIndex(width, height, times_s, duration_s, rotation, a * d < b * c, names, keyframes, place)


def _tail_matches(path: Path, index: VideoIndex) -> bool:
    key = max(index.keyframes, default=0)
    with FrameReader(path, index) as reader:
        from_start = reader.rewind()
        tail = reader.seek(key) if key else from_start
        return [number for number, _ in tail or ()] == list(range(key, len(index.pts)))
