"""Bringing HDR and wide-gamut frames to the colours of an ordinary screen.

The curve is FFmpeg's `tonemap` filter, which takes linear light. PyAV's FFmpeg has no `zscale` to give it
that, so the formulas of ITU-R BT.2100 do. Its scaler has a mapping too, but takes seconds to set up and
shows white as grey.
"""

from fractions import Fraction
from functools import cache

import av
import av.filter
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorTrc
from numpy.typing import NDArray
from PIL import Image

_Light = NDArray[np.float32]  # linear red, green and blue, in which white is 1

_WHITE_NITS = 203  # where ITU-R BT.2408 puts white in HDR
_PEAK_NITS = 1000
_GAMMA = 2.4  # of the screen that ordinary video is made for
# Light up to 0.6 of white stays as it is, and the rest up to the peak is compressed.
_CURVE = f"mobius:param=0.6:desat=0:peak={_PEAK_NITS / _WHITE_NITS}"
_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)
_TO_BT709: dict[int, list[list[float]]] = {
    ColorPrimaries.BT2020: [
        [1.6605, -0.5876, -0.0729],
        [-0.1246, 1.1329, -0.0083],
        [-0.0182, -0.1006, 1.1188],
    ],
    ColorPrimaries.SMPTE432: [[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0982]],  # P3
}


def is_hdr(frame: av.VideoFrame) -> bool:
    return frame.color_trc in (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)


def needs_mapping(frame: av.VideoFrame) -> bool:
    return is_hdr(frame) or frame.color_primaries in _TO_BT709


def mapped(signal: NDArray[np.uint16], frame: av.VideoFrame) -> Image.Image:
    """The picture for 16-bit RGB that was scaled from this frame."""
    light = _light_of_codes(frame.color_trc)[signal]
    if frame.color_trc == ColorTrc.ARIB_STD_B67:  # HLG holds the scene's light, and leaves this to the screen
        light *= np.einsum("yxc,c->yx", light, _LUMINANCE)[..., None] ** 0.2 * (_PEAK_NITS / _WHITE_NITS)
    is_untagged = frame.color_primaries == ColorPrimaries.UNSPECIFIED
    if matrix := _TO_BT709.get(ColorPrimaries.BT2020 if is_untagged else frame.color_primaries):
        light = (light @ np.array(matrix, np.float32).T).clip(0)
    if is_hdr(frame):
        light = _tone_mapped(light)
    return Image.fromarray((light.clip(0, 1) ** (1 / _GAMMA) * 255 + 0.5).astype(np.uint8))


def filtered(frame: av.VideoFrame, name: str, arguments: str) -> av.VideoFrame:
    """The frame after one of FFmpeg's filters."""
    graph = av.filter.Graph()
    graph.threads = 1
    source = graph.add_buffer(
        width=frame.width, height=frame.height, format=frame.format, time_base=Fraction(1)
    )
    graph.link_nodes(source, graph.add(name, arguments), graph.add("buffersink")).configure()
    graph.vpush(frame)
    return graph.vpull()


def _tone_mapped(light: _Light) -> _Light:
    frame = av.VideoFrame.from_ndarray(light, format="gbrpf32le")
    frame.color_trc = ColorTrc.LINEAR
    return np.asarray(filtered(frame, "tonemap", _CURVE).to_ndarray(), np.float32)


@cache
def _light_of_codes(transfer: int) -> _Light:
    signal = np.linspace(0, 1, 2**16)
    if transfer == ColorTrc.SMPTE2084:
        root = signal ** (1 / 78.84375)
        nits = 10_000 * ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
        light = nits / _WHITE_NITS
    elif transfer == ColorTrc.ARIB_STD_B67:
        bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        light = np.where(signal <= 0.5, signal**2 / 3, bright)
    else:
        light = signal**_GAMMA
    return np.asarray(light, np.float32)
