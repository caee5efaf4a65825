"""A picture in the one form that every cache and model gets."""

import hashlib
import io
import math
from dataclasses import dataclass
from functools import cached_property

from PIL import Image

JPEG_QUALITY = 92


@dataclass(frozen=True)
class Picture:
    """JPEG bytes. A frame takes this form once, so it is the same cached or not, local or remote."""

    jpeg: bytes

    @classmethod
    def of(cls, image: Image.Image) -> "Picture":
        buffer = io.BytesIO()
        image.save(buffer, "JPEG", quality=JPEG_QUALITY)
        return cls(buffer.getvalue())

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.jpeg).hexdigest()

    def release(self) -> None:
        """Let go of bytes that can be read again."""

    def image(self) -> Image.Image:
        return Image.open(io.BytesIO(self.jpeg))


def fit(width: int, height: int, max_pixels: int) -> tuple[int, int]:
    """The largest size of the same shape within the budget; never larger than the original."""
    scale = min(1.0, math.sqrt(max_pixels / (width * height)))
    return max(1, int(width * scale + 1e-9)), max(1, int(height * scale + 1e-9))
