"""The `analyze` family: cheap signals from the frames' thumbnails."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from harness.primitives.declaration import INDICES, PrimitiveFamily, primitive

if TYPE_CHECKING:
    from harness.models import Vectors
    from harness.runtime.session import Session

ANALYZE = PrimitiveFamily("analyze", "signals computed: shots, motion, similarity")

_READ_AT_ONCE = 256  # frames, where only their thumbnails are kept


class _Thumbnails(dict[int, "Vectors"]):
    """By frame, those that the question has had so far."""


@primitive(ANALYZE)
def shots(session: "Session", threshold: float = 0.3) -> list[list[int]]:
    """Split the pool into shots, cutting wherever more than `threshold` of the picture changes."""
    found: list[list[int]] = []
    for frame, change in zip(session.pool, _motion(session, session.pool), strict=False):
        if not found or change > threshold:
            found.append([])
        found[-1].append(frame)
    return found


@primitive(ANALYZE, frames=INDICES)
def motion(session: "Session", frames: Iterable[int]) -> list[float]:
    """For each frame, the share of the picture that differs from the one before it in the list."""
    return _motion(session, list(frames))


@primitive(ANALYZE, others=INDICES)
def similarity(session: "Session", frame: int, others: Iterable[int]) -> list[float]:
    """For each of the others, the share of the picture that it has in common with the frame."""
    from harness.video import pixels

    small = _thumbnails(session, [*others, frame])
    return [] if small is None else [1 - change for change in pixels.change(small[-1], small[:-1])]


def _motion(session: "Session", frames: list[int]) -> list[float]:
    from harness.video import pixels

    small = _thumbnails(session, frames)
    return [] if small is None else [0.0, *pixels.change(small[:-1], small[1:])]


def _thumbnails(session: "Session", frames: list[int]) -> "Vectors | None":
    import numpy as np

    from harness.video import pixels

    if not (frames and session.spend_tool_call()):
        return None
    session.count(ANALYZE)
    if frames == session.pool:
        return session.describe(frames, "thumbnails", pixels.thumbnails)
    # Any other list is new each time, so its frames are cached one by one.
    known = session.state(_Thumbnails)
    new = sorted(set(frames) - set(known))
    for start in range(0, len(new), _READ_AT_ONCE):
        part = new[start : start + _READ_AT_ONCE]
        blobs = session.services.signals.map(
            session.pictures(part),
            lambda picture: f"thumbnail/{picture.digest}",
            lambda pictures: (pixels.thumbnails([picture]).tobytes() for picture in pictures),
        )
        session.hold(sum(map(len, blobs)))
        known.update(zip(part, (np.frombuffer(blob, np.float32) for blob in blobs), strict=True))
    return np.stack([known[frame] for frame in frames])
