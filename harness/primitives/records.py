"""The values that primitives take and give."""

from collections.abc import Iterable
from dataclasses import dataclass

Box = tuple[float, float, float, float]  # left, top, right, bottom, as shares of the width and height


@dataclass(frozen=True)
class View:
    """A picture that was drawn or read. It can stand wherever the model is shown frames."""

    number: int


@dataclass(frozen=True)
class Detection:
    """One of the things asked for, found in a frame."""

    frame: int
    label: str
    score: float
    box: Box


Frames = Iterable[int | View]
