"""The `render` family: drawing new pictures from frames."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from harness.primitives.declaration import INDICES, PrimitiveFamily, primitive
from harness.primitives.records import Box, View

if TYPE_CHECKING:
    from harness.runtime.session import Session

RENDER = PrimitiveFamily("render", "pictures drawn: crops, zooms, montages")

_FULL_SIZE = 3840 * 2160
_MONTAGE_TILES = 64


@primitive(RENDER)
def crop(session: "Session", frame: int, box: Box) -> View | None:
    """Cut a box out of the frame at its full resolution."""
    return _crop(session, frame, box)


@primitive(RENDER, factor={"ge": 1})
def zoom(
    session: "Session", frame: int, factor: float = 2.0, center: tuple[float, float] = (0.5, 0.5)
) -> View | None:
    """Magnify the frame around a point."""
    from harness.video import pixels

    return _crop(session, frame, pixels.zoom_box(factor, center))


@primitive(RENDER, frames=INDICES, columns={"gt": 0})
def montage(session: "Session", frames: Iterable[int], columns: int | None = None) -> View | None:
    """Tile up to 64 frames into one picture, row by row. It costs one frame to show."""
    from harness.video import pixels

    if not (frames and _spend_render(session)):
        return None
    frames = session.thin(frames, _MONTAGE_TILES)
    picture = pixels.montage(session.pictures(frames), columns, session.limits.max_pixels)
    return session.calls.keep(picture, *frames)


def _crop(session: "Session", frame: int, box: Box) -> View | None:
    from harness.video import pixels

    if not _spend_render(session):
        return None
    (whole,) = session.pictures([frame], _FULL_SIZE)
    return session.calls.keep(pixels.crop(whole, box, session.limits.max_pixels), frame)


def _spend_render(session: "Session") -> bool:
    if session.usage.render >= session.limits.renders:
        session.calls.held_back["harness.renders", "emptied"] += 1
        return False
    allowed = session.spend_tool_call()
    session.count(RENDER, allowed)
    return allowed
