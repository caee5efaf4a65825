"""A file with a part missing is reported, and is not shown as a shorter or a frozen video."""

import pytest

from harness.cache import Store
from harness.errors import UndecodableError, VideoError
from harness.video.clip import VideoLibrary
from tests.support.videos import wipe, write

FULL = 10**7


@pytest.mark.parametrize(
    ("name", "codec"), [("a.ts", "libx264"), ("a.m2ts", "libx264"), ("a.flv", "libx264"), ("a.wmv", "wmv2")]
)
def test_cut_off_streams_are_refused(tmp_path, name, codec):
    path = write(tmp_path / name, codec, {})
    assert VideoLibrary(Store()).clip(path).n_frames == 60
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4 | 1])
    with pytest.raises(VideoError, match="cut off"):
        VideoLibrary(Store()).open(path)


def test_padding_after_a_transport_stream_is_no_cut(tmp_path):
    path = write(tmp_path / "a.ts")
    path.write_bytes(path.read_bytes() + bytes(100))
    assert VideoLibrary(Store()).clip(path).n_frames == 60


def test_long_damage_is_not_shown_as_a_frozen_picture(tmp_path):
    path = write(tmp_path / "a.mp4", options={"x264-params": "keyint=12:scenecut=0:bframes=0"}, pts=range(90))
    wipe(path, [n / 10 for n in range(24, 48)])
    clip = VideoLibrary(Store()).clip(path)
    before, soon_after, recovered = clip.pictures([23, 30, 48], FULL)
    assert before == soon_after != recovered
    with pytest.raises(UndecodableError, match="Frame 40"):
        clip.pictures([40], FULL)


def test_a_download_whose_end_was_never_filled_in_is_refused(tmp_path):
    path = write(tmp_path / "a.mp4")
    wipe(path, [n / 10 for n in range(30, 60)])
    with pytest.raises(VideoError, match="frames in a row cannot be decoded"):
        VideoLibrary(Store()).open(path)


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mkv", "libx264"), ("a.avi", "mpeg4"), ("a.flv", "libx264"), ("a.wmv", "wmv2")]
)
def test_a_hole_that_ffmpeg_would_skip_is_refused(tmp_path, name, codec):
    path = write(tmp_path / name, codec, {"g": "12"}, pts=range(200), size=(128, 96))
    whole = path.read_bytes()
    for start, stop in [(0.5, 1), (0.3, 0.7)]:
        start, stop = int(start * len(whole)), int(stop * len(whole))
        path.write_bytes(whole[:start] + bytes(stop - start) + whole[stop:])
        with pytest.raises(VideoError, match="blank"):
            VideoLibrary(Store()).open(path)
    path.write_bytes(whole + bytes(len(whole)))  # as from a recorder that reserves its space
    assert VideoLibrary(Store()).clip(path).n_frames == 200
