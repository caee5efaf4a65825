"""Index a video file and decode chosen frames with PyAV, exactly as a sequential decode gives them."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from PIL import Image

from harness.video.display import Display
from harness.video.index import VideoIndex
from harness.video.reader import FrameReader
from harness.video.scanning import scan

__all__ = ["VideoIndex", "decode", "scan"]


def decode(path: Path, index: VideoIndex, frames: Sequence[int], max_pixels: int) -> Iterator[Image.Image]:
    """Yield `frames` (ascending, distinct) as a player shows them, as RGB images within the budget.

    The nearest earlier frame stands in for one that is too damaged to decode, never a later one.
    Pixels do not depend on the other frames asked for, except near damage that goes unreported.
    """
    if any(a >= b for a, b in pairwise([-1, *frames, len(index.times_s)])):
        raise ValueError(f"Frames must be ascending, distinct and from 0 to {len(index.times_s) - 1}.")
    display = Display(index, max_pixels)
    with FrameReader(path, index) as reader:
        for frame in reader.pick(frames):
            yield display.show(frame, reader.pixel_shape(frame))
