"""Decode chosen frames with decord, from those files in which it finds the right ones.

decord counts frames from wherever a seek lands, and gives a wrong frame without a word when that is not
where it expected. So PyAV indexes the file, and decord has to agree with it before it is used.
It also gives pixels as they are stored, so a file that needs more, such as HDR, is left to PyAV.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from harness.errors import InputError, UndecodableError
from harness.video import pyav
from harness.video.container import open_video
from harness.video.display import is_plain
from harness.video.index import VideoIndex
from harness.video.picture import fit
from harness.video.reader import FrameReader

__all__ = ["decode", "require", "scan"]

_TS_PACKETS = (188, 192)  # bytes, in .ts and in .m2ts
_PROBES = 4
_PROBE_SIZE = (48, 48)
# Distances between two pictures, in grey levels of 255.
_SAME_PICTURE = 8  # what the two libraries' scalers and colour conversions stay within
_ROUNDING = 0.5  # what they can add even to one flat colour
_TIE = 0.25  # a neighbouring frame that is closer by less looks the same


def require() -> Any:
    """The library, or InputError."""
    try:
        import decord
    except (ImportError, OSError) as error:
        raise InputError(
            f"video.decoder: decord cannot be imported ({error}). "
            "Run `pip install decord==0.6.0`, or set video.decoder to pyav."
        ) from error
    return decord


def scan(path: Path) -> VideoIndex:
    """Index the file, or raise VideoError if it is broken or decord would misread it."""
    index = pyav.scan(path)
    if not index.pts or _is_transport_stream(path):
        raise _refusal("its container does not allow exact seeks")
    if index.mirrored:
        raise _refusal("it is stored mirrored")
    if not _is_plain(path, index):
        return index
    with _open(path) as reader:
        starts_s = reader.get_frame_timestamp(range(len(reader)))[:, 0]
        # decord keeps times in fp32.
        if len(reader) != len(index.times_s) or not np.allclose(starts_s, index.times_s, 1e-6, 1e-3):
            raise _refusal("decord counts other frames than it shows, as after a cut by stream copy")
        if reader.get_key_indices() != list(index.keyframes):
            raise _refusal("decord misplaces its keyframes, as in open GOPs")
    _probe(path, index)
    return replace(index, suits_decord=True)


def decode(path: Path, index: VideoIndex, frames: Sequence[int], max_pixels: int) -> Iterator[Image.Image]:
    """Yield `frames` of a file that suits decord, as upright RGB images within the budget."""
    size = fit(index.width, index.height, max_pixels)
    with _open(path) as reader:
        for frame in frames:
            pixels = reader[frame].asnumpy()
            if pixels.shape != (index.height, index.width, 3):
                raise _refusal(f"decord garbles frame {frame}, as it does in rotated video of some sizes")
            yield Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC)


def _is_plain(path: Path, index: VideoIndex) -> bool:
    """Whether it has one stream, of one size, that needs no correction. Changes come at keyframes."""
    with open_video(path) as (container, _):
        if len(container.streams.video) > 1 or index.rotation % 90:
            return False
    sizes = set()
    with FrameReader(path, index) as reader:
        for frame in reader.pick(sorted({0, *index.keyframes, len(index.times_s) - 1})):
            sizes.add((frame.width, frame.height))
            if len(sizes) > 1 or not is_plain(frame, reader.pixel_shape(frame)):
                return False
    return True


def _probe(path: Path, index: VideoIndex) -> None:
    """Frames from all over the file must look like PyAV's, and no more like their neighbours."""
    last = len(index.times_s) - 1
    probes = sorted({round(last * step / _PROBES) for step in range(1, _PROBES + 1)})
    around = {frame: range(max(frame - 1, 0), min(frame + 1, last) + 1) for frame in probes}
    needed = sorted(set().union(*around.values()))
    n_pixels = index.width * index.height
    truth = dict(zip(needed, map(_grey, pyav.decode(path, index, needed, n_pixels)), strict=True))
    for frame, given in zip(probes, map(_grey, decode(path, index, probes, n_pixels)), strict=True):
        errors = {near: _distance(given - truth[near]) for near in around[frame]}
        if errors[frame] > min(_SAME_PICTURE, min(errors.values()) + _TIE):
            raise _refusal(f"decord gives another picture for frame {frame}")


def _distance(differences: Any) -> float:
    """Their spread, and any change of brightness that is more than the libraries' own."""
    return float(max(differences.std(), _ROUNDING) + max(abs(differences.mean()) - _SAME_PICTURE, 0))


def _grey(image: Image.Image) -> Any:
    return np.asarray(image.convert("L").resize(_PROBE_SIZE, Image.Resampling.BOX), float)


def _is_transport_stream(path: Path) -> bool:
    """Whether the sync byte starts every packet. Seeks there land late, which a still video would hide."""
    with path.open("rb") as file:
        head = file.read(4 * max(_TS_PACKETS))
    return any(head[size - min(_TS_PACKETS) :: size].startswith(b"\x47" * 3) for size in _TS_PACKETS)


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    decord = require()
    try:
        # One thread, as with PyAV: callers get their speed from several calls at once.
        # By default decord repeats a frame in place of each that it fails to decode.
        yield decord.VideoReader(str(path.absolute()), num_threads=1, fault_tol=0)
    except (
        decord.DECORDError,
        decord.DECORDLimitReachedError,
        RuntimeError,
        StopIteration,
        UnicodeError,
    ) as error:
        raise _refusal("decord fails on it, as on AV1 and on damaged files") from error


def _refusal(cause: str) -> UndecodableError:
    return UndecodableError(
        f"The file cannot be read exactly with decord: {cause}. Set video.decoder to pyav."
    )
