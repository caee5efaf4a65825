"""Index a video file and decode chosen frames with PyAV, exactly as a sequential decode gives them."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from av.video.reformatter import Interpolation, VideoReformatter
from PIL import Image

from harness.video.index import VideoIndex
from harness.video.reader import Reader
from harness.video.scanning import scan

__all__ = ["VideoIndex", "decode", "scan"]

_SCALING = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT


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
    with Reader(path, index) as reader:
        for frame in reader.pick(frames):
            scaled = scaler.reformat(frame, width, height, "rgb24", interpolation=_SCALING, threads=1)
            plane = scaled.planes[0]
            image = Image.frombytes("RGB", (width, height), bytes(plane), "raw", "RGB", plane.line_size)
            if index.mirrored:
                image = image.transpose(Image.Transpose.FLIP_TOP_BOTTOM)
            yield image.rotate(index.rotation, expand=True) if index.rotation else image
