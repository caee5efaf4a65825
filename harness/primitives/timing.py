"""Frames and their times. These cost nothing, and belong to no family."""

from typing import TYPE_CHECKING

from harness.primitives.declaration import primitive

if TYPE_CHECKING:
    from harness.runtime.session import Session


@primitive()
def time_of(session: "Session", frame: int) -> float:
    """The second at which a frame appears."""
    return session.clip.time_of(frame)


@primitive()
def index_at(session: "Session", second: float) -> int:
    """The frame on screen at a second."""
    return session.clip.index_at(second)


@primitive(count={"le": 16_384})
def uniform_indices(session: "Session", count: int) -> list[int]:
    """Frames evenly spaced in time, from the first to the last; fewer in a very short clip."""
    return session.clip.uniform(count)


@primitive()
def pool_indices(session: "Session") -> list[int]:
    """The frames that `retrieve` ranks and `tools.shots` splits."""
    return session.pool
