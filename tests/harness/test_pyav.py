import json
import os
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
from harness.video import pyav, reader, scanning
from harness.video.pyav import VideoIndex, decode, scan

SIZE = (48, 32)
OPEN_GOP = {"x264-params": "keyint=12:scenecut=0:bframes=3:b-adapt=0:open-gop=1"}
HEVC = {"x265-params": "keyint=12:scenecut=0:bframes=3:b-adapt=0:log-level=none:pools=none"}
HLG = {"color_primaries": "bt2020", "color_trc": "arib-std-b67", "colorspace": "bt2020nc"}
FASTSTART = {"movflags": "faststart"}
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
        stream.width, stream.height, stream.pix_fmt = *size, pix_fmt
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


def sequential(path, rotation=0, wanted=None):
    """The pixels of every frame, from a plain decode that neither seeks nor looks at timestamps."""
    width, height = SIZE[::-1] if rotation % 180 else SIZE
    pictures = []
    with av.open(str(path)) as container:
        container.streams.video[0].thread_count = 1
        for packet in container.demux(video=0):
            with suppress(av.InvalidDataError):
                for frame in packet.decode():
                    if wanted is not None and len(pictures) not in wanted:
                        pictures.append(None)
                        continue
                    small = frame.reformat(width, height, "rgb24", interpolation=pyav._SCALING, threads=1)
                    pictures.append(np.rot90(small.to_ndarray(), rotation // 90).tobytes())
    return pictures


def pixels(path, index, frames):
    return [image.tobytes() for image in decode(path, index, frames, SIZE)]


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


def wipe(path, times_s):
    """Overwrite the packets of the frames at these times, and leave the container whole."""
    data = bytearray(path.read_bytes())
    with av.open(str(path)) as container:
        for packet in container.demux(video=0):
            if packet.size and float(packet.pts * packet.time_base) in times_s:
                data[packet.pos : packet.pos + packet.size] = b"\xff" * packet.size
    path.write_bytes(data)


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
    first = np.asarray(next(decode(path, index, [0], size)))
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


@pytest.mark.parametrize(
    ("name", "limit", "most", "message"),
    [
        ("a.mp4", "MAX_FRAMES", 60, "more than 59 frames"),
        ("a.mkv", "MAX_FRAMES", 60, "more than 59 frames"),
        ("a.mp4", "MAX_PIXELS", 64 * 48, "64 x 48, and the limit is 3,071 pixels"),
    ],
)
def test_a_file_beyond_a_limit_is_refused_undecoded(
    tmp_path, monkeypatch, decoded, name, limit, most, message
):
    path = write(tmp_path / name)
    monkeypatch.setattr(scanning, limit, most - 1)
    with pytest.raises(VideoError, match=message):
        scan(path)
    assert not decoded
    monkeypatch.setattr(scanning, limit, most)
    assert len(scan(path).times_s) == 60


def test_a_huge_file_is_refused_unread(tmp_path):
    path = write(tmp_path / "a.ts")
    os.truncate(path, 101 * 10**9)  # sparse
    with pytest.raises(VideoError, match=r"101\.0 GB, and the limit is 100 GB"):
        scan(path)
    path.unlink()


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
    upright = np.rot90(next(decode(plain, scan(plain), [0], (64, 48))), degrees // 90)
    index = scan(turned)
    image = next(decode(turned, index, [0], (index.width, index.height)))
    assert np.array_equal(image, upright[:, ::-1] if mirror else upright)
    assert next(decode(turned, index, [0], (31, 17))).size == (31, 17)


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
    assert next(decode(path, scan(path), [0], SIZE)).getpixel((9, 9)) == pytest.approx(rgb, abs=2)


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
    ("name", "muxer"), [("a.mp4", FASTSTART), ("a.mp4", {}), ("a.mkv", {}), ("a.avi", {})]
)
@pytest.mark.parametrize("kept", [0.5, 0.9])
def test_cut_off_files_are_refused(tmp_path, name, muxer, kept):
    path = write(tmp_path / name, muxer=muxer)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(VideoError, match=r"cut off|No frame"):
        scan(path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.mp4", None, "no such file"),
        ("a.mp4", "", "empty"),
        ("a.mp4", "<html>Not found</html>", "not a video"),
        ("a.txt", "FFmpeg can render text as a video.\n" * 99, "not a video"),
        ("a.mp4", "ffconcat version 1.0\nfile real.ts\n", "not a video"),
        ("a.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:6\n#EXTINF:6,\nreal.ts\n#EXT-X-ENDLIST\n", "not a video"),
    ],
    ids=["missing", "empty", "html", "text", "concat", "playlist"],
)
def test_other_files_are_refused(tmp_path, name, content, message):
    write(tmp_path / "real.ts")
    if content is not None:
        (tmp_path / name).write_text(content)
    with pytest.raises(VideoError, match=message) as error:
        scan(tmp_path / name)
    assert str(tmp_path) not in str(error.value)


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "aac"), ("a.mp3", "libmp3lame")])
@pytest.mark.parametrize("has_cover", [False, True])
def test_audio_is_refused(tmp_path, name, codec, has_cover):
    with av.open(str(tmp_path / name), "w") as container:
        audio = container.add_stream(codec, rate=44100, layout="mono")
        if has_cover:
            cover = container.add_stream("mjpeg", width=16, height=16, pix_fmt="yuvj420p")
            cover.disposition = av.stream.Disposition.attached_pic
            container.mux([*cover.encode(av.VideoFrame(16, 16, "yuvj420p")), *cover.encode()])
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 22050), np.float32), format="fltp", layout="mono")
        silence.sample_rate = 44100
        container.mux([*audio.encode(silence), *audio.encode()])
    with pytest.raises(VideoError, match="no video stream"):
        scan(tmp_path / name)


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
        "images = decode(path, scan(path), range(60), (8, 8)); next(images)"
    )
    subprocess.run(
        [sys.executable, "-c", script, path], cwd=Path(__file__).parents[2], check=True, timeout=120
    )
