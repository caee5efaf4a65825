"""From a decoded frame to the picture that a player would show for it."""

import av
import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter
from PIL import Image

from harness.errors import UndecodableError
from harness.video import colour
from harness.video.index import VideoIndex
from harness.video.picture import fit

SCALING = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
# The matrices from YUV to RGB, as ITU-T H.273 numbers them.
_BT709, _BT2020 = 1, 9
_UNTAGGED = (2, 3)
_CONVERTIBLE = (*range(8), _BT2020)
_NEARLY_SQUARE = 0.01  # what scaling to an even size leaves behind, and nobody sees
_MAX_STRETCH = 5  # more is a wrong tag


class Display:
    """Shows the frames of one video, each in its own size, shape and colours."""

    def __init__(self, index: VideoIndex, max_pixels: int) -> None:
        self._index, self._max_pixels = index, max_pixels
        self._scaler = VideoReformatter()

    def show(self, frame: av.VideoFrame, pixel_shape: float) -> Image.Image:
        """An upright RGB image within the budget. `pixel_shape` is a stored pixel's width over its height."""
        check_colours(frame)
        size = fit(*shown_size(frame, pixel_shape), self._max_pixels)
        frame.colorspace = _matrix(frame)
        if frame.interlaced_frame:  # its two fields are different moments, which together look like a comb
            frame = colour.filtered(frame, "field", "top")
        return self._upright(self._rgb(frame, size))

    def _rgb(self, frame: av.VideoFrame, size: tuple[int, int]) -> Image.Image:
        def scaled(pixel_format: str) -> av.VideoFrame:
            return self._scaler.reformat(frame, *size, pixel_format, interpolation=SCALING, threads=1)

        if colour.needs_mapping(frame):
            image = colour.mapped(np.asarray(scaled("rgb48le").to_ndarray(), np.uint16), frame)
        else:
            image = _image("RGB", scaled("rgb24"))
        if _has_alpha(frame):  # what is transparent can hold any colour
            alpha = _image("RGBA", scaled("rgba")).getchannel("A")
            return Image.composite(image, Image.new("RGB", size), alpha)
        return image

    def _upright(self, image: Image.Image) -> Image.Image:
        if self._index.mirrored:
            image = image.transpose(Image.Transpose.FLIP_TOP_BOTTOM)
        if quarters := round(self._index.rotation / 90):
            image = image.rotate(90 * quarters, expand=True)
        tilt = self._index.rotation - 90 * quarters
        return image.rotate(tilt, Image.Resampling.BICUBIC) if tilt else image


def shown_size(frame: av.VideoFrame, pixel_shape: float) -> tuple[int, int]:
    """In square pixels, before any rotation. One side is stretched, so that no detail is lost."""
    if abs(pixel_shape - 1) < _NEARLY_SQUARE or not 1 / _MAX_STRETCH <= pixel_shape <= _MAX_STRETCH:
        return frame.width, frame.height
    return round(frame.width * max(pixel_shape, 1)), round(frame.height / min(pixel_shape, 1))


def is_plain(frame: av.VideoFrame, pixel_shape: float) -> bool:
    """Whether a bare conversion to RGB shows the frame rightly."""
    return (
        shown_size(frame, pixel_shape) == (frame.width, frame.height)
        and _matrix(frame) == frame.colorspace
        and not (frame.interlaced_frame or colour.needs_mapping(frame) or _has_alpha(frame))
    )


def check_colours(frame: av.VideoFrame) -> None:
    if frame.colorspace not in _CONVERTIBLE:
        raise UndecodableError(
            "Its colours are coded in a way that cannot be converted, such as YCgCo or ICtCp. "
            "Export it in BT.709 or HDR10."
        )


def _matrix(frame: av.VideoFrame) -> int:
    """Where the file names none, players go by the size, and FFmpeg always takes that of SD."""
    if frame.colorspace not in _UNTAGGED or frame.format.is_rgb or len(frame.format.components) < 3:
        return frame.colorspace
    if colour.is_hdr(frame):
        return _BT2020
    return _BT709 if frame.width >= 1280 or frame.height > 576 else _UNTAGGED[0]


def _has_alpha(frame: av.VideoFrame) -> bool:
    return frame.format.has_palette or any(part.is_alpha for part in frame.format.components)


def _image(mode: str, frame: av.VideoFrame) -> Image.Image:
    plane = frame.planes[0]
    return Image.frombytes(mode, (frame.width, frame.height), bytes(plane), "raw", mode, plane.line_size)
