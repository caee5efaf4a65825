"""Drawing and cheap signals: pure functions of pictures."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image

from harness.primitives.records import Box
from harness.video.clip import Vectors
from harness.video.picture import Picture, fit

_THUMBNAIL = (24, 24)
_ROWS = 64  # compared at once, which keeps them in the processor's cache
_NOTICEABLE = 0.08  # a change in one colour channel, of its range, that is more than codec noise


def crop(picture: Picture, box: Box, max_pixels: int) -> Picture:
    """The part of the box that lies in the picture, at least one pixel."""
    image = picture.image()
    left, right = _span(box[0], box[2], image.width)
    top, bottom = _span(box[1], box[3], image.height)
    size = fit(right - left, bottom - top, max_pixels)
    return Picture.of(image.crop((left, top, right, bottom)).resize(size, Image.Resampling.LANCZOS))


def _span(start: float, stop: float, length: int) -> tuple[int, int]:
    low, high = sorted(round(min(max(edge, 0), 1) * length) for edge in (start, stop))
    low = min(low, length - 1)
    return low, max(high, low + 1)


def zoom_box(factor: float, center: tuple[float, float]) -> Box:
    """The box that magnifies by a factor of 1 or more, moved as needed to stay inside the picture."""
    half = 0.5 / factor
    x, y = (min(max(coordinate, half), 1 - half) for coordinate in center)
    return x - half, y - half, x + half, y + half


def montage(pictures: Sequence[Picture], columns: int | None, max_pixels: int) -> Picture:
    """A grid of pictures, row by row, within the pixel budget of one. The first gives the cells' shape."""
    columns = min(columns or math.ceil(math.sqrt(len(pictures))), len(pictures))
    rows = math.ceil(len(pictures) / columns)
    first_size = pictures[0].image().size
    width, height = fit(*first_size, max_pixels // (columns * rows))
    sheet = Image.new("RGB", (columns * width, rows * height))
    for position, picture in enumerate(pictures):
        row, column = divmod(position, columns)
        image = picture.image()
        size = (width, height) if image.size == first_size else _within(image, width, height)
        corner = (column * width + (width - size[0]) // 2, row * height + (height - size[1]) // 2)
        sheet.paste(image.resize(size, Image.Resampling.LANCZOS), corner)
    return Picture.of(sheet)


def _within(image: Image.Image, width: int, height: int) -> tuple[int, int]:
    scale = min(width / image.width, height / image.height)
    return max(1, round(image.width * scale)), max(1, round(image.height * scale))


def thumbnails(pictures: Sequence[Picture]) -> Vectors:
    """A row for each picture: the colours, from 0 to 1, of a very small copy."""
    small = [np.asarray(picture.image().resize(_THUMBNAIL, Image.Resampling.BOX)) for picture in pictures]
    return np.divide(np.reshape(small, (len(pictures), -1)), 255, dtype=np.float32)


def change(before: Vectors, after: Vectors) -> list[float]:
    """Row by row, the share of the thumbnail that differs noticeably. A single row is compared with all."""
    before, after = np.broadcast_arrays(np.atleast_2d(before), after)
    shares: list[float] = []
    for start in range(0, len(after), _ROWS):
        differs = np.abs(after[start : start + _ROWS] - before[start : start + _ROWS]) > _NOTICEABLE
        shares += (differs[:, 0::3] | differs[:, 1::3] | differs[:, 2::3]).mean(axis=1).tolist()
    return shares
