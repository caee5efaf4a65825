"""The model sees what a player would show: shape, colours and stream."""

import importlib.util
import struct
from fractions import Fraction

import av
import numpy as np
import pytest
from av.stream import Disposition

from harness.cache import DiskStore, Store, content_key
from harness.errors import VideoError
from harness.runtime.memo import Memo, MemoClip
from harness.video import pixels
from harness.video.clip import VideoLibrary
from harness.video.file import digest_of, stamp_of
from harness.video.picture import Picture

FULL = 10**7
PAL = Fraction(64, 45)
RED, GREEN, BLUE, SKIN = (255, 0, 0), (0, 255, 0), (0, 0, 255), (190, 140, 110)
X264 = {"x264-params": "keyint=6:scenecut=0:bframes=2:b-adapt=0", "crf": "8"}
TO_BT2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
TO_P3 = np.array([[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]])
LUMA = {"bt709": (0.2126, 0.0722), "smpte170m": (0.299, 0.114), "bt2020nc": (0.2627, 0.0593)}


@pytest.fixture(params=["pyav", "decord"])
def library(request):
    if request.param == "decord" and not importlib.util.find_spec("decord"):
        pytest.skip("the decord extra is absent")
    return VideoLibrary(Store(), request.param)


def film(path, frame, codec="libx264", *, pts=range(3), shape=None, turn=0, pix_fmt=None, **options):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 10, (X264 if codec == "libx264" else {}) | options)
        stream.cctx.width, stream.cctx.height, stream.cctx.pix_fmt = (
            frame.width,
            frame.height,
            pix_fmt or frame.format.name,
        )
        if shape:
            stream.codec_context.sample_aspect_ratio = shape
        if turn:
            stream.set_display_rotation(turn)
        for stamp in pts:
            frame.pts, frame.time_base = stamp, Fraction(1, 10)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def circle(width=144, height=112, shape=1):
    """Round where its pixels have this shape."""
    y, x = np.ogrid[:height, :width]
    inside = np.hypot((x - width / 2) * float(shape), y - height / 2) < 30
    return av.VideoFrame.from_ndarray(inside.astype(np.uint8) * 255, "gray").reformat(format="yuv420p")


def roundness(image):
    inside = np.asarray(image.convert("L")) > 128
    return inside.any(0).sum() / inside.any(1).sum()


def flat(signal, matrix, *, bits=8, full=False, size=(64, 48)):
    """One colour, from 0 to 1, turned into YUV by the standard's formula."""
    (red, green, blue), (k_red, k_blue) = signal, LUMA[matrix]
    luma = k_red * red + (1 - k_red - k_blue) * green + k_blue * blue
    chroma = np.array([(blue - luma) / (2 - 2 * k_blue), (red - luma) / (2 - 2 * k_red)])
    codes = [255 * luma, *(128 + 255 * chroma)] if full else [16 + 219 * luma, *(128 + 224 * chroma)]
    frame = av.VideoFrame(*size, "yuv420p" if bits == 8 else "yuv420p10le")
    for plane, code in zip(frame.planes, codes, strict=True):
        value = round(code * 2 ** (bits - 8)).to_bytes((bits + 7) // 8, "little")
        plane.update(value * (plane.buffer_size // len(value)))
    return frame


def pq(nits):
    power = (nits / 10_000) ** (2610 / 16384)
    return ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)


def hlg(nits):
    scene = nits / 1000 * max(nits @ [0.2627, 0.6780, 0.0593] / 1000, 1e-9) ** (-1 / 6)
    bright = 0.17883277 * np.log((12 * scene - 0.28466892).clip(1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), bright)


def light(rgb):
    return (np.array(rgb) / 255) ** 2.4


def shown(path, library=None, frame=1):
    return (library or VideoLibrary(Store())).clip(path).pictures([frame], FULL)[0].image()


def colour(path, library=None):
    return shown(path, library).getpixel((9, 9))


def joined(path, parts):
    path.write_bytes(b"".join(part.read_bytes() for part in parts))
    return path


@pytest.mark.parametrize(("shape", "size"), [(PAL, (205, 112)), (Fraction(8, 9), (144, 126))])
@pytest.mark.parametrize("turn", [0, 90])
def test_pixels_that_are_not_square(tmp_path, library, shape, size, turn):
    path = film(tmp_path / "a.mp4", circle(shape=shape), shape=shape, turn=turn)
    image, index = shown(path, library), library.open(path).index
    assert image.size == (index.width, index.height) == (size[::-1] if turn else size)
    assert roundness(image) == pytest.approx(1, abs=0.04)


def test_the_container_overrules_the_codec_on_the_shape_of_pixels(tmp_path, library):
    path = film(tmp_path / "a.mp4", circle(shape=PAL), shape=Fraction(1, 2))
    head, box, rest = path.read_bytes().rpartition(b"pasp")
    path.write_bytes(head + box + struct.pack(">II", 64, 45) + rest[8:])
    assert roundness(shown(path, library)) == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize("shape", [Fraction(255, 256), Fraction(200)])
def test_a_shape_that_is_nearly_square_or_absurd_is_ignored(tmp_path, shape):
    assert shown(film(tmp_path / "a.mp4", circle(), shape=shape)).size == (144, 112)


@pytest.mark.parametrize(("suffix", "codec"), [("ts", "libx264"), ("h264", "libx264"), ("ts", "mpeg2video")])
def test_each_frame_keeps_its_own_shape(tmp_path, suffix, codec):
    wide = Fraction(4, 3)
    parts = [(128, 96, 1), (128, 96, wide), (96, 160, 1), (256, 192, 1)]
    files = [
        film(
            tmp_path / f"{n}.{suffix}", circle(*part), codec, pts=range(9 + 8 * n, 17 + 8 * n), shape=part[2]
        )
        for n, part in enumerate(parts if codec == "libx264" else parts[:2])
    ]
    clip = VideoLibrary(DiskStore(tmp_path / "cache", 1)).clip(joined(tmp_path / f"a.{suffix}", files))
    assert clip.n_frames == 8 * len(files)
    for budget in (128 * 96, FULL):
        pictures = clip.pictures(range(clip.n_frames), budget)
        assert [roundness(p.image()) for p in pictures] == pytest.approx([1] * clip.n_frames, abs=0.06)
        assert max(p.image().width * p.image().height for p in pictures) <= budget
    assert [p.image().size for p in pictures[::8]] == [(round(w * s), h) for w, h, s in parts[: len(files)]]
    alone = VideoLibrary(Store()).clip(tmp_path / f"a.{suffix}")
    assert [alone.pictures([n], FULL)[0] for n in range(clip.n_frames)] == pictures


def test_a_change_of_size_within_a_file_that_allows_seeks(tmp_path, library):
    sizes = [(144, 112), (96, 160), (144, 112)]
    parts = [
        film(tmp_path / f"{n}.ts", circle(*s), pts=range(9 + 6 * n, 15 + 6 * n)) for n, s in enumerate(sizes)
    ]
    with av.open(joined(tmp_path / "a.ts", parts)) as old, av.open(tmp_path / "a.mkv", "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for packet in filter(lambda packet: packet.size, old.demux()):
            packet.stream = stream
            new.mux(packet)
    assert [shown(tmp_path / "a.mkv", library, frame).size for frame in (3, 9, 15)] == sizes


def test_a_change_of_pixel_format_and_matrix(tmp_path):
    parts = [
        film(tmp_path / f"{n}.ts", flat(np.divide(SKIN, 255), matrix, bits=bits), colorspace=matrix)
        for n, (matrix, bits) in enumerate([("smpte170m", 8), ("bt709", 10), ("bt2020nc", 8)])
    ]
    for picture in VideoLibrary(Store()).clip(joined(tmp_path / "a.ts", parts)).pictures(range(9), FULL):
        assert picture.image().getpixel((9, 9)) == pytest.approx(SKIN, abs=2)


def test_drawing_copes_with_pictures_of_several_shapes():
    pictures = [Picture.of(circle(*size).to_image()) for size in [(160, 96), (96, 160)]]
    sheet = pixels.montage(pictures, 2, FULL).image()
    assert sheet.size == (320, 96)
    assert [roundness(sheet.crop((x, 0, x + 160, 96))) for x in (0, 160)] == pytest.approx([1, 1], abs=0.06)
    assert len(pixels.thumbnails(pictures)) == 2
    assert pixels.crop(pictures[1], (0, 0, 1, 0.5), FULL).image().size == (96, 80)


@pytest.mark.parametrize(("transfer", "encode"), [("smpte2084", pq), ("arib-std-b67", hlg)])
def test_hdr_is_tone_mapped(tmp_path, library, transfer, encode):
    def seen(relative):
        frame = flat(encode(TO_BT2020 @ relative * 203), "bt2020nc", bits=10)
        tags = {"color_trc": transfer, "color_primaries": "bt2020", "colorspace": "bt2020nc"}
        return colour(film(tmp_path / "a.mp4", frame, **tags), library)

    for rgb in [(0, 0, 0), (30, 30, 30), (128, 128, 128), SKIN]:
        assert seen(light(rgb)) == pytest.approx(rgb, abs=3)
    for rgb in (RED, GREEN, BLUE):
        assert seen(light(rgb)) == pytest.approx(rgb, abs=30)
    white, bright, peak = (min(seen(np.full(3, nits / 203))) for nits in (203, 400, 1000))
    assert 230 < white < bright < peak == 255


@pytest.mark.parametrize(("primaries", "matrix"), [("bt2020", TO_BT2020), ("smpte432", TO_P3)])
def test_wide_gamut(tmp_path, library, primaries, matrix):
    frame = flat((matrix @ light((220, 70, 60))) ** (1 / 2.4), "bt709", bits=10)
    path = film(tmp_path / "a.mp4", frame, color_primaries=primaries, colorspace="bt709")
    assert colour(path, library) == pytest.approx((220, 70, 60), abs=3)


@pytest.mark.parametrize("matrix", LUMA)
@pytest.mark.parametrize("full", [False, True])
def test_tagged_matrix_and_range(tmp_path, library, matrix, full):
    frame = flat(np.divide((40, 200, 60), 255), matrix, full=full)
    path = film(tmp_path / "a.mp4", frame, colorspace=matrix, color_range="pc" if full else "tv")
    assert colour(path, library) == pytest.approx((40, 200, 60), abs=4)


@pytest.mark.parametrize(("size", "matrix"), [((720, 576), "smpte170m"), ((1280, 544), "bt709")])
def test_an_untagged_matrix_goes_by_the_size(tmp_path, library, size, matrix):
    path = film(tmp_path / "a.mp4", flat(np.divide((40, 200, 60), 255), matrix, size=size))
    assert colour(path, library) == pytest.approx((40, 200, 60), abs=4)


def test_colours_that_cannot_be_converted_are_refused_when_opened(tmp_path, library):
    with pytest.raises(VideoError, match="YCgCo"):
        library.open(film(tmp_path / "a.mp4", circle(), colorspace="ycgco"))


def test_interlaced_video_shows_one_moment(tmp_path, library):
    rows = np.tile(np.uint8([[255], [0]]), (32, 64))
    frame = av.VideoFrame.from_ndarray(rows, "gray").reformat(format="yuv420p")
    image = shown(film(tmp_path / "a.mp4", frame, **{"x264-params": "tff=1"}), library)
    assert image.size == (64, 64)
    assert np.min(image) > 240


def test_what_is_transparent_is_black(tmp_path, library):
    rgba = np.full((48, 64, 4), 255, np.uint8)
    rgba[:, :32, 3] = 0
    image = shown(film(tmp_path / "a.mov", av.VideoFrame.from_ndarray(rgba, "rgba"), "png"), library)
    assert [image.getpixel((x, 9)) for x in (5, 60)] == [(0, 0, 0), (255, 255, 255)]


@pytest.mark.parametrize(("turn", "corner"), [(45, (-1, 1)), (135, (-1, -1)), (-45, (1, 1))])
def test_a_rotation_that_is_no_quarter_turn(tmp_path, library, turn, corner):
    grey = np.zeros((96, 96), np.uint8)
    grey[44:52, 72:80] = 255  # to the right of the centre
    frame = av.VideoFrame.from_ndarray(grey, "gray").reformat(format="yuv420p")
    image = shown(film(tmp_path / "a.mp4", frame, turn=turn), library).convert("L")
    assert np.argwhere(np.asarray(image) > 128).mean(0) == pytest.approx(47.5 + 20 * np.array(corner), abs=2)


@pytest.mark.parametrize(
    ("streams", "expected"),
    [
        ([(RED, 1, False), (BLUE, 9, True)], BLUE),
        ([(RED, 1, True), (BLUE, 9, False)], BLUE),
        ([(RED, 1, False), (BLUE, 9, False)], BLUE),
        ([(RED, 9, False), (BLUE, 9, True)], BLUE),
        ([(RED, 9, True), (BLUE, 9, True)], RED),
    ],
)
@pytest.mark.parametrize("name", ["a.mkv", "a.mp4"])
def test_the_stream_that_a_player_chooses(tmp_path, library, name, streams, expected):
    with av.open(tmp_path / name, "w") as container:
        added = [container.add_stream("libx264", 10, width=64, height=48) for _ in streams]
        for stream, (_, _, is_default) in zip(added, streams, strict=True):
            stream.disposition = Disposition.default if is_default else Disposition(0)
        for stream, (rgb, count, _) in zip(added, streams, strict=True):
            for _ in range(count):
                container.mux(stream.encode(flat(np.divide(rgb, 255), "smpte170m")))
            container.mux(stream.encode())
    assert library.clip(tmp_path / name).n_frames == 9
    assert colour(tmp_path / name, library) == pytest.approx(expected, abs=4)


def test_nothing_that_the_first_release_cached_is_served(tmp_path):
    path, store = film(tmp_path / "a.mp4", circle(shape=PAL), shape=PAL), DiskStore(tmp_path / "cache", 1)
    digest = digest_of(path)
    for key in [
        content_key(str(path.resolve()), stamp_of(path), "pyav"),
        *(content_key(digest, "pyav", size, 92) + "/1" for size in [(144, 112), (205, 112)]),
        content_key("digests", digest, "pyav", FULL, 92, [1]),
        content_key(digest, "pyav", FULL, "small", [1]),
    ]:
        store.get(key, lambda: b"oldd")
    clip = MemoClip(VideoLibrary(store).clip(path), Memo())
    right = VideoLibrary(Store()).clip(path).pictures([1], FULL)
    assert clip.pictures([1], FULL)[0].digest == right[0].digest
    assert np.array_equal(
        clip.describe([1], FULL, store, "small", pixels.thumbnails), pixels.thumbnails(right)
    )
