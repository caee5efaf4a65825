"""Video files of every make, and ways to damage them."""

import importlib.util
from fractions import Fraction

import av
import numpy as np
import pytest

CLOSED_GOP = {"x264-params": "keyint=12:scenecut=0:bframes=3:b-adapt=0"}
OPEN_GOP = {"x264-params": "keyint=12:scenecut=0:bframes=3:b-adapt=0:open-gop=1"}
HEVC = {"x265-params": "keyint=12:scenecut=0:bframes=3:b-adapt=0:log-level=none:pools=none"}
SHARED = [
    "bottle-detection.mp4",
    "car-detection.mp4",
    "one-by-one-person-detection.mp4",
    "h265_video.mp4",
    "av1_video.mkv",
    "nasa_13013_rotated.mp4",
    "test_non_zero_start.mp4",
    "var_fps_video.mp4",
]


def write(
    path,
    codec="libx264",
    options=OPEN_GOP,
    *,
    pts=range(60),
    size=(64, 48),
    pix_fmt="yuv420p",
    muxer=None,
    turn=None,
):
    """A drifting texture at 10 frames a second, so that each frame differs and leans on its neighbours."""
    texture = (
        np.random.default_rng(0).integers(0, 256, (size[1], size[0], 3), np.uint8).repeat(4, 0).repeat(4, 1)
    )
    with av.open(str(path), "w", container_options=muxer or {}) as container:
        stream = container.add_stream(codec, rate=10, options=dict(options))
        stream.cctx.width, stream.cctx.height, stream.cctx.pix_fmt = *size, pix_fmt
        if turn:
            stream.set_display_rotation(turn[0], hflip=turn[1])
        for number, stamp in enumerate(pts):
            picture = np.roll(texture, number, 1)[: size[1], : size[0]].copy()
            frame = av.VideoFrame.from_ndarray(picture, format="rgb24")
            frame.pts, frame.time_base = stamp, Fraction(1, 10)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def copy(source, path, skip=0, shift_s=0):
    with av.open(str(source)) as old, av.open(str(path), "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for packet in [p for p in old.demux(video=0) if p.size][skip:]:
            shift = round(shift_s / packet.time_base)
            packet.pts, packet.dts, packet.stream = packet.pts - shift, packet.dts - shift, stream
            new.mux(packet)
    return path


def wipe(path, times_s):
    """Overwrite the packets of the frames at these times, and leave the container whole."""
    data = bytearray(path.read_bytes())
    with av.open(str(path)) as container:
        for packet in container.demux(video=0):
            if packet.size and float(packet.pts * packet.time_base) in times_s:
                data[packet.pos : packet.pos + packet.size] = b"\xff" * packet.size
    path.write_bytes(data)


needs_decord = pytest.mark.skipif(not importlib.util.find_spec("decord"), reason="the decord extra is absent")


def healthy(path, **options):
    return write(path, options=CLOSED_GOP, **options)
