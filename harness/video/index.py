"""What one scan learns about a video file."""

import json
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

MAX_REORDER = 16  # frames; the limit of H.264 and HEVC
MAX_DAMAGE_S = 1  # for which a picture may stand in for frames that cannot be decoded

_COLUMNS = {"times_s": "d", "pts": "q", "keyframes": "q"}


@dataclass(frozen=True)
class VideoIndex:
    """The long fields are arrays, so that a frame costs 16 bytes."""

    width: int  # of the first frame as it is shown: upright, in square pixels
    height: int
    times_s: Sequence[float]  # ascending, from 0.0
    duration_s: float
    rotation: int  # degrees counter-clockwise that turn the stored picture upright
    mirrored: bool  # whether the stored picture is flipped top to bottom before it is turned
    pts: Sequence[int]  # the stamp that identifies each frame; empty if frames can only be counted
    keyframes: Sequence[int]  # the frames worth seeking to
    stream: int = 0  # its place among the file's `video_streams`
    suits_decord: bool = False  # whether decord was found to show it rightly

    def stretch_of(self, frame: int) -> int:
        """The frame from which decoding must start to reach this one."""
        n_keys = bisect_right(self.keyframes, frame)
        return self.keyframes[n_keys - 1] if n_keys else 0

    def number_of(self, pts: int | None) -> int:
        """The frame with this stamp, or -1."""
        if pts is None:
            return -1
        near = bisect_left(self.pts, pts)
        if near < len(self.pts) and self.pts[near] == pts:
            return near
        # In AVI the stamps follow the order of decoding, so they are only nearly sorted.
        around = range(max(near - 2 * MAX_REORDER - 1, 0), min(near + 2 * MAX_REORDER + 1, len(self.pts)))
        return next((number for number in around if self.pts[number] == pts), -1)

    def to_bytes(self) -> bytes:
        """A line of JSON, in which each array stands as its length, and then the arrays."""
        columns = {name: array(code, getattr(self, name)) for name, code in _COLUMNS.items()}
        head = vars(self) | {name: len(column) for name, column in columns.items()}
        return b"".join([json.dumps(head).encode(), b"\n", *columns.values()])

    @classmethod
    def from_bytes(cls, data: bytes) -> "VideoIndex":
        head, _, rest = data.partition(b"\n")
        fields = json.loads(head)
        for name, code in _COLUMNS.items():
            fields[name], rest = array(code, rest[: 8 * fields[name]]), rest[8 * fields[name] :]
        return cls(**fields)
