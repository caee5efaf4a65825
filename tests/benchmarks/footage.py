"""Generated videos for the benchmarks, made once and kept in the user's cache folder."""

import tempfile
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw

from harness.settings import CacheSettings

FOLDER = CacheSettings().dir / "benchmarks"
FPS = 30
SIZE = (1280, 720)
_LOOP_S = 50  # this much is encoded, and then repeated by stream copy


def footage(minutes):
    """720p H.264 at x264's defaults: a camera that pans and zooms over a texture, and things that move."""
    path = FOLDER / f"720p-{minutes}min.mp4"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=FOLDER) as folder:
            loop = encode(Path(folder, "loop.mp4"), _scene(), SIZE)
            repeat(loop, Path(folder, "whole.mp4"), minutes * 60 // _LOOP_S).rename(path)
    return path


def encode(path, images, size):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=FPS, width=size[0], height=size[1])
        stream.thread_type = "FRAME"  # as the ffmpeg command does; PyAV would cut each frame into slices
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())
    return path


def repeat(source, path, times):
    with av.open(str(source)) as old, av.open(str(path), "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        packets = [packet for packet in old.demux(video=0) if packet.size]
        period = round(Fraction(len(packets), FPS) / packets[0].time_base)
        for _ in range(times):
            for packet in packets:
                packet.stream = stream
                new.mux(packet)
                packet.pts, packet.dts = packet.pts + period, packet.dts + period
    return path


def _scene():
    rng = np.random.default_rng(0)
    ground = _texture(rng, 2400, 1400)
    things = [(_texture(rng, 200, 200), *rng.uniform(0.2, 1, 2), rng.uniform(0, 6)) for _ in range(6)]
    disc = Image.new("L", (200, 200))
    ImageDraw.Draw(disc).ellipse((0, 0, 199, 199), 255)
    for second in np.arange(_LOOP_S * FPS) / FPS:
        left, top = 400 + 400 * np.sin(second / 4), 200 + 200 * np.sin(second / 7)
        zoom = 1.1 + 0.1 * np.sin(second / 3)
        box = (left, top, left + 1280 * zoom, top + 720 * zoom)
        image = ground.resize(SIZE, Image.Resampling.BILINEAR, box)
        for thing, across, down, phase in things:
            x, y = 540 + 540 * np.sin(across * second + phase), 260 + 260 * np.cos(down * second + phase)
            image.paste(thing.rotate(20 * second), (int(x), int(y)), disc)
        yield image


def _texture(rng, width, height):
    """Noise at every scale, with more of it at the coarse ones, as in photographs."""
    total = np.zeros((height, width, 3))
    for cell in (3, 8, 24, 64, 200):
        noise = Image.fromarray(rng.integers(0, 256, (height // cell + 1, width // cell + 1, 3), np.uint8))
        total += (np.asarray(noise.resize((width, height), Image.Resampling.BICUBIC)) - 128.0) * cell**0.3 / 9
    return Image.fromarray(np.clip(total + 128, 0, 255).astype(np.uint8))
