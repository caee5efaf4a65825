"""Frames are the right ones, however a file was made and however they are reached."""

import json
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from fractions import Fraction
from itertools import pairwise
from pathlib import Path

import av
import numpy as np
import pytest

from harness.errors import VideoError
from harness.video import display, reader, scanning
from harness.video.picture import fit
from harness.video.pyav import VideoIndex, decode, scan
from tests.support.videos import HEVC, SHARED, copy, wipe, write

PIXELS = 48 * 32
HLG = {"color_primaries": "bt2020", "color_trc": "arib-std-b67", "colorspace": "bt2020nc"}


def shown(frame):
    if not display.is_plain(frame, 1):  # test_display.py checks what these look like
        return display.Display(VideoIndex(1, 1, [0], 1, 0, False, [], []), PIXELS).show(frame, 1)
    size = fit(frame.width, frame.height, PIXELS)
    return frame.reformat(*size, "rgb24", interpolation=display.SCALING, threads=1).to_ndarray()


def sequential(path, rotation=0, wanted=None):
    """The pixels of every frame, from a plain decode that neither seeks nor looks at timestamps."""
    pictures = []
    with av.open(str(path)) as container:
        container.streams.video[0].thread_count = 1
        for packet in container.demux(video=0):
            with suppress(av.InvalidDataError):
                for frame in packet.decode():
                    if wanted is not None and len(pictures) not in wanted:
                        pictures.append(None)
                        continue
                    pictures.append(np.rot90(shown(frame), rotation // 90).tobytes())
    return pictures


def pixels(path, index, frames):
    return [image.tobytes() for image in decode(path, index, frames, PIXELS)]


def check_random_access(path):
    index = VideoIndex.from_bytes(scan(path).to_bytes())
    truth = sequential(path, index.rotation)
    numbers = range(len(truth))
    assert len(index.times_s) == len(truth)
    assert index.times_s[0] == 0.0
    assert all(a < b for a, b in pairwise([*index.times_s, index.duration_s]))
    for frames in [numbers, numbers[::7], numbers[5::25], *([n] for n in numbers)]:
        assert pixels(path, index, frames) == [truth[n] for n in frames], frames
    return index


@pytest.fixture
def decoded(monkeypatch):
    """The stamp of every frame that the module decodes."""
    stamps, frames = [], reader.frames_of

    def counting(*args):
        for frame in frames(*args):
            stamps.append(frame.pts)
            yield frame

    for module in (reader, scanning):
        monkeypatch.setattr(module, "frames_of", counting)
    return stamps


@pytest.mark.parametrize("name", SHARED)
def test_real_videos(shared_data, name):
    path = shared_data / "videos" / name
    expected = json.loads((path.parent / "expected.json").read_text())["videos"][name]
    index = scan(path)
    size = (expected["display_width"], expected["display_height"])
    assert (index.width, index.height) == size
    assert len(index.times_s) == expected["decoded_frames"]
    assert index.times_s[-1] == pytest.approx(expected["last_frame_s"] - expected["first_frame_s"], abs=1e-5)
    assert index.duration_s == pytest.approx(expected["duration_s"], abs=1 / expected["average_rate"])
    first = np.asarray(next(decode(path, index, [0], size[0] * size[1])))
    quadrants = [part.mean() for half in np.array_split(first, 2) for part in np.array_split(half, 2, axis=1)]
    assert quadrants == pytest.approx(expected["first_frame_quadrants"], abs=2)
    last = len(index.times_s) - 1
    frames = sorted({*random.Random(0).sample(range(last), 4), last})
    truth = sequential(path, expected["rotation"], frames)
    assert pixels(path, index, frames) == [truth[n] for n in frames]


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("open_gop.mp4", {}),
        ("fragments.mp4", {"muxer": {"movflags": "frag_keyframe+empty_moov"}}),
        ("open_gop.mkv", {}),
        ("live.mkv", {"muxer": {"live": "1"}}),
        ("open_gop.ts", {}),
        ("open_gop.flv", {}),
        ("b_frames.avi", {}),
        ("raw.h264", {}),
        ("refresh.mp4", {"options": {"x264-params": "keyint=12:intra-refresh=1:bframes=0"}}),
        ("hevc.mp4", {"codec": "libx265", "options": HEVC}),
        ("hevc.ts", {"codec": "libx265", "options": HEVC}),
        ("vp9.webm", {"codec": "libvpx-vp9", "options": {"g": "12", "cpu-used": "8"}}),
        ("vp8.webm", {"codec": "libvpx", "options": {"g": "12"}}),
        ("mpeg4.avi", {"codec": "mpeg4", "options": {"g": "12", "bf": "2"}}),
        ("mpeg2.ts", {"codec": "mpeg2video", "options": {"g": "12", "bf": "2"}}),
        ("mpeg2.mpg", {"codec": "mpeg2video", "options": {"g": "12", "bf": "2"}}),
        ("ten_bit.mp4", {"pix_fmt": "yuv420p10le"}),
        ("hdr.mov", {"codec": "libx265", "options": HEVC | HLG, "pix_fmt": "yuv420p10le", "turn": (180, 0)}),
        ("interlaced.ts", {"options": {"x264-params": "keyint=12:tff=1"}}),
        ("slices.mp4", {"options": {"x264-params": "keyint=12:slices=3:b-adapt=0"}}),
        ("tiny.mp4", {"size": (2, 2)}),
        ("odd.mp4", {"pix_fmt": "yuv444p", "size": (65, 47)}),
        ("odd.webm", {"codec": "libvpx-vp9", "options": {"g": "12", "cpu-used": "8"}, "size": (65, 47)}),
    ],
)
def test_random_access_equals_sequential_decoding(tmp_path, name, settings):
    index = check_random_access(write(tmp_path / name, pts=range(40), **settings))
    assert (index.width, index.height) == settings.get("size", (64, 48))
    assert index.times_s.tolist() == [n / 10 for n in range(40)]
    assert index.duration_s == 4.0


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.avi"])
def test_one_frame(tmp_path, name):
    assert check_random_access(write(tmp_path / name, pts=[0])).times_s.tolist() == [0.0]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_variable_frame_rate(tmp_path, name):
    pts = [*range(20), *range(20, 120, 5)]
    assert check_random_access(write(tmp_path / name, pts=pts)).times_s.tolist() == [n / 10 for n in pts]


@pytest.mark.parametrize("claimed", [0, 7, 2**31 - 1])
def test_a_wrong_frame_count_in_the_header(tmp_path, claimed):
    path = write(tmp_path / "a.avi", "mpeg4", {"g": "12"}, pts=range(20))
    data = bytearray(path.read_bytes())
    for at in (data.index(b"avih") + 24, data.index(b"strh") + 40):
        data[at : at + 4] = claimed.to_bytes(4, "little")
    path.write_bytes(data)
    with av.open(str(path)) as container:
        assert container.streams.video[0].frames == claimed
    assert check_random_access(path).duration_s == 2


def test_a_window_that_is_resized_during_the_recording(tmp_path):
    parts = [write(tmp_path / f"{n}.ts", pts=range(n, n + 12), size=(4 * n, 48)) for n in (10, 22)]
    path = tmp_path / "joined.ts"
    path.write_bytes(b"".join(part.read_bytes() for part in parts))
    index = check_random_access(path)
    assert (index.width, len(index.times_s)) == (40, 24)


def test_edit_list_hides_frames(tmp_path):
    path = copy(write(tmp_path / "whole.mp4"), tmp_path / "cut.mp4", shift_s=Fraction(1, 2))
    assert len(check_random_access(path).times_s) == 55


def test_stream_that_starts_between_keyframes(tmp_path):
    path = copy(write(tmp_path / "whole.ts"), tmp_path / "cut.ts", skip=5)
    assert len(check_random_access(path).times_s) == 48


@pytest.mark.parametrize("second", [range(20), range(-40, -30)])
def test_joined_recordings_whose_clock_restarts(tmp_path, second):
    parts = [
        write(tmp_path / f"{i}.ts", pts=[100 + n for n in pts]) for i, pts in enumerate([range(20), second])
    ]
    path = tmp_path / "joined.ts"
    path.write_bytes(b"".join(part.read_bytes() for part in parts))
    assert check_random_access(path).times_s.tolist() == [n / 10 for n in range(20 + len(second))]


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_rotation(tmp_path, degrees, mirror):
    plain, turned = (
        write(tmp_path / "a.mp4", pts=[0]),
        write(tmp_path / "b.mp4", pts=[0], turn=(degrees, mirror)),
    )
    upright = np.rot90(next(decode(plain, scan(plain), [0], 64 * 48)), degrees // 90)
    index = scan(turned)
    image = next(decode(turned, index, [0], 64 * 48))
    assert np.array_equal(image, upright[:, ::-1] if mirror else upright)
    assert next(decode(turned, index, [0], 32 * 24)).size == (index.width // 2, index.height // 2)


@pytest.mark.parametrize(
    ("tags", "rgb"),
    [
        ({"colorspace": "bt709", "color_range": "tv"}, (191, 76, 39)),
        ({"colorspace": "smpte170m", "color_range": "tv"}, (181, 67, 41)),
        ({"colorspace": "bt709", "color_range": "pc"}, (182, 81, 48)),
    ],
)
def test_colour_matrix_and_range(tmp_path, tags, rgb):
    path = tmp_path / "a.mp4"
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=10, options={"qp": "0", **tags}, width=64, height=48)
        frame = av.VideoFrame(64, 48, "yuv420p")
        for plane, value in zip(frame.planes, (100, 100, 180), strict=True):
            plane.update(bytes([value]) * plane.buffer_size)
        container.mux([*stream.encode(frame), *stream.encode()])
    assert next(decode(path, scan(path), [0], PIXELS)).getpixel((9, 9)) == pytest.approx(rgb, abs=2)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_little_is_decoded(tmp_path, decoded, name):
    path = write(tmp_path / name, pts=range(200))
    index = scan(path)
    assert len(decoded) < 40
    decoded.clear()
    pixels(path, index, [100, 102, 104, 190])
    assert len(set(decoded)) == len(decoded) < 30


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_frames_that_nothing_leans_on_are_passed_over(tmp_path, decoded, name):
    path = write(tmp_path / name, options={"x264-params": "scenecut=0:bframes=3:b-adapt=0"}, pts=range(81))
    index = scan(path)
    decoded.clear()
    pixels(path, index, [41, 80])
    assert len(decoded) == 41 + 1  # every other frame is a reference


@pytest.mark.parametrize("lost", [1.6, 1.7, 1.8], ids=["P", "disposable B", "reference B"])
def test_damage_among_b_frames_looks_the_same_however_it_is_reached(tmp_path, lost):
    path = write(tmp_path / "a.mp4", options={"x264-params": "keyint=12:scenecut=0:bframes=3:b-adapt=0"})
    index = scan(path)
    wipe(path, [lost])
    assert [pixels(path, index, [n])[0] for n in range(30)] == pixels(path, index, range(30))


@pytest.mark.parametrize("lost", [[1.7], [2.4], [2.3, 2.4, 2.5]])
def test_a_lost_frame_is_replaced_by_an_earlier_one(tmp_path, lost):
    path = write(tmp_path / "a.mp4", options={"x264-params": "keyint=12:scenecut=0:bframes=0"})
    wipe(path, lost)
    index = scan(path)
    together = pixels(path, index, range(60))
    for number in (round(time_s * 10) for time_s in lost):
        assert together[number] == together[number - 1]
    assert [pixels(path, index, [n])[0] for n in range(60)] == together


def test_a_lost_first_frame_is_not_replaced(tmp_path):
    path = write(tmp_path / "a.mp4")
    index = scan(path)
    wipe(path, [0.0])
    with pytest.raises(VideoError, match="Frame 0"):
        pixels(path, index, [0])


@pytest.mark.parametrize(
    "name", ["take:1.mp4", "concat:a.mp4", "-i.mp4", "100%d %20?#.mp4", "видео 视频.mp4"]
)
def test_awkward_names(tmp_path, monkeypatch, name):
    write(tmp_path / "plain.mp4", pts=range(3)).rename(tmp_path / name)
    monkeypatch.chdir(tmp_path)
    assert len(pixels(Path(name), scan(Path(name)), [0, 2])) == 2


@pytest.mark.parametrize("frames", [[1, 0], [1, 1], [-1], [3]])
def test_bad_frame_lists_are_refused(tmp_path, frames):
    path = write(tmp_path / "a.mp4", pts=range(3))
    with pytest.raises(ValueError, match="ascending"):
        pixels(path, scan(path), frames)


def test_many_threads(tmp_path):
    path = write(tmp_path / "a.ts")
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda n: pixels(path, scan(path), [n])[0], range(60))) == sequential(path)


def test_exit_with_logging_on_and_a_decode_unfinished(tmp_path):
    path = write(tmp_path / "a.mp4")
    script = (
        "import av, pathlib, sys; from harness.video.pyav import decode, scan;"
        "av.logging.set_level(av.logging.DEBUG); path = pathlib.Path(sys.argv[1]);"
        "images = decode(path, scan(path), range(60), 64); next(images)"
    )
    subprocess.run(
        [sys.executable, "-c", script, path], cwd=Path(__file__).parents[2], check=True, timeout=120
    )
