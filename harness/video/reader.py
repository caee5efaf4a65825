"""Reaching chosen frames of a file with the least decoding."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from typing import TypeAlias

import av
from cachetools import FIFOCache

from harness.errors import UndecodableError
from harness.video.container import (
    FIX,
    Packet,
    frames_of,
    is_clean_key,
    is_disposable,
    open_video,
    packets_of,
    pixel_shape_of,
)
from harness.video.index import MAX_DAMAGE_S, MAX_REORDER, VideoIndex

_Numbered: TypeAlias = Iterator[tuple[int, av.VideoFrame]]


class FrameReader(ExitStack):
    """Numbered frames of one file, from its start or from a keyframe."""

    def __init__(self, path: Path, index: VideoIndex) -> None:
        super().__init__()
        self._path, self._index = path, index
        self._wanted: set[int] = set()  # if there are any, the others are decoded only where these need them
        self._dropped: set[int] = set()
        self._lost: list[int | None] = []
        self._pixel_shapes: FIFOCache[int | None, float] = FIFOCache(4 * MAX_REORDER)  # by stamp

    def rewind(self) -> _Numbered:
        """The frames from the start, which only reopening reaches in every container."""
        self.close()
        self._container, self._stream = self.enter_context(open_video(self._path, self._index.stream))
        # The container overrules the codec. If they agree, the codec may still change it in mid-file.
        stated = pixel_shape_of(self._stream)
        self._stated_shape = None if stated == pixel_shape_of(self._stream.codec_context) else stated
        frames = self._numbered(packets_of(self._container, self._stream), 0)
        # Decoded at once, since the first packets may carry settings that a seek would skip.
        return chain(list(islice(frames, 1)), frames)

    def seek(self, key: int) -> _Numbered | None:
        """The frames from `key` on, or None unless decoding starts cleanly there."""
        index = self._index
        for back in (0, 16, 256):  # seeks in MPEG-TS land late
            try:
                self._container.seek(index.pts[max(key - back, 0)], stream=self._stream)
            except av.FFmpegError:
                continue
            packets = packets_of(self._container, self._stream)
            packet = next((p for p in packets if index.number_of(p.pts) >= key and not p.is_discard), None)
            if packet is not None and packet.pts == index.pts[key]:
                frames = self._numbered(chain([packet], packets), key)
                first = next(frames, None)
                return (
                    chain([first], frames) if first and first[0] == key and is_clean_key(first[1]) else None
                )
        return None

    def pick(self, targets: Sequence[int]) -> Iterator[av.VideoFrame]:
        """The frames with these numbers, which ascend."""
        n_done = 0
        for frame in self._skipping(targets):
            n_done += 1
            yield frame
        if n_done < len(targets):  # damage is patched from whatever was decoded before it, so skip nothing
            yield from self._reading_through(targets[n_done:])

    def pixel_shape(self, frame: av.VideoFrame) -> float:
        """Width over height, for the frame that was picked last.

        PyAV tells it only of the decoder, which may be some packets ahead of the frames that it gives.
        """
        of_decoder = pixel_shape_of(self._stream.codec_context)
        return self._stated_shape or self._pixel_shapes.get(frame.pts, of_decoder)

    def _skipping(self, targets: Sequence[int]) -> Iterator[av.VideoFrame]:
        """Seeks, and drops the packets that no target needs. Ends at the first sign of damage."""
        if not self._index.pts:
            return
        self._wanted = set(targets)
        source, expected = self.rewind(), 0
        for target in targets:
            if (key := self._index.stretch_of(target)) > expected:
                source, expected = self.seek(key) or iter(()), key
            for number, frame in source:
                # B-frames come out before the frame that they lean on is missed, and not marked as corrupt.
                is_lost = any(self._index.number_of(pts) >= expected for pts in self._lost)
                if frame.is_corrupt or is_lost or not self._dropped.issuperset(range(expected, number)):
                    return
                expected = number + 1
                if number == target:
                    yield frame
                    break
            else:
                return

    def _reading_through(self, targets: Sequence[int]) -> Iterator[av.VideoFrame]:
        self._wanted = set()
        source, number, frame, earlier = self.rewind(), -1, None, None
        times_s, first_lost = self._index.times_s, 0
        for target in targets:
            while number < target:
                earlier, first_lost = frame, number + 1
                number, frame = next(source, (len(times_s), None))
            chosen = frame if number == target else earlier
            if number > target and times_s[target] - times_s[first_lost] > MAX_DAMAGE_S:
                chosen = None
            if frame is None or chosen is None:
                raise UndecodableError(f"Frame {target} of the file cannot be decoded. {FIX}")
            yield chosen

    def _numbered(self, packets: Iterable[Packet], start: int) -> _Numbered:
        self._dropped, self._lost = set(), []
        self._pixel_shapes.clear()
        for count, frame in enumerate(frames_of(self._stream, self._needed(packets), self._lost)):
            number = self._index.number_of(frame.pts) if self._index.pts else count
            if number >= start:  # an open GOP's leading frames lack their references after a seek
                start = number + 1
                yield number, frame

    def _needed(self, packets: Iterable[Packet]) -> Iterator[Packet]:
        for count, packet in enumerate(packets):
            if not self._index.pts:  # its own stamps are missing or repeat
                packet.pts = count
            number = self._index.number_of(packet.pts) if self._wanted else -1
            if number >= 0 and number not in self._wanted and is_disposable(self._stream, packet):
                self._dropped.add(number)
            else:
                yield packet
                self._pixel_shapes[packet.pts] = pixel_shape_of(self._stream.codec_context)
